"""Policy iteration over trees, with simulated annealing to leave local optima."""

import math
from hashlib import blake2b
from random import Random
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.trees.nodes import Leaf, Tree, leaves_of, walk
from bellmark.exact.trees.estimates import Estimate, Estimator
from bellmark.exact.trees.moves import Moves
from bellmark.exact.trees.points import Points

_ACCURACY = 1e-7  # of an estimate, relative to its size
_TEMPERATURE = 0.3  # A tree with this much more log regret is accepted once in e times.
_PATIENCE = 60  # steps without progress, before a restart
_FINALISTS = 3
_RESTART_TREES = 2
# Shares of the steps. The others move a leaf.
_NUDGES, _SCRAMBLES, _REFITS, _REBUILDS = 0.1, 0.1, 0.15, 0.35
_NOISES = (0.0, 1.0, 2.0)  # The deviations of the logarithms of the points' weights.


class Goal(NamedTuple):
    """The optimum. Everything is signed so that more is better."""

    value: float
    pairs: Integers  # [points]
    estimate: Estimate  # of those pairs
    action_values: Floats  # [pairs]: with the constraints at their prices
    floors: Floats  # [constraints]
    prices: Floats  # [constraints]
    sizes: Floats  # [constraints]: against which a small violation is judged


class Score(NamedTuple):
    """Less is better, and earlier fields come first."""

    illegal: int  # the number of points, if the search is strict
    violation: float  # of the constraints
    regret: float


class _Trial(NamedTuple):
    score: Score
    tree: Tree
    pairs: Integers


