"""The decision points of a search: the states that act, in each period of a horizon."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.system.memory import available_memory
from bellmark.core.trees.features import Features
from bellmark.core.trees.nodes import Leaf, Path, Split, Test, Tree

_MAX_PERIODS, _MAX_POINTS, _MAX_PAIRS = 64, 500_000, 10_000_000
_CACHE_BYTES = 400_000_000
_BYTES_PER_PAIR = 100


class Period(NamedTuple):
    """Steps that no tree tells apart. Without a horizon there is one."""

    times: range
    states: Integers
    points: slice
    pairs: slice  # The pairs of all periods are numbered in turn.


class Points:
    """Where trees decide, and what they decide there."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self.periods = _periods(features)
        self.rows = np.hstack([features.rows(it.states, it.times[-1]) for it in self.periods])
        self.count = self.rows.shape[1]
        self.all = np.arange(self.count)
        # Each part's distinct values, and each point's position among them.
        found = [np.unique(row, return_inverse=True) for row in self.rows]
        self.values, self.codes = [it[0] for it in found], np.array([it[1] for it in found])
        self.is_text = np.array([part.categories is not None for part in features.parts])
        first, actions = [], []
        for period in self.periods:
            model = features.mdp.at(period.times[0])
            ends = [model.first_pair[period.states + side] for side in (0, 1)]
            first.append(np.column_stack(ends).astype(np.int64) + period.pairs.start)
            actions.append(model.pair_action)
        self.pair_range, self.pair_action = np.vstack(first), np.concatenate(actions)
        self.has_illegal_actions = bool(
            (np.diff(self.pair_range) < len(features.mdp.actions)).any()
        )
        cached = lru_cache(min(_CACHE_BYTES // (10 * self.count + 1), 10_000))
        self.leaf_pairs, self.passes = cached(self._leaf_pairs), cached(self._passes)

    def _leaf_pairs(self, leaf: Leaf) -> tuple[Integers, Bools]:
        """Return each point's pair under a leaf, and whether the leaf's own action is illegal."""
        pairs, is_illegal = np.empty(self.count, np.int64), np.empty(self.count, bool)
        stage = None
        for times, states, points, numbers in self.periods:
            if stage is None or self.features.mdp.stages is not None:
                stage = self.features.pairs(leaf, states, times[0])
            pairs[points], is_illegal[points] = stage[0] + numbers.start, stage[1]
        return pairs, is_illegal

    def _passes(self, test: Test) -> Bools:
        passes: Bools = test.passes(self.rows[test.part])
        return passes

    def tree_pairs(self, tree: Tree) -> tuple[Integers, Bools]:
        """Return `leaf_pairs` for a whole tree."""
        if isinstance(tree, Leaf):
            return self.leaf_pairs(tree)
        passes, yes, no = (
            self.passes(tree.test),
            self.tree_pairs(tree.yes),
            self.tree_pairs(tree.no),
        )
        return np.where(passes, yes[0], no[0]), np.where(passes, yes[1], no[1])

    def under(self, path: Path) -> Integers:
        """Return the points that follow a path."""
        points = self.all
        for test, answer in path:
            points = points[self.passes(test)[points] == answer]
        return points

    def pruned(self, tree: Tree, points: Integers | None = None) -> Tree:
        """Return the tree without the tests that make no difference at these points."""
        if isinstance(tree, Leaf):
            return tree
        points = self.all if points is None else points
        passes = self.passes(tree.test)[points]
        inside, outside = points[passes], points[~passes]
        if not (len(inside) and len(outside)):
            return self.pruned(tree.yes if len(inside) else tree.no, points)
        yes, no = self.pruned(tree.yes, inside), self.pruned(tree.no, outside)
        return yes if yes == no else Split(tree.test, yes, no)


def _periods(features: Features) -> list[Period]:
    """Cut a long horizon into periods, which are shortest near its end."""
    mdp, horizon = features.mdp, features.horizon or 1
    most = min(_MAX_PERIODS, _MAX_POINTS // len(mdp.states), _MAX_PAIRS // len(mdp.pair_action))
    edges = np.arange(horizon + 1)
    if horizon > (most := max(most, 4)):
        left = [np.geomspace(1, horizon, most // 2 + 1), np.linspace(0, horizon, most // 2 + 1)]
        edges = np.unique(horizon - np.concatenate(left).round().astype(np.int64))
    if mdp.stages is not None:
        edges = np.union1d(edges, 1 + np.flatnonzero(np.diff(mdp.stages.schedule[:horizon])))
    periods: list[Period] = []
    points = pairs = slice(0, 0)
    memory = available_memory()
    for first, stop in pairwise(edges.tolist()):
        states = features.acting(stop - 1)  # They include those of earlier times in this stage.
        points = slice(points.stop, points.stop + len(states))
        pairs = slice(pairs.stop, pairs.stop + len(mdp.at(first).pair_action))
        if periods and pairs.stop * _BYTES_PER_PAIR > memory:
            raise BellmarkError(
                "The model changes too often for a rule to be sought in the memory that is free. "
                "Give a shorter horizon, or make the season a part of the state."
            )
        periods.append(Period(range(first, stop), states, points, pairs))
    return periods
