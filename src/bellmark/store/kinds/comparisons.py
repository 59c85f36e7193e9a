"""A comparison, as a table with a row for each algorithm, seed and evaluation point."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import require
from bellmark.core.mdp import stated_for
from bellmark.core.results.comparison import Comparison
from bellmark.core.results.comparison_state import ComparisonState, Part, Variant
from bellmark.core.results.run import RunSpec
from bellmark.core.system.forks import fork_safe
from bellmark.store.encoding.settings import (
    algorithm_data,
    algorithm_from,
    objective_data,
    objective_from,
)
from bellmark.store.kinds.run_specs import pack_spec, unpack_spec
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents

_RESULTS = "results.parquet"
_KEYS = ("algorithm", "seed", "step")


def pack(result: Comparison | ComparisonState, contents: Contents) -> None:
    state = _as_state(result) if isinstance(result, Comparison) else result
    stage: Any = "running" if state.runs_left() else "finished"
    contents.about |= {
        "algorithms": [
            {"label": label, **algorithm_data(config)}
            | ({} if discount is None else {"discount": discount})
            for label, (config, discount) in state.variants.items()
        ],
        "objective": objective_data(state.objective),
        "seeds": list(state.seeds),
        "grid": list(state.grid),
        "curve_steps": state.steps.tolist(),
        "widened": not isinstance(result, Comparison) or result.widened,
    }
    if any(it.discount is not None for it in state.distinct):
        contents.require_format(2)
    if state.origin:
        contents.about["origin"] = state.origin
    pack_spec(replace(state.spec, stage=stage), state.problem, contents)
    if finished := state.finished_runs():
        is_wide = max(state.seeds) >= 2**63
        contents.files[_RESULTS] = _table(finished, state.steps, is_wide)


def unpack(folder: Folder) -> Comparison:
    state = unpack_so_far(folder)
    if left := state.runs_left():
        raise BellmarkError(
            f"The comparison in {folder.path} has {left:,} runs to go. If it has stopped, resume "
            f"it. Any that have finished are in {_RESULTS}."
        )
    return replace(state.comparison(), widened=folder.manifest.get("widened") is True)


def unpack_so_far(folder: Folder) -> ComparisonState:
    about, (spec, problem) = folder.manifest, unpack_spec(folder)
    state = ComparisonState(
        variants={one["label"]: _variant_from(one) for one in about["algorithms"]},
        seeds=tuple(about["seeds"]),
        steps=np.array(about["curve_steps"]).astype(np.int64, casting="safe"),
        grid=tuple(map(str, about["grid"])),
        objective=stated_for(problem, objective_from(about["objective"])),
        spec=spec,
        problem=problem,
        origin=str(about.get("origin", getattr(problem, "origin", ""))),
    )
    require(state.variants and {*map(type, state.seeds)} == {int}, "algorithms and seeds")
    tables = _by_algorithm(folder.table(_RESULTS)) if _RESULTS in folder else []
    for table in tables:
        if (variant := state.variants[table["algorithm"][0]]) not in state.parts:
            state.add(variant, *_part(table, state.steps))
    return state


def _variant_from(data: Mapping[str, Any]) -> Variant:
    return Variant(algorithm_from(data), float(data["discount"]) if "discount" in data else None)


def _as_state(comparison: Comparison) -> ComparisonState:
    seeds, variants = (
        comparison.seeds,
        {
            label: Variant(config, comparison.discounts.get(label))
            for label, config in comparison.algorithms.items()
        },
    )
    if not (variants and seeds):
        raise BellmarkError("Only a comparison that compare made can be saved. Use its curves.")
    return ComparisonState(
        variants=variants,
        seeds=seeds,
        steps=comparison.steps,
        grid=comparison.grid,
        objective=comparison.objective,
        spec=RunSpec(name=comparison.problem, total=int(comparison.steps[-1])),
        problem=None,
        origin=comparison.origin,
        parts={variants[label]: [(seeds, it)] for label, it in comparison.results.items()},
    )


def _table(finished: Mapping[str, Part], steps: Integers, seeds_as_text: bool) -> pl.DataFrame:
    parts = list(finished.values())
    seeds = [str(seed) if seeds_as_text else seed for seeds, _ in parts for seed in seeds]
    owners = np.repeat(np.arange(len(parts)), [len(seeds) for seeds, _ in parts])
    run, row = np.indices((len(seeds), len(steps))).reshape(2, -1)
    keys = pl.Series(list(finished)).gather(owners[run]), pl.Series(seeds).gather(run), steps[row]
    metrics = {name: np.concatenate([it[name] for _, it in parts]).ravel() for name in parts[0][1]}
    return pl.DataFrame(dict(zip(_KEYS, keys, strict=True)) | metrics, nan_to_null=True)


@fork_safe
def _by_algorithm(table: pl.DataFrame) -> list[pl.DataFrame]:
    return table.partition_by("algorithm")


@fork_safe
def _part(table: pl.DataFrame, steps: Integers) -> Part:
    seeds = [int(seed) for seed in table["seed"][:: len(steps)]]
    require(np.array_equal(table["step"], np.tile(steps, len(seeds))), "rows and steps")
    return seeds, {
        column.name: column.to_numpy().astype(float).reshape(len(seeds), len(steps))
        for column in table.drop(_KEYS)
    }
