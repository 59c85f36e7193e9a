"""The methods of `methods`, for a model whose pairs share their rows.

A policy is evaluated on the chain from one post-decision state to the next. That chain has at most
as many transitions as the model stores, however many states lead to each row.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.post_decision import SharedRows
from bellmark.core.rows import NO_PAIR, Rows, expected_next
from bellmark.core.two_stage import two_stage_rows
from bellmark.exact.discounted.linear_program import optimal_values
from bellmark.exact.discounted.methods import Iterations, value_iteration
from bellmark.exact.discounted.value_bounds import ValueBounds
from bellmark.exact.linalg.partial_evaluation import PartialEvaluation
from bellmark.exact.linalg.policy_system import LinearSolver
from bellmark.jit.decorators import compiled, lean

_MAX_LOCAL_STEPS = 40
_PAIRS_PER_OUTCOME = 8  # With more, a backup takes longer than evaluating a policy.
_MANY_POLICIES = 12
_SLOW_RATE = 0.965

_SolveChain = Callable[[Rows, Indices, Floats], Floats]


def policy_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    while True:
        _evaluate(bounds, 1e-12)
        yield "policy-iteration"


def modified_policy_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    def solve(chain: Rows, pairs: Indices, rhs: Floats) -> Floats:
        partial = PartialEvaluation(chain, bounds.discount)
        return partial.correction(pairs, rhs, bounds.span, 0.01, _SLOW_RATE)

    while True:
        _correct(bounds, solve)
        yield "modified-policy-iteration"


def gauss_seidel(bounds: ValueBounds, tolerance: float) -> Iterations:
    for iteration in count():
        _sweep_states(bounds, [iteration % 2 == 1])
        yield "gauss-seidel"
        bounds.shift_to_bounds()


def linear_program(bounds: ValueBounds, tolerance: float) -> Iterations:
    values = optimal_values(two_stage_rows(bounds.shared), bounds.discount**0.5)
    if values is not None:
        bounds.correct(values[: len(bounds.relative)])
        yield "linear-program"
    yield from policy_iteration(bounds, tolerance)


def auto(bounds: ValueBounds, tolerance: float) -> Iterations:
    """Run inexact policy iteration. If backups are costly, search locally between them."""
    sufficient = 0.3 * tolerance * (1 - bounds.discount)  # a span that proves the tolerance
    for iteration in count(1):
        for _ in range(_MAX_LOCAL_STEPS if has_costly_pairs(bounds.shared) else 1):
            # The evaluations become exact in the limit, so inexact ones cannot cause cycling.
            changing = min(bounds.residual.switches / len(bounds.relative), 0.1 / iteration)
            _evaluate(bounds, min(max(sufficient / bounds.span, changing), 0.1))
            if has_costly_pairs(bounds.shared):
                bounds.residual = bounds.backup.approximate(bounds.relative)
                if not bounds.span > sufficient or bounds.overflows():
                    break
        if iteration > _MANY_POLICIES and bounds.residual.switches:
            # Policy iteration alone propagates an improvement by only one step at a time.
            _sweep_states(bounds, [False, True])
        yield "policy-iteration"


SHARED_METHODS: dict[str, Callable[[ValueBounds, float], Iterations]] = {
    "auto": auto,
    "value-iteration": value_iteration,
    "gauss-seidel": gauss_seidel,
    "policy-iteration": policy_iteration,
    "modified-policy-iteration": modified_policy_iteration,
    "linear-program": linear_program,
}


def has_costly_pairs(rows: SharedRows) -> bool:
    return len(rows.reward) > _PAIRS_PER_OUTCOME * len(rows.after.next_state)


def _sweep_states(bounds: ValueBounds, backward: list[bool]) -> None:
    rows, values = bounds.shared, bounds.relative.copy()
    for direction in backward:
        ahead = np.full(len(rows.after.reward), np.nan)
        _sweep(rows, bounds.discount, bounds.offset, values, ahead, direction)
    bounds.correct(values - bounds.relative)


def _evaluate(bounds: ValueBounds, reduction: float) -> None:
    target = reduction * bounds.span / 2
    _correct(
        bounds,
        lambda chain, pairs, rhs: LinearSolver(chain, bounds.discount).solve(pairs, rhs, target),
    )


def _correct(bounds: ValueBounds, solve: _SolveChain) -> None:
    """Add the solution of x = residuals + discount * P x, for the greedy policy's P."""
    bounds.shift_to_bounds()
    residuals = bounds.residuals()
    node, rhs, first, target, weight = _chain(bounds.shared, bounds.backup.pairs, residuals)
    count = len(rhs) - 1
    first_pair = np.minimum(np.arange(count + 2), count)
    chain = Rows.of(first_pair, first, target, weight, np.zeros(count))
    pairs = np.append(np.arange(count, dtype=np.uint32), NO_PAIR)
    ahead = solve(chain, pairs, rhs) if rhs.any() else rhs
    bounds.correct(residuals + bounds.discount * ahead[node])


@compiled
def _chain(
    rows: SharedRows, pairs: Indices, residuals: Floats
) -> tuple[Indices, Floats, Indices, Indices, Floats]:
    """Build a policy's chain over the post-decision states that it uses, and one terminal node.

    Return each state's node, each node's expected residual, and the nodes' sparse rows.
    """
    after = rows.after
    number, used = np.zeros(len(after.reward), np.uint32), np.empty(len(pairs), np.uint32)
    count = size = 0
    for pair in pairs:
        if pair != NO_PAIR and not number[rows.post_state[pair]]:
            post = rows.post_state[pair]
            used[count], number[post] = post, count + 1
            size += int(after.first_outcome[post + 1] - after.first_outcome[post])
            count += 1
    node, rhs = np.empty(len(pairs), np.uint32), np.zeros(count + 1)
    for state, pair in enumerate(pairs):
        if pair == NO_PAIR:  # All terminal states have the same value, and so the same residual.
            node[state], rhs[count] = count, residuals[state]
        else:
            node[state] = number[rows.post_state[pair]] - 1

    first = np.zeros(count + 1, np.uint32)
    target, weight = np.empty(size, np.uint32), np.empty(size)
    after_entry, written = np.zeros(count + 1, np.uint32), 0  # past each node's latest entry
    for row in range(count):
        rhs[row] = expected_next(after, used[row], residuals)
        for outcome in range(after.first_outcome[used[row]], after.first_outcome[used[row] + 1]):
            column = node[after.next_state[outcome]]
            if after_entry[column] > first[row]:
                weight[after_entry[column] - 1] += after.probability[outcome]
            else:
                target[written], weight[written] = column, after.probability[outcome]
                written += 1
                after_entry[column] = written
        first[row + 1] = written
    return node, rhs, first, target[:written], weight[:written]


@lean
def _sweep(
    rows: SharedRows, discount: float, offset: float, values: Floats, ahead: Floats, backward: bool
) -> None:
    """Update each state in turn. A row is summed when it is first needed; `ahead` starts as NaN."""
    for step in range(len(values)):
        state = len(values) - 1 - step if backward else step
        pairs = range(rows.first_pair[state], rows.first_pair[state + 1])
        best = -np.inf if len(pairs) else discount * values[state]
        for pair in pairs:
            post = rows.post_state[pair]
            if np.isnan(ahead[post]):
                ahead[post] = discount * expected_next(rows.after, post, values)
            best = max(best, rows.reward[pair] + ahead[post])
        values[state] = best - offset