class TreeSearch:
    """Finds a good tree of one leaf, then of two, and so on. Each size starts from the last.

    If it is not strict, an illegal action stands for the nearest legal one.
    """

    def __init__(
        self, points: Points, estimator: Estimator, goal: Goal, seed: int, *, is_strict: bool
    ) -> None:
        self._points, self._estimator, self._goal = points, estimator, goal
        self._is_strict = is_strict and points.has_illegal_actions
        self._rng, self._noise = Random(seed), np.random.default_rng(seed)
        self._moves = Moves(points, self._rng, self._is_strict)
        self._weights = np.append(1.0, goal.prices)
        self._optimal, self._optimal_values = goal.estimate, goal.action_values
        self._scales = np.maximum(abs(self._optimal.totals), np.append(0, goal.sizes))
        self._scales[self._scales == 0] = 1.0
        self._totals: dict[bytes, Floats] = {}
        self._latest: tuple[Integers, Estimate] = goal.pairs, self._optimal
        self._guide: tuple[Integers, Floats, Floats] | None = None
        self._best: list[_Trial] = []

    def advance(self, leaves: int, steps: int) -> list[Tree]:
        """Return the best few trees with at most this many leaves. The best comes first."""
        trees = [self._fresh(leaves, noise=0.0)]
        for smaller in self._best[:1]:
            self._aim(smaller, noise=0.0)
            trees.append(self._moves.grow(smaller.tree, everywhere=True))
        current = min(map(self._trial, trees), key=_score)
        record, stale = current.score, 0
        for step in range(steps):
            if not any(self._best[0].score):
                break
            trial = self._trial(self._propose(current, leaves))
            if self._accepts(trial.score, current.score, _TEMPERATURE * (1 - step / steps)):
                current = trial
            record, stale = (trial.score, 0) if trial.score < record else (record, stale + 1)
            if stale > _PATIENCE:
                current = self._restart(leaves) if step < 0.8 * steps else self._best[0]
                record, stale = current.score, 0
        return [trial.tree for trial in self._best if not trial.score.illegal]

    def _restart(self, leaves: int) -> _Trial:
        """Return the best of a few trees that are new, or that keep some of the best one."""
        trials = []
        for _ in range(_RESTART_TREES):
            if self._rng.random() < 0.5:
                tree = self._fresh(leaves, _NOISES[-1])
            else:
                tree = self._best[0].tree
                for _ in range(self._rng.randint(1, leaves)):
                    tree = self._points.pruned(self._moves.shrink(tree))
                self._aim(self._best[0], _NOISES[-1])
                tree = self._moves.scramble(tree, *self._rng.choice(list(walk(tree))))
            trials.append(self._trial(tree))
        return min(trials, key=_score)

    def _fresh(self, leaves: int, noise: float) -> Tree:
        """Grow a tree greedily on the optimal action values."""
        weights = self._blurred(self._optimal.visits, noise)
        self._moves.aim(self._optimal_values, self._goal.pairs, weights)
        tree = self._moves.best_leaf(Leaf(0))
        for _ in range(leaves - 1):
            tree = self._moves.grow(tree, everywhere=not noise)
        return tree

    def _propose(self, current: _Trial, leaves: int) -> Tree:
        moves, tree, draw = self._moves, current.tree, self._rng.random()
        if draw < _NUDGES:
            return moves.nudge(tree, *self._rng.choice(list(walk(tree))))
        self._aim(current, self._rng.choice(_NOISES))
        size = len(leaves_of(tree))
        if draw > 1 - _REBUILDS and leaves > 2:
            return moves.rebuild(tree, leaves)
        if draw < _NUDGES + _SCRAMBLES:
            return moves.scramble(tree, *self._rng.choice(list(walk(tree))))
        if draw < _NUDGES + _SCRAMBLES + _REFITS and size == leaves:
            return moves.refit(tree, *self._rng.choice(list(walk(tree))))
        if leaves == 1:
            return moves.best_leaf(tree)
        for _ in range(self._rng.choice((1, 1, 2)) * (size == leaves)):
            tree = self._points.pruned(moves.shrink(tree))
        for _ in range(leaves - len(leaves_of(tree))):
            tree = moves.grow(tree)
        return tree

    def _aim(self, trial: _Trial, noise: float) -> None:
        """Take the gains from a tree's own action values, or at times from the optimal ones."""
        if self._guide is None or not np.array_equal(self._guide[0], trial.pairs):
            estimate, weights = self._estimate(trial.pairs), self._weights
            # Raise the price of each constraint that is broken, and lower the others.
            floor = 0.01 * self._scales[0] / self._scales[1:]
            is_broken = estimate.totals[1:] < self._goal.floors
            weights[1:] = np.where(is_broken, 1.5 * weights[1:] + floor, 0.8 * weights[1:])
            weights[1:] = np.minimum(weights[1:], 1e6 * (floor + self._goal.prices))
            self._guide = trial.pairs, estimate.visits, estimate.action_values(weights)
        pairs, visits, values = self._guide
        share = self._rng.choice((0.0, 0.1, 0.5)) if noise else 0.01
        visits = (1 - share) * _shares(visits) + share * _shares(self._optimal.visits)
        if noise and self._rng.random() < 0.2:
            pairs, values = self._goal.pairs, self._optimal_values
        self._moves.aim(values, pairs, self._blurred(visits, noise))

    def _blurred(self, visits: Floats, noise: float) -> Floats:
        """Return weights for the points. Those never visited get a little, to break ties well."""
        weights = _shares(visits) + 1e-3 / len(visits)
        if not noise:
            return weights
        # A power below 1 gives a say to the states that another route would visit.
        power = min(2 * self._rng.random(), 1)
        return weights**power * self._noise.lognormal(0, noise, len(visits))

    def _estimate(self, pairs: Integers) -> Estimate:
        if not np.array_equal(self._latest[0], pairs):
            self._latest = pairs, self._estimator(pairs)
        return self._latest[1]

    def _trial(self, tree: Tree) -> _Trial:
        """Score a tree, and keep it if it is among the best."""
        tree = self._points.pruned(tree)
        pairs, is_illegal = self._points.tree_pairs(tree)
        key = blake2b(pairs.data, digest_size=16).digest()
        if key not in self._totals:
            self._totals[key] = self._estimate(pairs).totals
        gaps = (np.append(self._goal.value, self._goal.floors) - self._totals[key]) / self._scales
        regret, *violations = (0.0 if gap <= _ACCURACY else gap for gap in gaps.tolist())
        illegal = int(np.count_nonzero(is_illegal)) if self._is_strict else 0
        score = Score(illegal, sum(violations), math.inf if math.isnan(regret) else regret)
        trial = _Trial(score, tree, pairs)
        if len(self._best) < _FINALISTS or score < self._best[-1].score:
            rivals = sorted(
                [*self._best, trial], key=lambda it: (it.score, len(leaves_of(it.tree)))
            )
            distinct = {it.score: it for it in reversed(rivals)}
            self._best = sorted(distinct.values(), key=_score)[:_FINALISTS]
        return trial

    def _accepts(self, new: Score, old: Score, temperature: float) -> bool:
        slack = math.exp(temperature * self._rng.expovariate(1))
        if new.illegal != old.illegal:
            return new.illegal < old.illegal
        # A broken constraint counts as regret, so that the search can pass through such trees.
        price = 2 * float(self._weights[1:] @ self._scales[1:]) / self._scales[0]
        return bool(
            new.regret + price * new.violation <= slack * (old.regret + price * old.violation)
        )


def _score(trial: _Trial) -> Score:
    return trial.score


def _shares(visits: Floats) -> Floats:
    return visits / (visits.sum() or 1.0)
