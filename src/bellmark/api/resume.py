"""Continuing the run in a folder."""

import logging
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from bellmark.api.inputs.learning import evaluation_problem_of, problem_of, resolve_inputs
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.registry import Algorithm
from bellmark.core.learning.settings import checked_count
from bellmark.core.learning.snapshot import require
from bellmark.core.problem import Problem
from bellmark.core.results.comparison import Comparison
from bellmark.core.results.comparison_state import ComparisonState
from bellmark.core.results.run import MAX_STEPS, Checkpoint, Run, RunSpec
from bellmark.core.system.extras import from_extra
from bellmark.core.system.paths import PathLike
from bellmark.core.system.xla_threads import xla_threads
from bellmark.envs.snapshots.problem_settings import check_settings, settings_of_rules
from bellmark.store.dispatch import pack
from bellmark.store.kinds import runs
from bellmark.store.kinds.run_specs import UNSAVED, WITHHELD
from bellmark.store.reader import (
    RESUMABLE,
    Folder,
    checked_path,
    open_folder,
    read_manifest,
    refuse_malformed,
)
from bellmark.store.writer import Contents, Writer, versions
from bellmark.training.hooks.checkpointer import Checkpointer, ComparisonCheckpointer
from bellmark.training.hooks.signals import Signals
from bellmark.training.options import (
    LearningOptions,
    checked_interval,
    evaluation_settings,
    train_options,
)
from bellmark.training.selection import TrainingSetup
from bellmark.training.train import train

_LIBRARIES = ("bellmark", "numpy", "scipy", "numba", "gymnasium", "jax", "optax")
_JAX_FAMILIES = "deep", "offline", "self-play"


@explains_keywords
def resume(
    path: PathLike,
    *,
    steps: int | None = None,
    problem: Any = None,
    network: Any = None,
    policy: Any = None,
    records: Any = None,
    initial: Any = None,
    dataset: Any = None,
    evaluation_environment: Any = None,
    callback: Callable[[Checkpoint], object] | None = None,
    cluster: str | None = None,
    save_every: float | None = None,
    tensorboard: PathLike | None = None,
) -> Any:
    """Continue a run from its last checkpoint, with the same result as if it had not stopped.

    Given a comparison's folder, do the runs that it lacks and return the `Comparison`.

    Args:
        path: The run's folder, which is kept up to date as by `learn`.
        steps: The total to reach. By default, the original total. Given explicitly, it also
            continues a run that a `target` or a `callback` stopped.
        problem, network, policy: Your own environment, simulator, `Network`, or policy to follow
            in an environment, if the run used one. A folder holds no code.
        records: The games that `AlphaZero` was given, if it had not yet learnt from them.
        initial, dataset: What the run started from, if it stopped before its first checkpoint.
        evaluation_environment: The one that the run was given, if it is your own code.
        callback, cluster, save_every, tensorboard: As for `learn`.
    """
    path, save_every = checked_path(path), checked_interval(save_every)
    if steps is not None:
        steps = checked_count("steps", steps, at_least=1, at_most=MAX_STEPS)
    if (kind := read_manifest(path)["kind"]) not in RESUMABLE:
        raise BellmarkError(f"{path} holds a saved {kind}, which is not a run. Open it with load.")
    given = dict(network=network, policy=policy, records=records, callback=callback)
    given |= dict(initial=initial, dataset=dataset, evaluation_environment=evaluation_environment)
    if kind == "comparison":
        return _resume_comparison(path, steps, problem, given, cluster, tensorboard)
    with Signals() as signals, Writer(path) as writer:
        folder = open_folder(path, network=network)
        checkpointer = Checkpointer(writer, signals, save_every)
        with refuse_malformed(path):
            run = runs.unpack_partial(folder)
        if run.state is not None and _is_done(run, steps):
            return run
        with _blaming_folder(path, problem, given, has_worked=lambda: checkpointer.has_trained):
            options = _options(run.spec, path, given, is_fresh=run.state is None)
            options["cluster"] = cluster
            stage = "running" if run.finished else run.spec.stage
            spec = replace(run.spec, total=steps or run.spec.total, stage=stage, options=options)
            run, resolved = replace(run, spec=spec), _checked_problem(run, path, problem)
            checked = train_options(resolved, spec.total - spec.first, options, run)
            checked = replace(checked, resumes=stage != "starting", is_saved=True)
            setup = TrainingSetup(resolved, checked)
            setup.configure(run.algorithm)
            _warn_of_changes(folder, run.algorithm)
            if spec.total != folder.manifest["planned_steps"]:
                extended = Contents("run", kept=list(folder.manifest["files"]))
                runs.pack_run_spec(run, extended)
                checkpointer.commit_when_training(extended)
            with _warning_of_global_rng(run.algorithm) if cluster is None else nullcontext():
                return train(setup, run, tensorboard, checkpointer)


