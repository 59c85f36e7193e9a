"""Sensitivity analysis: solving a model over a grid of parameter values."""

import math
import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from inspect import Parameter, signature
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bellmark.api.inputs.problem import resolve_problem
from bellmark.api.solve import solve
from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import keyword_hint
from bellmark.core.labels import Labels
from bellmark.core.results.dataframes import label_column, label_columns
from bellmark.core.results.solution import Solution
from bellmark.core.system.forks import fork_safe
from bellmark.core.system.progress import Progress
from bellmark.core.table_policy import NO_ACTION, TablePolicy
from bellmark.exact.chains.bound_policy import BoundPolicy, TablesByTime
from bellmark.exact.evaluation.measures import PolicyMeasures
from bellmark.exact.evaluation.policy_transfer import (
    at_time,
    gaps,
    kept_policy,
    nearest_optimum,
    on_nodes,
)
from bellmark.exact.evaluation.regret import mean_over_start, values_and_regrets
from bellmark.exact.evaluation.resampling import resample_solution
from bellmark.models.policies.forms import action_indices, in_state_order

MAX_SETTINGS = 100_000
_OBJECTIVE = ("discount", "horizon", "average")
_MAX_SWITCHES_SHOWN = 5


class _SettingResult(NamedTuple):
    """The results for one combination of parameter values."""

    best: Solution
    policy: TablePolicy  # the optimal policy that is closest to `earlier`
    earlier: TablePolicy  # that of the neighbouring setting
    base: TablePolicy
    base_values: Floats
    base_regrets: Floats
    base_gaps: int

    def switched(self) -> Integers:
        """Return the states that have an action in both settings, and a different one."""
        before = action_indices(self.earlier, self.best.mdp)
        now = self.policy.choices
        return np.flatnonzero((before != now) & (before != NO_ACTION) & (now != NO_ACTION))


def sweep(
    build: Any, /, *, base: Mapping[str, Any] | None = None, by_state: bool = False, **lists: Any
) -> pl.DataFrame:
    """Solve a model for every combination of parameter values, as a sensitivity analysis.

    Args:
        build: A function from keywords to an `MDP`, the name of a built-in problem or a file, or
            an `MDP`.
        base: The baseline setting, whose optimal policy is evaluated in all the others. By
            default, the first value of each list.
        by_state: Return a row per state and setting, instead of a row per setting.
        **lists: Each parameter's values. A single value is held fixed. `discount`, `horizon` and
            `average` go to the solver if `build` has no such parameter.

    Returns:
        A DataFrame with the optimal value, the decisions that differ from the neighbouring
        setting's, and the value and regret of the base policy. Then comes a column for each of the
        model's measures, under the optimal policy. For a model estimated from a log, counts and
        95% confidence intervals come before the values.
    """
    swept = {
        name: _as_list(name, given)
        for name, given in lists.items()
        if _is_list(given) and name != "measures"  # That lists a file's columns.
    }
    count = math.prod(map(len, swept.values()))
    if not swept or count > MAX_SETTINGS:
        raise BellmarkError(
            f"The lists make {count:,} settings, and the limit is {MAX_SETTINGS:,}. Shorten them."
            if swept
            else "There is nothing to sweep. Give a parameter a list, as in discount=[0.9, 0.99]."
        )
    if not isinstance(base, Mapping | None):
        raise BellmarkError(f"base is {base!r}. Give a setting, as in base={{'discount': 0.9}}.")
    frames = []
    with Progress("Sweeping") as progress:
        for result in _solve_settings(_solver(build), lists, swept, base or {}):
            frame = _state_rows(result) if by_state else _summary_row(result)
            frames.append(_with_measures(frame, result, by_state))
            progress.update(len(frames) / count, f"{len(frames):,} of {count:,} settings")
    table = fork_safe(pl.concat)(frames, how="diagonal_relaxed")
    setting = np.repeat(np.arange(count), [len(frame) for frame in frames])
    indices = np.unravel_index(setting, tuple(map(len, swept.values())))
    parameters = [
        label_column(f"{name}_setting" if name in table else name, Labels(name, values), index)
        for (name, values), index in zip(swept.items(), indices, strict=True)
    ]
    return pl.DataFrame([*parameters, *table])


def _is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)


def _as_list(name: str, given: Any) -> list[Any]:
    is_flat = getattr(given, "ndim", 0) == 1
    values = given.tolist() if is_flat else list(islice(given, MAX_SETTINGS + 1))
    if not values:
        raise BellmarkError(f"The list for {name} is empty. Give it at least one value.")
    return list(values)


