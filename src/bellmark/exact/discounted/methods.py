"""Value iteration, Gauss-Seidel, (modified) policy iteration and linear programming.

Each method is a generator that updates a `ValueBounds` and then yields its own name. The caller
does a Bellman backup before the first step and after each yield, and stops when the error bound is
small enough. The methods are those of Puterman, Markov Decision Processes, chapter 6.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

from bellmark.core.arrays import Bools, Indices
from bellmark.core.rows import Rows
from bellmark.exact.bellman.gauss_seidel import has_absorbing_state
from bellmark.exact.discounted.by_components import solve_by_components
from bellmark.exact.discounted.linear_program import optimal_values
from bellmark.exact.discounted.ordered_sweeps import OrderedSweeps
from bellmark.exact.discounted.propagation import propagate
from bellmark.exact.discounted.small_models import is_small, iterate_policies
from bellmark.exact.discounted.value_bounds import ValueBounds
from bellmark.exact.graphs.ordering import downstream_order, upstream_probability
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.linalg.partial_evaluation import PartialEvaluation
from bellmark.exact.linalg.policy_system import LinearSolver, is_dense_size

Iterations = Iterator[str]
Method = Callable[[ValueBounds, float], Iterations]

# Where each matrix-vector product leaves more than this fraction of the span, BiCGSTAB is faster.
SLOW_RATE = 0.965
_SLOW_RATE_WITH_GOALS = 0.85  # Ordered sweeps are faster above this.
_MANY_ACTIONS = 80  # per state, on average. Above this, approximate backups save time.
_FEW_OUTCOMES = 40  # per state, on average. Below this, sweeps and renumbering are cheap.
MANY_POLICIES = 12
_MIN_OUTCOMES_TO_DECOMPOSE = 10_000
_BATCHES_PER_BACKUP = 8
_OUTCOMES_PER_ITERATION = 12  # An iteration costs as much as propagating through this many a state.


def value_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    while True:
        bounds.correct(bounds.residuals())
        yield "value-iteration"


def gauss_seidel(bounds: ValueBounds, tolerance: float) -> Iterations:
    for iteration in count():
        bounds.sweep([iteration % 2 == 1])
        yield "gauss-seidel"
        bounds.shift_to_bounds()


def policy_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    linear = LinearSolver(bounds.rows, bounds.discount)
    while True:
        _evaluate(bounds, linear, reduction=1e-12)
        yield "policy-iteration"


def modified_policy_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    partial = PartialEvaluation(bounds.rows, bounds.discount)
    while True:
        _evaluate_partially(bounds, partial, _reduction(bounds, tolerance), SLOW_RATE)
        yield "modified-policy-iteration"


def linear_program(
    bounds: ValueBounds, tolerance: float, finish: Method = policy_iteration
) -> Iterations:
    if (values := optimal_values(bounds.backup.rows, bounds.discount)) is not None:
        bounds.correct(values)
        yield "linear-program"
    # HiGHS works to about seven digits. Evaluating its policy supplies the rest.
    yield from finish(bounds, tolerance)


def auto(bounds: ValueBounds, tolerance: float) -> Iterations:
    """Start with the cheapest method, and switch to a costlier one when convergence is slow."""
    best_rewards = bounds.backup.backed_up.copy()  # The first backup is of zeros.
    if len(bounds.rows.next_state) >= _MIN_OUTCOMES_TO_DECOMPOSE:
        yield from _by_components(bounds, tolerance)
    if is_small(bounds.rows):
        yield from _compiled_policy_iteration(bounds, tolerance)
    if is_dense_size(bounds.rows):
        yield from policy_iteration(bounds, tolerance)

    is_sparse = _has_few_outcomes(bounds.rows)
    is_absorbing = is_sparse and has_absorbing_state(bounds.rows)
    slowest = _SLOW_RATE_WITH_GOALS if is_absorbing else SLOW_RATE
    yield from _modified_while_fast(bounds, tolerance, slowest)
    if is_sparse:
        bounds.renumber(_sweeping_order(bounds, best_rewards == best_rewards.max(), is_absorbing))
    if is_absorbing:
        yield from _ordered_sweeps(bounds, tolerance, best_rewards.min())
    elif is_sparse:
        bounds.back_up()
    yield from _inexact_policy_iteration(bounds, tolerance, sweeping=is_absorbing)


def _by_components(bounds: ValueBounds, tolerance: float) -> Iterations:
    values = solve_by_components(bounds.rows, bounds.discount, target_span(bounds, tolerance) / 2)
    if values is not None and math.isfinite(values.sum()):
        bounds.correct(values)
        bounds.approximate_backups_left = 0
        yield "gauss-seidel"
        # Only rounding is left to correct.
        yield from policy_iteration(bounds, tolerance)


def _compiled_policy_iteration(bounds: ValueBounds, tolerance: float) -> Iterations:
    values, offset = iterate_policies(bounds.rows, bounds.discount, target_span(bounds, tolerance))
    if math.isfinite(values.sum()):  # A discount within rounding of 1 can leave a pivot of zero.
        bounds.restart(offset)
        bounds.correct(values)
        yield "policy-iteration"


def _sweeping_order(bounds: ValueBounds, goals: Bools, is_absorbing: bool) -> Indices:
    """Follow the policy if it never ends and is nearly acyclic, else search back from the goals."""
    if not is_absorbing:
        order = downstream_order(bounds.rows, bounds.backup.pairs)
        if upstream_probability(bounds.rows, bounds.backup.pairs, order) < 0.02:
            return order
    return Graph(bounds.rows).backward_order(goals)


def _modified_while_fast(bounds: ValueBounds, tolerance: float, slowest: float) -> Iterations:
    partial = PartialEvaluation(bounds.rows, bounds.discount)
    while partial.rate <= slowest:
        _evaluate_partially(bounds, partial, _reduction(bounds, tolerance), slowest)
        yield "modified-policy-iteration"


def _ordered_sweeps(bounds: ValueBounds, tolerance: float, least_reward: float) -> Iterations:
    """Run Gauss-Seidel sweeps outward from the goals, while they are predicted to converge soon."""
    threshold = target_span(bounds, tolerance)
    sweeps = OrderedSweeps(bounds.rows, bounds.discount, least_reward, threshold)
    for batch in count(1):
        sweeps.run()
        if sweeps.has_converged or not sweeps.is_promising or batch % _BATCHES_PER_BACKUP == 0:
            bounds.restart(least_reward)
            bounds.correct(sweeps.values)
            yield "gauss-seidel"
        if not sweeps.is_promising:
            return


def _inexact_policy_iteration(bounds: ValueBounds, tolerance: float, sweeping: bool) -> Iterations:
    rows = bounds.rows
    linear, graph = LinearSolver(rows, bounds.discount), Graph(rows)
    patience = 1 + len(rows.next_state) / rows.state_count / _OUTCOMES_PER_ITERATION
    pairs, switches, stalled = bounds.backup.pairs.copy(), math.inf, 0
    for iteration in count(1):
        # The evaluations become exact in the limit, so inexact ones cannot cause cycling.
        reduction = min(_reduction(bounds, tolerance), 2 / iteration)
        # While an improvement travels by one state per iteration, the same few switch each time.
        stalled += 0 < 0.75 * switches <= bounds.residual.switches <= rows.state_count / 32
        if stalled >= patience and (improved := pairs != bounds.backup.pairs).any():
            bounds.shift_to_bounds()
            better = propagate(graph, bounds.discount, bounds.offset, bounds.relative, improved)
            bounds.correct(linear.solve(*better, reduction * bounds.span / 2))
            stalled, patience = 0, 1.5 * patience
        else:
            _evaluate(bounds, linear, reduction)
        sweeping |= iteration == MANY_POLICIES and _has_few_outcomes(rows)
        if sweeping and bounds.residual.switches and linear.iterations > 1:
            bounds.sweep([False, True, False, False])
        pairs[:], switches = bounds.backup.pairs, bounds.residual.switches
        yield "policy-iteration"


METHODS: dict[str, Method] = {
    "auto": auto,
    "value-iteration": value_iteration,
    "gauss-seidel": gauss_seidel,
    "policy-iteration": policy_iteration,
    "modified-policy-iteration": modified_policy_iteration,
    "linear-program": linear_program,
}


def has_many_actions(rows: Rows) -> bool:
    return len(rows.reward) >= _MANY_ACTIONS * rows.state_count and not is_small(rows)


def _has_few_outcomes(rows: Rows) -> bool:
    return len(rows.next_state) <= _FEW_OUTCOMES * rows.state_count


def target_span(bounds: ValueBounds, tolerance: float) -> float:
    """Return a span of the residuals that proves the tolerance, with a safety margin."""
    return 0.3 * tolerance * (1 - bounds.discount)


def _reduction(bounds: ValueBounds, tolerance: float) -> float:
    """Return the factor by which to reduce the residuals: mild while the policy still changes."""
    sufficient = target_span(bounds, tolerance) / bounds.span
    states, pairs = bounds.rows.state_count, len(bounds.rows.reward)
    changing = bounds.residual.switches / states if pairs > states else 0.0
    return min(max(sufficient, min(changing, states / pairs)), 0.1)


def _evaluate(bounds: ValueBounds, linear: LinearSolver, reduction: float) -> None:
    bounds.shift_to_bounds()
    residuals, rounding = bounds.residuals(), bounds.residual.rounding
    if 4 * rounding < bounds.span < 100 * rounding / (1 - bounds.discount):
        # Solving for rounding errors amplifies them, and tied actions then swap places without end.
        residuals[abs(residuals) <= rounding] = 0.0
    bounds.correct(linear.solve(bounds.backup.pairs, residuals, reduction * bounds.span / 2))


def _evaluate_partially(
    bounds: ValueBounds, partial: PartialEvaluation, reduction: float, slowest: float
) -> None:
    bounds.shift_to_bounds()
    pairs, residuals = bounds.backup.pairs, bounds.residuals()
    bounds.correct(partial.correction(pairs, residuals, bounds.span, reduction, slowest))
