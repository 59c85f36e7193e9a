"""The methods of `methods`, for a model whose pairs share their rows.

A policy is evaluated on the chain from one post-decision state to the next. That chain has at most
as many transitions as the model stores, however many states lead to each row.
"""

from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.post_decision import SharedRows
from bellmark.core.rows import NO_PAIR, Rows, expected_next
from bellmark.exact.discounted.methods import (
    MANY_POLICIES,
    SLOW_RATE,
    Iterations,
    Method,
    gauss_seidel,
    linear_program,
    target_span,
    value_iteration,
)
from bellmark.exact.discounted.value_bounds import ValueBounds
from bellmark.exact.linalg.partial_evaluation import PartialEvaluation
from bellmark.exact.linalg.policy_system import LinearSolver
from bellmark.jit.decorators import compiled

_MAX_LOCAL_STEPS = 40
_PAIRS_PER_OUTCOME = 8  # With more, a backup takes longer than evaluating a policy.

_SolveChain = Callable[[Rows, Indices, Floats], Floats]


def policy_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    while True:
        _evaluate(bounds, 1e-12)
        yield "policy-iteration"


def modified_policy_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    def solve(chain: Rows, pairs: Indices, rhs: Floats) -> Floats:
        evaluation = PartialEvaluation(chain, bounds.discount)
        return evaluation.correction(pairs, rhs, bounds.span, 0.01, SLOW_RATE)

    while True:
        _correct(bounds, solve)
        yield "modified-policy-iteration"


def auto(bounds: ValueBounds, tolerance: float) -> Iterations:
    """Run inexact policy iteration. If backups are costly, search locally between them."""
    sufficient = target_span(bounds, tolerance)
    for iteration in count(1):
        for _ in range(_MAX_LOCAL_STEPS if has_costly_pairs(bounds.shared) else 1):
            # The evaluations become exact in the limit, so inexact ones cannot cause cycling.
            changing = min(bounds.residual.switches / len(bounds.relative), 0.1 / iteration)
            _evaluate(bounds, min(max(sufficient / bounds.span, changing), 0.1))
            if has_costly_pairs(bounds.shared):
                bounds.residual = bounds.backup.approximate(bounds.relative)
                if not bounds.span > sufficient or bounds.overflows():
                    break
        if iteration > MANY_POLICIES and bounds.residual.switches:
            # Policy iteration alone propagates an improvement by only one step at a time.
            bounds.sweep([False, True])
        yield "policy-iteration"


SHARED_METHODS: dict[str, Method] = {
    "auto": auto,
    "value-iteration": value_iteration,
    "gauss-seidel": gauss_seidel,
    "policy-iteration": policy_iteration,
    "modified-policy-iteration": modified_policy_iteration,
    "linear-program": partial(linear_program, finish=policy_iteration),
}


def has_costly_pairs(rows: SharedRows) -> bool:
    return len(rows.reward) > _PAIRS_PER_OUTCOME * len(rows.after.next_state)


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
