"""Running the search size by size, and judging what it finds by exact evaluation."""

import math
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bellmark.core.arrays import Indices
from bellmark.core.constraint import Constraint
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP, stage_models
from bellmark.core.results.solution import Solution
from bellmark.core.rows import NO_PAIR
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.system.progress import Progress
from bellmark.core.trees.cases import without_idle_levels
from bellmark.core.trees.features import Features
from bellmark.core.trees.nodes import Tree
from bellmark.core.trees.rule import Rule
from bellmark.exact.chains.bound_policy import bind_by_time
from bellmark.exact.constrained.problem import ConstrainedProblem
from bellmark.exact.constrained.results import ConstrainedSolution
from bellmark.exact.evaluation.regret import mean_over_start, state_regrets
from bellmark.exact.evaluation.values import evaluate_within
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.exact.trees.estimates import Estimator
from bellmark.exact.trees.points import Points
from bellmark.exact.trees.search import Goal, TreeSearch

_STEPS, _STEPS_PER_LEAF, _FULL_EFFORT_LEAVES, _MIN_STEPS = 60, 24, 8, 6
_FULL_EFFORT_SIZE = 30_000  # The steps shrink in proportion for larger models.
_STEP_SIZE = 2000  # The overhead of one step of a horizon, in transitions.
_EXCEPTIONS_PAY = 0.5  # A rule with exceptions must cut the regret to this fraction.
_MEASURE_ACCURACY = 1e-9
_LEAST_SIZE = 1e-7  # of a measure's largest amount. Below it, rounding would look like a violation.


class _Verdict(NamedTuple):
    tree: Tree
    value: float
    regret: float
    measures: dict[str, float]
    is_feasible: bool


def find_rule(best: Solution, leaves: int, seed: int, effort: float, exceptions: bool) -> Rule:
    """Return the best rule found. The work on each size does not depend on `leaves`."""
    features = Features(best.mdp, best.objective.horizon)
    points, judge = Points(features), _Judge(best, features)
    if not points.count:
        raise BellmarkError("Every state of the model is terminal, so there is nothing to decide.")
    estimator = Estimator(points, best.objective, judge.constraints)
    goal = _goal(best, points, estimator)
    kinds = [True, False] if exceptions and points.has_illegal_actions else [True]
    searches = [TreeSearch(points, estimator, goal, seed, is_strict=kind) for kind in kinds]
    records: list[_Verdict | None] = [None] * len(searches)
    chosen: _Verdict | None = None
    regrets: dict[int, float] = {}
    # The matrices are small, so BLAS's threads would only wait for each other.
    with Progress("Simplifying") as progress, threadpool_limits(1, "blas"):
        for size in range(1, leaves + 1):
            progress.update((size - 1) / leaves, f"{size} of {leaves} leaves")
            steps = _steps(points, size, effort, len(searches))
            for at, search in enumerate(searches):
                if not any(it and it.regret == 0 for it in records[: at + 1]):
                    found = judge.first_feasible(search.advance(size, steps))
                    records[at] = _least_regret(records[at], found)
            strict, lenient = records[0], records[-1]
            pays = lenient and (not strict or lenient.regret < _EXCEPTIONS_PAY * strict.regret)
            if chosen := _least_regret(lenient if pays else strict, chosen):
                regrets[size] = chosen.regret
    if chosen is None:
        raise BellmarkError(judge.failure(leaves))
    return Rule(
        features=features,
        objective=best.objective,
        tree=without_idle_levels(features, chosen.tree),
        value=chosen.value,
        regret_by_leaves=regrets,
        constraints=judge.constraints,
        measures=chosen.measures,
    )


def _least_regret(*verdicts: _Verdict | None) -> _Verdict | None:
    """Return the best, or the first of equals."""
    return min(filter(None, verdicts), key=lambda it: it.regret, default=None)


def _steps(points: Points, leaves: int, effort: float, searches: int) -> int:
    """Return the trees to try. It never depends on the clock, so that results can be repeated."""
    mdp, horizon = points.features.mdp, points.features.horizon
    size = mdp.transition_count + len(mdp.pair_action) / 10
    size = (size + _STEP_SIZE) * horizon / 10 if horizon else size
    size += 10 * points.count
    steps = _STEPS + _STEPS_PER_LEAF * min(leaves, _FULL_EFFORT_LEAVES)
    return math.ceil(effort * max(steps * min(1, _FULL_EFFORT_SIZE / size), _MIN_STEPS / searches))


