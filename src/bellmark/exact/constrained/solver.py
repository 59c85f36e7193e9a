"""The solver under constraints: find a mixture, make it one policy, and prove what that does."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from functools import partial
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.constraint import Constraint
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.chains.bound_policy import bind_by_time
from bellmark.exact.constrained.columns import ROUNDING, ColumnGeneration, InfeasibleError
from bellmark.exact.constrained.deterministic import DeterministicSearch
from bellmark.exact.constrained.heuristic import seeded_search
from bellmark.exact.constrained.master import Mixture, best_mixture
from bellmark.exact.constrained.problem import ConstrainedProblem
from bellmark.exact.constrained.results import ConstrainedSolution, constrained_solution
from bellmark.exact.constrained.stationary import Blend, to_vertex
from bellmark.exact.evaluation.regret import mean_over_start
from bellmark.exact.evaluation.values import evaluate_within
from bellmark.exact.monitor import SolverMonitor
from bellmark.exact.tolerance import attainable_tolerance, default_tolerance, warn_if_above

METHOD = "column-generation"

_MARGIN = 2e-10  # relative: how far inside its limits a policy aims, if that costs little
_MAX_ATTEMPTS = 4


class _Found(NamedTuple):
    table: SparsePolicy
    measures: dict[str, float]  # those that are constrained
    upper: float


def solve_constrained(
    mdp: MDP,
    objective: Objective,
    constraints: Sequence[Constraint],
    tolerance: float | None = None,
    method: str = "auto",
    deterministic: bool = False,
) -> ConstrainedSolution:
    """Solve under constraints, and warn if the tolerance cannot be proved."""
    target = tolerance or default_tolerance(mdp)
    problem = ConstrainedProblem(mdp, objective, constraints, method)
    # The prices converge more slowly than the gap, so where it is cheap the search goes further.
    aim = target / (2 if problem.is_large else 1000)
    with SolverMonitor(target) as monitor:
        search = seeded_search(problem, aim)
        try:
            mixture = search.optimise(problem.floors, aim, partial(monitor.record, METHOD))
        except InfeasibleError:
            raise BellmarkError(_nearest_feasible(search)) from None
        found = (_best_deterministic if deterministic else _best_mixed)(search, mixture, target)
        policy = bind_by_time(mdp, objective, found.table)
        valuation, error = evaluate_within(policy, objective, target / 8)
        value = mdp.sign * mean_over_start(mdp, valuation.values)
        error_bound = max(found.upper - value, 0.0) + error + 2 * math.ulp(value)
        monitor.record("branch-and-bound" if deterministic else "final-proof", error_bound)
    if not deterministic:
        target = tolerance or attainable_tolerance(target, error_bound, mdp, valuation.values)
        warn_if_above(target, error_bound)
    prices = dict.fromkeys(found.measures, 0.0)
    for constraint, price in zip(constraints, search.guide.weights[1:].tolist(), strict=True):
        prices[constraint.measure] += mdp.sign * price
    solution = constrained_solution(
        valuation,
        found.table.part(0, problem.periods * len(mdp.states)),
        error_bound=error_bound,
        tolerance=target,
        history=tuple(monitor.history),
        constraints=tuple(constraints),
        measures={
            name: found.measures[name] if name in prices else _measure(problem, found.table, name)
            for name in mdp.measures
        },
        prices=prices,
        deterministic=deterministic,
    )
    return _with_grid_estimate(solution)


def _with_grid_estimate(solution: ConstrainedSolution) -> ConstrainedSolution:
    if solution.mdp.grid is None:
        return solution
    from bellmark.exact.evaluation.grids.accuracy import GridEstimate

    accuracy = GridEstimate(solution, solution.tolerance, solution.bound_policy)
    accuracy.refuse_if_too_narrow(solution.tolerance)
    return replace(solution, grid_accuracy=accuracy)


def _best_mixed(search: ColumnGeneration, best: Mixture, tolerance: float) -> _Found:
    """Aim just inside the limits, and further inside until the policy is proved to meet them."""
    problem, floors = search.problem, search.problem.floors
    sizes = search.sizes(floors)[1:]
    affordable = tolerance / 16 / len(floors) / np.maximum(best.prices, 1e-300)
    wanted = np.clip(affordable, ROUNDING * sizes, _MARGIN * sizes)
    for _ in range(_MAX_ATTEMPTS):
        mixture, margins = _with_margins(search, wanted)
        table = _as_one_policy(search, mixture, floors + margins, wanted, tolerance)
        measures, surpluses, errors = _prove(problem, table, wanted / 2)
        # With no slack to be had, a limit can be met only to within rounding.
        is_met = np.where(margins > 0, surpluses >= errors, surpluses >= -errors - wanted)
        if is_met.all():
            return _Found(table, measures, search.upper)
        wanted = np.where(is_met, wanted, 2 * (wanted + errors - surpluses))
        if not (wanted < 1e-4 * sizes).all():
            break
    raise BellmarkError(_UNPROVED)


def _with_margins(search: ColumnGeneration, wanted: Floats) -> tuple[Mixture, Floats]:
    """Return the best mixture that is inside each limit by its margin, where there is room."""
    floors, totals = search.problem.floors, search.totals
    if mixture := best_mixture(totals[:, 0], totals[:, 1:] - floors - wanted):
        return mixture, wanted
    mixture, margins = search.mixture(floors), np.zeros(len(floors))
    for extra in np.diag(wanted):
        if found := best_mixture(totals[:, 0], totals[:, 1:] - floors - margins - extra):
            mixture, margins = found, margins + extra
    return mixture, margins


def _as_one_policy(
    search: ColumnGeneration, mixture: Mixture, floors: Floats, noise: Floats, tolerance: float
) -> SparsePolicy:
    problem, sizes = search.problem, search.sizes(floors)
    pairs = [column.pairs for column in search.columns]
    blend = Blend(problem, pairs, mixture.weights, search.guide.pairs)
    targets = np.append(mixture.value, floors)
    least = targets - np.append(tolerance / 8, noise / 4)
    blend.narrow(floors, mixture.value - tolerance / 16)
    table = blend.policy()
    is_discounted = problem.objective.discount < 1 or problem.objective.horizon
    if not (is_discounted or (problem.occupancy(table).totals >= least - 1e-8 * sizes).all()):
        raise BellmarkError(
            "The best way to meet the constraints is to draw lots once, between staying for ever "
            "in some states and moving on from them. No policy that looks only at the state can "
            "do that. Give a discount below 1 or a horizon, or ask for deterministic=True "
            "(--deterministic)."
        )
    excess = len(table.pairs) - np.count_nonzero(np.diff(table.first))
    return table if excess < len(blend.weights) else to_vertex(problem, table, floors, least)


def _best_deterministic(search: ColumnGeneration, best: Mixture, tolerance: float) -> _Found:
    problem, found = search.problem, DeterministicSearch(search, tolerance / 2)
    found.run(best)
    if found.pairs is None:
        verdict = "No deterministic policy meets" if found.upper == -math.inf else _NONE_FOUND
        raise BellmarkError(
            f"{verdict} {_listed(problem.constraints)}, though a mixed one does. Loosen the "
            "limits, or leave out deterministic=True (--deterministic)."
        )
    table, rounding = SparsePolicy.from_pairs(found.pairs), ROUNDING * search.sizes(problem.floors)
    slack = problem.occupancy(table).totals[1:] - problem.floors
    accuracy = np.clip(slack / 2, rounding[1:], rounding[1:] * _MARGIN / ROUNDING)
    measures, surpluses, errors = _prove(problem, table, accuracy)
    if not (surpluses >= -errors - rounding[1:]).all():
        raise BellmarkError(_UNPROVED)
    return _Found(table, measures, found.upper)


def _prove(
    problem: ConstrainedProblem, table: SparsePolicy, accuracy: Floats
) -> tuple[dict[str, float], Floats, Floats]:
    """Return the constrained measures, how far inside each limit they are, and the errors."""
    constraints = problem.constraints
    totals, errors = np.transpose(
        [
            problem.proved_measure(table, *it)
            for it in zip(constraints, accuracy.tolist(), strict=True)
        ]
    )
    measures = dict(zip((it.measure for it in constraints), totals.tolist(), strict=True))
    return measures, totals * [it.sign for it in constraints] - problem.floors, errors


def _measure(problem: ConstrainedProblem, table: SparsePolicy, name: str) -> float:
    """Return a measure that has no limit, or NaN if its total is undefined."""
    accuracy = _MARGIN * (float(abs(problem.mdp.measures[name].amount).max(initial=0.0)) or 1.0)
    try:
        return problem.proved_measure(table, Constraint(name, math.inf), accuracy)[0]
    except BellmarkError:
        return math.nan


def _nearest_feasible(search: ColumnGeneration) -> str:
    """Return a message with the limits that can be met by the least relative change."""
    constraints, floors = search.problem.constraints, search.problem.floors.copy()
    for _ in range(2 * len(floors)):
        try:
            search.make_feasible(floors)
            break
        except InfeasibleError as nearest:
            reached = nearest.totals + ROUNDING / 4 * abs(nearest.totals)
            rounded = [float(Context(6, ROUND_FLOOR).create_decimal(it)) for it in reached.tolist()]
            floors = np.where(nearest.binding, np.minimum(floors, rounded), floors)
    limits = (
        it._replace(limit=it.sign * floor + 0.0)
        for it, floor in zip(constraints, floors, strict=True)
    )
    return (
        f"No policy keeps {_listed(constraints)}. "
        f"The nearest that can be met is {_listed(list(limits))}."
    )


def _listed(constraints: Sequence[Constraint]) -> str:
    return " and ".join(map(str, constraints))


_NONE_FOUND = "The search found no deterministic policy that meets"
_UNPROVED = (
    "Rounding in float64 is too large in this model to prove that the policy meets the "
    "constraints. Loosen them a little, or give a lower discount."
)
