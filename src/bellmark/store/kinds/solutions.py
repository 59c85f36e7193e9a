"""Saving and loading a solution, with its model."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.mdp import MDP
from bellmark.core.results.solution import Iteration, Solution
from bellmark.core.rows import NO_PAIR
from bellmark.core.table_policy import TablePolicy
from bellmark.exact.constrained.results import ConstrainedSolution
from bellmark.exact.horizon.results import HorizonSolution, values_at
from bellmark.exact.horizon.timeline import Timeline
from bellmark.exact.solve import solve_within
from bellmark.store.encoding.settings import objective_from
from bellmark.store.encoding.values import decode, encode
from bellmark.store.kinds import models
from bellmark.store.kinds.constraints import pack_constraints, unpack_constrained
from bellmark.store.kinds.grid_accuracy import accuracy_data, accuracy_from
from bellmark.store.reader import Folder, cast_arrays
from bellmark.store.writer import Contents

_HISTORY, _ARRAYS, _TABLE = "history.json", "solution.safetensors", "solution.parquet"
_TYPES = {
    np.float64: ("values", "biases", "values_by_time"),
    np.uint32: ("pairs", "pairs_by_time"),
    np.int64: ("steady_choices",),
}
_MAX_STORED = 20_000_000  # states times steps. A longer timeline is recomputed on loading.


@dataclass(frozen=True)
class _LoadedTimeline:
    """A loaded `Timeline`. It holds every time from `constant_until` on."""

    horizon: int
    constant_until: int
    values_by_time: Floats  # [times + 1, states]
    pairs_by_time: Indices  # [times, states]

    def values(self, time: int) -> Floats:
        return np.array(self.values_by_time[max(time - self.constant_until, 0)])

    def pairs(self, time: int) -> Indices:
        return np.asarray(self.pairs_by_time[max(time - self.constant_until, 0)])

    def changes(self) -> list[int]:
        differs = (self.pairs_by_time[1:] != self.pairs_by_time[:-1]).any(axis=1)
        return [self.constant_until + 1 + int(row) for row in np.flatnonzero(differs)]


def pack(solution: Solution, contents: Contents) -> None:
    if solution.objective.horizon is not None and not isinstance(solution, HorizonSolution):
        raise BellmarkError("This is one time step of a solution. Save the whole solution.")
    models.pack(solution.mdp, contents)
    arrays: Arrays = {"values": solution.values, "pairs": solution.pairs}
    if solution.biases is not None:
        arrays["biases"] = solution.biases
    if isinstance(solution, ConstrainedSolution):
        pack_constraints(solution, contents)
    elif isinstance(solution, HorizonSolution):
        arrays |= {"steady_choices": solution.stationary_choices, **_timeline_arrays(solution)}
    history = []
    for position, (method, bound, seconds, values) in enumerate(solution.history):
        history.append({"method": method, "error_bound": encode(float(bound)), "seconds": seconds})
        if values is not None:
            arrays[f"history.{position}.values"] = values
    if resampling := solution.resampling:
        contents.about |= {
            "mean": encode(resampling.mean),
            "interval": encode(resampling.interval),
        }
    contents.about |= {
        **accuracy_data(solution.grid_accuracy),
        "objective": solution.objective.keywords(),
        "error_bound": encode(float(solution.error_bound)),
        "tolerance": solution.tolerance,
    }
    contents.files |= {
        _HISTORY: history,
        _ARRAYS: cast_arrays(arrays, _TYPES),
        _TABLE: _table(solution),
    }


def unpack(folder: Folder) -> Solution:
    about, arrays, mdp = folder.manifest, folder.arrays(_ARRAYS, _TYPES), models.unpack(folder)
    objective = objective_from(about["objective"])
    if objective is None:
        raise ValueError("it has no objective")
    objective = mdp.checked_objective(objective)
    pairs, tolerance = _checked_pairs(arrays["pairs"], mdp), float(about["tolerance"])
    by_state = (array for name, array in arrays.items() if not name.endswith("_by_time"))
    require(all(array.shape == pairs.shape for array in by_state), "values and model")
    history = tuple(
        Iteration(it["method"], decode(it["error_bound"]), it["seconds"], values)
        for position, it in enumerate(folder.json(_HISTORY))
        for values in [arrays.get(f"history.{position}.values")]
    )
    shared = dict(
        mdp=mdp,
        objective=objective,
        values=arrays["values"],
        biases=arrays.get("biases"),
        grid_accuracy=accuracy_from(about),
        pairs=pairs,
        error_bound=float(decode(about["error_bound"])),
        tolerance=tolerance,
        history=history,
    )
    if "constraints" in about:
        return unpack_constrained(folder, shared)
    if objective.horizon is None:
        return Solution(**shared)
    if "values_by_time" not in arrays:
        return replace(solve_within(mdp, objective, tolerance), grid_accuracy=accuracy_from(about))
    values, pairs = arrays["values_by_time"], arrays["pairs_by_time"]
    loaded = _LoadedTimeline(objective.horizon, objective.horizon - len(pairs), values, pairs)
    require(
        loaded.constant_until >= 0 and values.shape == (len(pairs) + 1, len(mdp.states)), "times"
    )
    for time, chosen in enumerate(pairs, loaded.constant_until):
        _checked_pairs(np.where(mdp.covers(time), chosen, NO_PAIR), mdp.at(time))
    require(arrays["steady_choices"].max() < len(mdp.actions), "policy and model")
    timeline = cast(Timeline, loaded)
    next_values, stationary = values_at(mdp, timeline, 1), arrays["steady_choices"]
    return HorizonSolution(
        **shared, next_values=next_values, timeline=timeline, stationary_choices=stationary
    )


def _checked_pairs(pairs: Indices, mdp: MDP) -> Indices:
    first = mdp.first_pair
    require(
        pairs.shape == (len(mdp.states),)
        and ((pairs == NO_PAIR) | ((first[:-1] <= pairs) & (pairs < first[1:]))).all(),
        "policy and model",
    )
    return pairs


def _timeline_arrays(solution: HorizonSolution) -> Arrays:
    timeline, states = solution.timeline, len(solution.values)
    times = range(timeline.constant_until, timeline.horizon)
    if len(times) * states > _MAX_STORED:
        return {}
    values, pairs = np.empty((len(times) + 1, states)), np.empty((len(times), states), np.uint32)
    for row, time in enumerate(times):
        values[row], pairs[row] = timeline.values(time), timeline.pairs(time)
    values[-1] = timeline.values(timeline.horizon)
    return {"values_by_time": values, "pairs_by_time": pairs}


def _table(solution: Solution) -> Any:
    """Return the decisions at time 0 as a DataFrame, for other tools to read."""
    import polars as pl

    from bellmark.core.results.dataframes import label_column, label_columns

    if isinstance(solution, ConstrainedSolution):
        return (solution.at(0) if isinstance(solution, HorizonSolution) else solution).to_frame()
    mdp = solution.mdp
    choices = TablePolicy.from_pairs(mdp, solution.pairs).choices
    action = label_column("action", mdp.actions, choices)
    value = pl.Series("value", solution.values, nan_to_null=True)
    frame = pl.DataFrame([*label_columns("state", mdp.states), action, value])
    return solution.resampling.added_to(frame) if solution.resampling else frame