def _goal(best: Solution, points: Points, estimator: Estimator) -> Goal:
    pairs = np.empty(points.count, np.int64)
    for period in points.periods:
        step = best.at(period.times[-1]) if isinstance(best, HorizonSolution) else best
        own = step.pairs[period.states]
        first = points.pair_range[period.points, 0]
        pairs[period.points] = np.where(own == NO_PAIR, first, own + np.int64(period.pairs.start))
    value = best.mdp.sign * mean_over_start(best.mdp, best.values)
    estimate, floors, prices = estimator(pairs), np.empty(0), np.empty(0)
    sizes = np.empty(0)
    if isinstance(best, ConstrainedSolution):
        floors = np.array([it.sign * it.limit for it in best.constraints])
        sizes = np.array([_size(best.mdp, it) for it in best.constraints])
        prices = np.abs([best.prices[it.measure] for it in best.constraints])
        prices[~np.isfinite(prices)] = 0.0
    elif best.objective.horizon is None:  # The estimate is finite, and errs as the trees' do.
        value = float(estimate.totals[0])
    action_values = estimate.action_values(np.append(1.0, prices))
    return Goal(value, pairs, estimate, action_values, floors, prices, sizes)


def _size(mdp: MDP, constraint: Constraint) -> float:
    """Return the size of a limit. One of 0 must notice the measure's smallest amount."""
    if constraint.limit:
        return abs(constraint.limit)
    models = stage_models(mdp)
    amounts = abs(np.concatenate([it.measures[constraint.measure].amount for it in models]))
    smallest = amounts.min(initial=1.0, where=amounts > 0)
    return float(max(smallest, _LEAST_SIZE * amounts.max()))


class _Judge:
    """Evaluates trees with proved bounds."""

    def __init__(self, best: Solution, features: Features) -> None:
        self._best, self._features = best, features
        self.constraints: tuple[Constraint, ...] = ()
        self._verdicts: dict[Tree, _Verdict | None] = {}
        if isinstance(best, ConstrainedSolution):
            self.constraints = best.constraints
            self._problem = ConstrainedProblem(best.mdp, best.objective, best.constraints)

    def first_feasible(self, trees: list[Tree]) -> _Verdict | None:
        for tree in trees:
            if tree not in self._verdicts:
                try:
                    self._verdicts[tree] = self._verdict(tree)
                except BellmarkError:  # Its total is undefined.
                    self._verdicts[tree] = None
            if (verdict := self._verdicts[tree]) and verdict.is_feasible:
                return verdict
        return None

    def failure(self, leaves: int) -> str:
        lead = f"No rule with at most {leaves} {'leaf' if leaves == 1 else 'leaves'} was found"
        if not self._verdicts:
            return (
                f"{lead} whose actions are legal in every state. Allow more leaves, or exceptions."
            )
        if not (verdicts := list(filter(None, self._verdicts.values()))):
            return f"{lead} whose total is defined. Allow more leaves, or give a discount."
        nearest = min(verdicts, key=lambda it: sum(self._shortfalls(it.measures)))
        reached = " and ".join(f"{name} {total:.6g}" for name, total in nearest.measures.items())
        return (
            f"{lead} that keeps {' and '.join(map(str, self.constraints))}. The nearest has "
            f"{reached}. Allow more leaves or more effort, or loosen the limits."
        )

    def _shortfalls(self, measures: dict[str, float]) -> list[float]:
        return [
            max(it.sign * (it.limit - measures[it.measure]), 0) / (abs(it.limit) or 1)
            for it in self.constraints
        ]

    def _verdict(self, tree: Tree) -> _Verdict:
        best, mdp = self._best, self._best.mdp
        times = range(best.objective.horizon or 1)
        pairs = np.concatenate([self._pairs(tree, time) for time in times])
        policy = bind_by_time(mdp, best.objective, SparsePolicy.from_pairs(pairs))
        valuation, error_bound = evaluate_within(policy, best.objective, best.tolerance)
        value = mean_over_start(mdp, valuation.values)
        if not self.constraints:
            regret = mean_over_start(mdp, state_regrets(best, valuation.values, error_bound))
            return _Verdict(tree, value, math.inf if math.isnan(regret) else regret, {}, True)
        # A constrained solution is the best only from the start, not state by state.
        gap = mdp.sign * (mean_over_start(mdp, best.values) - value)
        ended = np.full(len(self._problem.mdp.states) - len(mdp.states), NO_PAIR)
        choices = SparsePolicy.from_pairs(np.append(pairs, ended))
        measures, is_feasible = {}, True
        for it in self.constraints:
            accuracy = _MEASURE_ACCURACY * _size(mdp, it)
            total, error = self._problem.proved_measure(choices, it, accuracy)
            measures[it.measure] = total
            rounding = min(error, _MEASURE_ACCURACY * (abs(it.limit) or 1)) + accuracy / 1000
            is_feasible &= it.sign * (total - it.limit) >= -rounding
        return _Verdict(tree, value, 0.0 if gap <= best.tolerance else gap, measures, is_feasible)

    def _pairs(self, tree: Tree, time: int) -> Indices:
        """Like `tree_pairs`, with any pair for a state that cannot be reached at this time."""
        model, pairs = self._best.mdp.at(time), self._features.tree_pairs(tree, time)
        return np.where((pairs == NO_PAIR) & ~model.is_terminal, model.first_pair[:-1], pairs)
