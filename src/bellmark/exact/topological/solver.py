"""The loop that finds components on one thread while it solves them on another."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import Rows
from bellmark.core.system.threads import in_parallel
from bellmark.exact.graphs.components import (
    DOWNWARDS,
    EVERY_PAIR,
    Components,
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
from bellmark.exact.topological.refinement import refine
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
    """Solve to within the tolerance, or return None if the model is better solved as a whole.

    That includes every model with a total that is `inf` or undefined. `reward_errors` may be empty
    if the rewards are exact. `iterate` solves the components that are too tangled to eliminate.
    """
    unsolved = 0

    def solve_otherwise(space: Workspace, size: int, progress: Any) -> SolverResult | None:
        nonlocal unsolved
        unsolved += 1
        is_refinable = _lacks_only_proof(progress, tolerance)
        is_minor = 2 * progress.outcomes < len(rows.next_state)
        if unsolved > _MAX_UNSOLVED or not (is_refinable or is_minor):
            return None
        part = space.model.standalone(size, int(progress.count))
        target, result = tolerance / 4 * max(size / rows.state_count, 1 / _MAX_UNSOLVED), None
        if is_refinable:
            values = np.r_[space.saved[:size], space.model.values[size : progress.count], 0.0]
            can_stay = space.model.can_stay[:size]
            result = refine(*part, values, can_stay, partial(_solve_or_estimate, tolerance=target))
        return iterate(*part, target) if result is None and is_minor else result

    return _solve(rows, reward_errors, tolerance, solve_otherwise)


def _solve_or_estimate(rows: Rows, errors: Floats, tolerance: float) -> SolverResult | None:
    """Where only the proof fails, go on with the values found, and return an infinite bound."""
    estimated = 0

    def estimate(space: Workspace, size: int, progress: Any) -> SolverResult | None:
        nonlocal estimated
        estimated += 1
        if estimated > _MAX_UNSOLVED or not _lacks_only_proof(progress, tolerance):
            return None
        return SolverResult(space.saved, space.model.pairs, 0.0)

    result = _solve(rows, errors, tolerance, estimate)
    return result._replace(error_bound=math.inf) if result and estimated else result


def _lacks_only_proof(progress: Any, tolerance: float) -> bool:
    return bool(not progress.is_first_attempt or progress.policy_error > tolerance / 2)


def _solve(
    rows: Rows,
    reward_errors: Floats,
    tolerance: float,
    solve_otherwise: Callable[[Workspace, int, Any], SolverResult | None],
) -> SolverResult | None:
    states = rows.state_count
    search = ComponentSearch.empty(states)
    start_search(rows, EVERY_PAIR, states, DOWNWARDS, search)
    budget = min(max(len(rows.next_state) // 8, _MIN_BUDGET), _MAX_BUDGET)
    find = partial(continue_search, rows.next_state, search, budget)
    count = find()
    while search.first[count] < states // _PART:
        if search.open_count > states // _PART and _has_wide_rows(rows):
            return None
        count = find()

    totals = Totals(rows, reward_errors, np.zeros((states, 2)), np.empty(states, np.uint32))
    space, records = Workspace.of(rows), np.zeros(1, PROGRESS)
    progress: Any = records[0]
    # The optimal values and the policy's may be on opposite sides of those found.
    allowance = tolerance / 2
    while progress.component < count or search.first[count] < states:
        found = Components(search.order, search.first[: count + 1])
        solve = partial(solve_components, totals, found, space, records, allowance, _MAX_BUDGET)
        if search.first[count] < states:
            jobs: list[Callable[[], Any]] = [solve, find]
            count = in_parallel(lambda job: job(), jobs)[1]
        else:
            solve()
        if progress.phase == FAILED:
            return None
        if progress.phase == UNSOLVED:
            size = int(search.first[progress.component + 1]) - int(progress.begin)
            result = solve_otherwise(space, size, progress)
            if result is None:
                return None
            space.model.values[:size] = space.saved[:size] = result.values[:size]
            space.model.pairs[:size], space.errors[:size] = result.pairs[:size], result.error_bound
            progress.phase, progress.policy_error = FINISH, 0.0
    return SolverResult(totals.results[:, 0].copy(), totals.pairs, 2 * float(progress.error))


def _has_wide_rows(rows: Rows) -> bool:
    """Judge by a sample of the states how many other states a policy's pair leads to."""
    widths = []
    for state in np.linspace(0, rows.state_count - 1, 37).astype(int).tolist():
        begin, end = rows.first_pair[state : state + 2].tolist()
        targets = rows.next_state[rows.first_outcome[begin] : rows.first_outcome[end]]
        if begin < end:
            widths.append(int(np.count_nonzero(targets != state)) / (end - begin))
    return bool(sum(widths) > _WIDE_ROW * len(widths))