def _solver(build: Any) -> Callable[[Mapping[str, Any]], Solution]:
    """Return a function that builds and solves the model for one setting."""
    if isinstance(build, str | os.PathLike):
        build = partial(resolve_problem, build)
    function = build if callable(build) else lambda: build
    parameters = signature(function).parameters
    takes_any = any(it.kind is Parameter.VAR_KEYWORD for it in parameters.values())

    def solve_setting(setting: Mapping[str, Any]) -> Solution:
        unknown = [] if takes_any else [name for name in setting if name not in parameters]
        for name in unknown:
            if name in ("at_most", "at_least"):
                raise BellmarkError(
                    "A sweep takes no limits on measures. Use frontier to vary a limit, or call "
                    "solve for each setting."
                )
            if name not in _OBJECTIVE:
                hint = keyword_hint(name, [*parameters, *_OBJECTIVE])
                raise BellmarkError(f"The model has no parameter {name!r}.{hint}")
        with _errors_with_setting(setting):
            mdp = function(**{name: setting[name] for name in setting if name not in unknown})
            mdp = resolve_problem(mdp).to_mdp()
            return solve(mdp, **{name: setting[name] for name in unknown})

    return solve_setting


@contextmanager
def _errors_with_setting(setting: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        where = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in setting.items())
        if isinstance(error, BellmarkError):
            raise type(error)(f"With {where}: {error}") from None
        error.add_note(f"This was raised with {where}.")
        raise


def _solve_settings(
    solve_setting: Callable[[Mapping[str, Any]], Solution],
    lists: Mapping[str, Any],
    swept: Mapping[str, list[Any]],
    base_setting: Mapping[str, Any],
) -> Iterator[_SettingResult]:
    """Solve each setting, with the last parameter changing fastest.

    A setting's neighbour is one step back in the last parameter that is not at its first value.
    """
    first = {**lists, **{name: values[0] for name, values in swept.items()}}
    base = solve_setting({**first, **base_setting})
    base_policy = at_time(base, 0).policy
    neighbours: list[TablePolicy] = []  # for a step along each parameter
    for indices in product(*(range(len(values)) for values in swept.values())):
        setting = first | {name: swept[name][at] for name, at in zip(swept, indices, strict=True)}
        best = solve_setting(setting) if any(indices) or base_setting else base
        axis = max((axis for axis, index in enumerate(indices) if index), default=0)
        kept = on_nodes(base_policy, best.mdp)
        previous = on_nodes(neighbours[axis], best.mdp) if neighbours else kept
        policy = nearest_optimum(previous, best)
        earlier = previous if neighbours else policy
        neighbours[axis:] = [policy] * (len(indices) - axis)
        missing = int(gaps(kept, best).sum())
        if missing and missing == np.count_nonzero(policy.choices != NO_ACTION):
            values = regrets = np.full(len(best.values), np.nan)  # The policy fits no state.
        else:
            values, regrets = values_and_regrets(best, kept_policy(base, best))
        yield _SettingResult(best, policy, earlier, kept, values, regrets, missing)


def _with_measures(frame: pl.DataFrame, result: _SettingResult, by_state: bool) -> pl.DataFrame:
    mdp, objective = result.best.mdp, result.best.objective
    if not mdp.measures:
        return frame

    def table_at(time: int) -> TablePolicy:  # At first, ties are broken as in the table.
        return at_time(result.best, time).policy if time else result.policy

    policy = result.policy if objective.horizon is None else TablesByTime(table_at)
    measures = PolicyMeasures(BoundPolicy(mdp, policy, objective.horizon), objective)
    columns = [
        pl.Series(
            f"{name}_measure" if name in frame else name,
            measures.by_state(name) if by_state else [measures[name]],
        )
        for name in measures
    ]
    return pl.DataFrame([*frame, *columns])


def _summary_row(result: _SettingResult) -> pl.DataFrame:
    mdp, switched = result.best.mdp, result.switched()
    named = [
        f"{state}: {result.earlier(state)} → {result.policy(state)}"
        for state in map(mdp.states.__getitem__, switched[:_MAX_SWITCHES_SHOWN].tolist())
    ]
    if len(switched) > len(named):
        named.append(f"and {len(switched) - len(named):,} more")
    doubts = {} if mdp.grid is None else {"grid_error": result.best.grid_error}
    if mdp.is_estimated:
        low, high = resample_solution(result.best, over_log=False).interval
        doubts = {
            "count": int(mdp.notes["counts"].sum()),
            "value_low": low,
            "value_high": high,
        }
    return pl.DataFrame(
        {
            **doubts,
            "value": mean_over_start(mdp, result.best.values),
            "switched": len(switched),
            "switches": "; ".join(named),
            "base_value": mean_over_start(mdp, result.base_values),
            "base_regret": mean_over_start(mdp, result.base_regrets),
            "base_gaps": result.base_gaps,
        }
    )


def _state_rows(result: _SettingResult) -> pl.DataFrame:
    mdp, base = result.best.mdp, result.base
    switched = np.zeros(len(mdp.states), bool)
    switched[result.switched()] = True
    frame = pl.DataFrame(
        [
            *label_columns("state", mdp.states),
            label_column("action", mdp.actions, result.policy.choices),
            pl.Series("value", result.best.values),
            pl.Series("switched", switched),
            label_column("base_action", base.actions, in_state_order(base, mdp.states)),
            pl.Series("base_value", result.base_values),
            pl.Series("base_regret", result.base_regrets),
        ]
    )
    return result.best.resampling.added_to(frame) if result.best.resampling else frame
