"""The loop that finds components on one thread while it solves them on another."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.rows import Rows
from bellmark.core.system.threads import in_parallel
from bellmark.exact.graphs.components import (
    DOWNWARDS,
    EVERY_PAIR,
    ComponentSearch,
    continue_search,
    start_search,
)
from bellmark.exact.monitor import SolverResult
from bellmark.exact.topological.phases import (
    FAILED,
    FINISH,
    PROGRESS,
    UNSOLVED,
    Workspace,
    solve_components,
)
from bellmark.exact.topological.refinement import refine_component, refine_model
from bellmark.exact.topological.single_states import Totals

# Given rows, their reward errors and a tolerance, returns finite values or else None.
IterativeSolver = Callable[[Rows, Floats, float], SolverResult | None]

_MIN_BUDGET, _MAX_BUDGET = 100_000, 5_000_000  # operations between returns to Python
# Rows this wide, in a component with this part of the states, leave too much to eliminate.
_WIDE_ROW, _PART = 2.5, 16
_MAX_UNSOLVED = 16  # With more components to solve from Python, the whole model is faster.


def solve_topologically(
    rows: Rows, reward_errors: Floats, tolerance: float, iterate: IterativeSolver
) -> SolverResult | None:
    """Return proved values, or None if the model is better solved as a whole.

    That includes every model with a total that is `inf` or undefined. Rounding can leave the bound
    above the tolerance. `reward_errors` may be empty if the rewards are exact. `iterate` solves the
    components that are too tangled to eliminate.
    """
    search = _begin_search(rows)
    if search is None:
        return None
    solve = partial(_solve, search, Workspace.of(rows), partial(_refine_or_iterate, iterate))
    first = solve(rows, reward_errors, tolerance)
    if first is None or first.error_bound <= tolerance or not np.isfinite(first.values).all():
        return first
    target = max(tolerance, EPSILON * float(np.abs(first.values).max())) / 4
    again = partial(solve, tolerance=target, policy=first.pairs)
    return refine_model(rows, reward_errors, first, again)


def _refine_or_iterate(
    iterate: IterativeSolver, rows: Rows, space: Workspace, size: int, progress: Any
) -> SolverResult | None:
    is_refinable = _lacks_only_proof(progress)
    is_minor = 2 * progress.outcomes < len(rows.next_state)
    if not (is_refinable or is_minor):
        return None
    part, result = space.model.standalone(size, int(progress.count)), None
    target = float(progress.allowance) / 2 * max(size / rows.state_count, 1 / _MAX_UNSOLVED)
    if is_refinable:
        values = np.r_[space.saved[:size], space.model.values[size : progress.count], 0.0]
        solve = partial(_solve_or_estimate, tolerance=target)
        result = refine_component(*part, values, space.model.can_stay[:size], solve)
    return iterate(*part, target) if result is None and is_minor else result


def _solve_or_estimate(rows: Rows, errors: Floats, tolerance: float) -> SolverResult | None:
    """Where only the proof fails, go on with the values found, and return an infinite bound."""
    is_proved = True

    def estimate(rows: Rows, space: Workspace, size: int, progress: Any) -> SolverResult | None:
        nonlocal is_proved
        is_proved = False
        unproved = SolverResult(space.saved, space.model.pairs, 0.0)
        return unproved if _lacks_only_proof(progress) else None

    search = _begin_search(rows)
    result = search and _solve(search, Workspace.of(rows), estimate, rows, errors, tolerance)
    return result if result is None or is_proved else result._replace(error_bound=math.inf)


def _lacks_only_proof(progress: Any) -> bool:
    return bool(not progress.is_first_attempt or progress.policy_error > progress.allowance)


def _begin_search(rows: Rows) -> ComponentSearch | None:
    """Find the first components, or return None if one is too large and tangled."""
    part, search = rows.state_count // _PART, ComponentSearch.empty(rows.state_count)
    start_search(rows, EVERY_PAIR, rows.state_count, DOWNWARDS, search)
    while search.first[_find_more(rows, search)] < part:
        if search.open_count > part and _has_wide_rows(rows):
            return None
    return search


def _find_more(rows: Rows, search: ComponentSearch) -> int:
    budget = min(max(len(rows.next_state) // 8, _MIN_BUDGET), _MAX_BUDGET)
    return continue_search(rows.next_state, search, budget)


def _solve(
    search: ComponentSearch,
    space: Workspace,
    solve_otherwise: Callable[[Rows, Workspace, int, Any], SolverResult | None],
    rows: Rows,
    reward_errors: Floats,
    tolerance: float,
    policy: Indices | None = None,
) -> SolverResult | None:
    states, unsolved = rows.state_count, 0
    pairs = np.zeros(states, np.uint32) if policy is None else policy.copy()
    totals = Totals(rows, reward_errors, np.zeros((states, 2)), pairs)
    records = np.zeros(1, PROGRESS)
    progress: Any = records[0]
    # The optimal values and the policy's may be on opposite sides of those found.
    progress.allowance, progress.has_policy = tolerance / 2, policy is not None
    while (found := search.found).first[progress.component] < states:
        jobs: list[Callable[[], Any]] = [
            partial(solve_components, totals, found, space, records, _MAX_BUDGET)
        ]
        if found.first[-1] < states:
            jobs.append(partial(_find_more, rows, search))
        in_parallel(lambda job: job(), jobs)
        if progress.phase == FAILED:
            return None
        if progress.phase == UNSOLVED:
            size, unsolved = int(found.first[progress.component + 1] - progress.begin), unsolved + 1
            if unsolved > _MAX_UNSOLVED:
                return None
            result = solve_otherwise(rows, space, size, progress)
            if result is None:
                return None
            space.model.values[:size] = space.saved[:size] = result.values[:size]
            space.model.pairs[:size], space.errors[:size] = result.pairs[:size], result.error_bound
            progress.phase, progress.policy_error = FINISH, 0.0
    return SolverResult(totals.results[:, 0].copy(), pairs, 2 * float(progress.error))


def _has_wide_rows(rows: Rows) -> bool:
    """Judge by a sample of the states how many other states a policy's pair leads to."""
    widths = []
    for state in np.linspace(0, rows.state_count - 1, 37).astype(int).tolist():
        begin, end = rows.first_pair[state : state + 2].tolist()
        targets = rows.next_state[rows.first_outcome[begin] : rows.first_outcome[end]]
        if begin < end:
            widths.append(int(np.count_nonzero(targets != state)) / (end - begin))
    return bool(sum(widths) > _WIDE_ROW * len(widths))
