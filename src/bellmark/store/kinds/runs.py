"""A run: its specification, its curve, its policy and its state."""

from dataclasses import replace
from functools import partial

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import require
from bellmark.core.mdp import stated_for
from bellmark.core.pomdp import POMDP
from bellmark.core.results.run import Columns, Run
from bellmark.store.encoding.settings import (
    algorithm_data,
    algorithm_from,
    objective_data,
    objective_from,
)
from bellmark.store.kinds.best_policy import pack_best, unpack_best
from bellmark.store.kinds.policies import pack_policy, unpack_policy
from bellmark.store.kinds.run_specs import pack_spec, unpack_spec
from bellmark.store.kinds.snapshots import STATE, pack_snapshot, unpack_snapshot
from bellmark.store.reader import Folder, entry, refuse_malformed
from bellmark.store.writer import Contents

_CURVE = "curve.parquet"


def pack(run: Run, contents: Contents) -> None:
    best = run.best
    if isinstance(run.problem, POMDP):
        from bellmark.pomdp.learnt import in_labels, in_positions

        best, run = best and in_labels(run).best, in_positions(run)
    if best is not None:
        pack_best(best, contents)
    pack_run_spec(run, contents)
    if run.state is not None:
        pack_policy(run.policy, run.estimates, contents)
        pack_snapshot(run.state, contents)
        contents.files[_CURVE] = run.curve


def pack_run_spec(run: Run, contents: Contents) -> None:
    """Add everything except the results of training."""
    spec = run.spec
    if run.state is not None and run.state.network is not None:
        spec = replace(spec, needs=(*spec.needs, "network"))
    contents.about |= {
        **algorithm_data(run.algorithm),
        "objective": objective_data(run.objective),
        "seed": run.seed,
        "steps": run.steps,
    }
    pack_spec(spec, run.problem, contents)


def unpack(folder: Folder) -> Run:
    if STATE not in folder:
        raise BellmarkError(
            f"The run in {folder.path} has no checkpoint yet. If it has stopped, resume it, and "
            "it begins again from the start."
        )
    run = unpack_partial(folder)
    if isinstance(run.problem, POMDP):
        from bellmark.pomdp.learnt import in_labels

        return in_labels(run)
    return run


def unpack_partial(folder: Folder) -> Run:
    """Like `unpack`, but a run that has not begun has no policy and no state."""
    about, has_started = folder.manifest, STATE in folder
    policy, estimates = unpack_policy(folder) if has_started else (None, None)
    spec, problem = unpack_spec(folder)
    require(has_started or spec.stage == "starting", "stage and files")
    curve = replace(folder, data={_CURVE: folder.data.get(_CURVE, b"")}, shared={})
    return Run(
        algorithm=algorithm_from(about),
        objective=stated_for(problem, objective_from(about["objective"])),
        seed=entry(about, "seed", int),
        steps=entry(about, "steps", int),
        policy=policy,
        compute_columns=partial(_columns, curve),  # Acting does not need Polars.
        estimates=estimates,
        state=unpack_snapshot(folder) if has_started else None,
        problem=problem,
        spec=spec,
        best=unpack_best(folder),
    )


def _columns(folder: Folder) -> Columns:
    with refuse_malformed(folder.path):
        table = folder.table(_CURVE)
        require("step" in table and all(kind.is_numeric() for kind in table.dtypes), "columns")
        return {column.name: column.to_numpy(writable=True) for column in table}