def _resume_comparison(
    path: Path,
    steps: int | None,
    problem: Any,
    given: dict[str, Any],
    cluster: str | None,
    tensorboard: PathLike | None,
) -> Comparison:
    from bellmark.store.kinds.comparisons import unpack_so_far
    from bellmark.training.comparison.jobs import run_remaining
    from bellmark.training.hooks.tensorboard import comparison_logger

    with Signals(deferred=False), Writer(path) as writer:
        folder, log = open_folder(path), comparison_logger(tensorboard)
        with refuse_malformed(path):
            state = unpack_so_far(folder)
        spec, left = state.spec, state.runs_left()
        if steps not in (None, spec.total):
            raise BellmarkError(
                f"The comparison in {path} is of {spec.total:,} steps, and keeps only its runs' "
                "curves, so they cannot be made longer. Leave out the steps."
            )
        with _blaming_folder(path, problem, given, has_worked=lambda: state.runs_left() < left):
            if left:
                options = _options(spec, path, given, is_fresh=True)
                if state.objective is not None:
                    options |= cast(LearningOptions, state.objective.keywords())
                resolved = _checked_problem(state, path, problem)
                setup = TrainingSetup(resolved, train_options(resolved, spec.total, options))
                setup.options.refuse("A comparison", "callback")
                fits = np.array_equal(setup.options.eval_steps, state.steps)
                require(fits, "steps and options")
                _warn_of_changes(folder, *(setup.configure(it.config) for it in state.distinct))
                with ComparisonCheckpointer(state, writer) as checkpointer:
                    run_remaining(state, setup, cluster, checkpointer)
        log(comparison := state.comparison())
        return comparison


def _blaming_folder(
    path: Path, problem: Any, given: dict[str, Any], has_worked: Callable[[], bool]
) -> AbstractContextManager[None]:
    """Report a failure to start as a damaged folder, unless the user's code may have caused it."""
    has_code = any(part is not None for part in (problem, *given.values()))
    return refuse_malformed(path, unless=lambda: has_code or has_worked())


@contextmanager
def _warning_of_global_rng(config: Algorithm) -> Iterator[None]:
    """Warn if anything draws from a global random generator, which no checkpoint holds."""
    if config.family in _JAX_FAMILIES:  # Importing JAX draws from NumPy's.
        from_extra("deep", "jax", config.name)

    def streams() -> object:
        with np.printoptions(threshold=10_000):
            return random.getstate(), repr(np.random.get_state(legacy=False))  # noqa: NPY002

    before = streams()
    yield
    if streams() != before:
        logging.getLogger("bellmark").warning(
            "Something used the global generator of np.random or random, which is not saved. If "
            "it was the environment, the run differs from an uninterrupted one. Use self.np_random."
        )


def _is_done(run: Run, steps: int | None) -> bool:
    spec = run.spec
    if steps is None:
        return run.finished
    if steps < min(run.steps, spec.total) or steps <= spec.first:
        raise BellmarkError(
            f"The run has already taken {run.steps:,} steps, and steps is {steps:,}. "
            "Give the total to reach, not the number to add."
        )
    return bool(steps <= run.state.row_step)


def _options(spec: RunSpec, path: Path, given: dict[str, Any], is_fresh: bool) -> LearningOptions:
    """Some options are only for a fresh run. Later the snapshot covers them."""
    options = {**spec.options, "callback": given["callback"]}
    if given["evaluation_environment"] is None:
        given = given | {"evaluation_environment": evaluation_problem_of(spec)}
    for name in UNSAVED:
        is_needed = name in spec.needs and (
            is_fresh or name not in ("records", "initial", "dataset")
        )
        if given[name] is None and is_needed:
            other = "in Python" if name == "network" else f"or --{name.replace('_', '-')}"
            raise BellmarkError(
                f"The run in {path} uses your own {name}, which is not saved with it. "
                f"Give that again: resume(path, {name}=) {other}."
            )
        if given[name] is not None and name not in spec.needs:
            raise BellmarkError(f"The run in {path} needs no {name}. Leave it out.")
        if given[name] is not None and (is_fresh or name in ("policy", "evaluation_environment")):
            options[name] = given[name]
    resolved = cast(LearningOptions, options)
    resolve_inputs(resolved)
    scored = evaluation_settings(resolved)
    check_settings({name: it for name, it in spec.settings.items() if name in scored}, scored)
    return resolved


def _checked_problem(run: Run | ComparisonState, path: Path, given: Any) -> Problem:
    if (problem := problem_of(run, given)) is None:
        if withheld := [name for name, it in (run.spec.parameters or {}).items() if it == WITHHELD]:
            raise BellmarkError(
                f"The run in {path} was trained on {run.spec.name} with {', '.join(withheld)}, "
                "which is not saved, since it may be secret. Give the problem again with all its "
                "parameters: resume(path, problem=), or --problem and --set on the command line."
            )
        raise BellmarkError(
            f"The run in {path} was trained on {run.spec.name}, which is not saved with it, "
            "since loading runs no code. Give it again: resume(path, problem=), or --problem on "
            "the command line."
        )
    claimed = problem if given is None or run.problem is None else resolve_problem(given)
    if not _is_same(run.problem, claimed.data):
        raise BellmarkError(
            f"The run in {path} was trained on {run.spec.name}, and this is another problem. "
            "To continue in a changed problem, pass the loaded run to learn."
        )
    check_settings(run.spec.settings, settings_of_rules(claimed.source))
    return problem


def _is_same(held: Any, given: Any) -> bool:
    if held is given or type(held) is not type(given):
        return held is given
    ours, theirs = (pack(model).files["model.safetensors"] for model in (held, given))
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[it], theirs[it]) for it in ours)


def _warn_of_changes(folder: Folder, *configs: Algorithm) -> None:
    then, now = folder.manifest["versions"], versions()
    changed = [
        f"{name} {then[name]} (now {now[name]})"
        for name in _LIBRARIES
        if name in then and now.get(name, then[name]) != then[name]
    ]
    uses_jax = any(config.family in _JAX_FAMILIES for config in configs)
    if uses_jax and (threads := folder.manifest["xla_threads"]) != xla_threads():
        changed.append(f"PJRT_NPROC={threads} threads (now {xla_threads()})")
    if changed:
        logging.getLogger("bellmark").warning(
            "The run was saved with %s, so it may differ from an uninterrupted run.",
            ", ".join(changed),
        )
