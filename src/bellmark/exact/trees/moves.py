"""Changes to a tree, chosen by their first-order effect on the value."""

from random import Random

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.trees.nodes import Leaf, Path, Split, Test, Tree, leaves_of, walk, with_node
from bellmark.exact.trees.boxes import best_tree
from bellmark.exact.trees.leaves import Leaves, small_step
from bellmark.exact.trees.points import Points
from bellmark.exact.trees.splits import best_split

_FEW_ACTIONS = 8  # With no more than these, every action is tried at every node.
_DRAWS = 4
_NODES_TRIED = 4
_BOX_LEAVES, _BOX_CUTS = 8, 8


class Moves:
    """Proposes trees. The gain of a pair is its advantage times the weight of its point.

    With a policy's own advantages and another's visits, the gains add up to exactly the difference
    between the two values. Here the visits are guessed, so each proposal has to be evaluated.
    """

    def __init__(self, points: Points, rng: Random, is_strict: bool) -> None:
        self._points, self._rng, self._is_strict = points, rng, is_strict
        self._leaves = Leaves(points.features, rng)
        actions = len(points.features.mdp.actions)
        self._constants = list(map(Leaf, range(actions if actions <= _FEW_ACTIONS else 0)))

    def aim(self, action_values: Floats, pairs: Integers, weights: Floats) -> None:
        """Set the gains, from the action values of the policy that takes `pairs`."""
        self._action_values, self._own, self._weights = action_values, action_values[pairs], weights
        if self._is_strict:
            self._penalty = 2 * float(np.ptp(action_values) * weights.sum()) or 1.0

    def best_leaf(self, tree: Tree, path: Path = ()) -> Tree:
        """Put the best leaf at a path."""
        among = self._points.under(path)
        options = self._options(tree, among)
        totals = self._gains(options, among).sum(axis=1)
        return with_node(tree, path, options[int(totals.argmax())])

    def refit(self, tree: Tree, path: Path, node: Tree) -> Tree:
        """Choose a node's test again, and with it any children that are leaves."""
        if isinstance(node, Leaf):
            return self.best_leaf(tree, path)
        kept = [child for child in (node.yes, node.no) if isinstance(child, Split)]
        found = self._split(tree, self._points.under(path), kept)
        return tree if found is None else with_node(tree, path, found[1])

    def grow(self, tree: Tree, everywhere: bool = False) -> Tree:
        """Add the leaf that gains most, by dividing a leaf or by cutting into a subtree."""
        nodes, grown, most = list(walk(tree)), tree, -np.inf
        if not everywhere:
            nodes = self._rng.sample(nodes, min(len(nodes), self._rng.randint(1, _NODES_TRIED)))
        for path, node in nodes:
            among = self._points.under(path)
            found = self._split(tree, among, [node] if isinstance(node, Split) else [])
            if found and (gain := found[0] - self._gains([node], among).sum()) > most:
                grown, most = with_node(tree, path, found[1]), gain
        return grown

    def rebuild(self, tree: Tree, leaves: int) -> Tree:
        """Replace the tree, or a subtree, with the best one over two of its numeric parts."""
        points, rng, size = self._points, self._rng, len(leaves_of(tree))
        nodes = [it for it in walk(tree) if len(leaves_of(it[1])) <= _BOX_LEAVES]
        path, node = rng.choices(nodes, [len(leaves_of(it[1])) ** 2 for it in nodes])[0]
        among, used = points.under(path), [it.test for _, it in walk(node) if isinstance(it, Split)]
        parts = np.flatnonzero(~points.is_text).tolist()
        parts.sort(key=lambda part: rng.random() - 0.5 * any(it.part == part for it in used))
        tests: list[list[Test]] = [[], []]
        for axis, part in zip(tests, parts, strict=False):
            bounds = (
                points.values[part][:-1].tolist()
                if len(points.values[part]) <= _BOX_CUTS + 1
                else []
            )
            if not bounds:
                bounds = [it.bound for it in used if it.part == part]
                bounds += points.rows[part, self._draw(among, _BOX_CUTS - len(bounds))].tolist()
            axis += [Test(part, bound) for bound in sorted(set(bounds))]
        options, most = self._options(tree, among), leaves - size + len(leaves_of(node))
        gains = self._gains(options, among)
        found = best_tree(points.rows[:, among], tests, options, gains, min(most, _BOX_LEAVES))
        return with_node(tree, path, found)

    def shrink(self, tree: Tree) -> Tree:
        """Remove a random leaf, and give its points to its sibling."""
        nodes = [
            (path, other)
            for path, node in walk(tree)
            if isinstance(node, Split)
            for child, other in ((node.yes, node.no), (node.no, node.yes))
            if isinstance(child, Leaf)
        ]
        return with_node(tree, *self._rng.choice(nodes)) if nodes else tree

    def nudge(self, tree: Tree, path: Path, node: Tree) -> Tree:
        """Change a threshold, a set or a leaf a little, whatever the gains say."""
        if isinstance(node, Leaf):
            return with_node(tree, path, self._leaves.near(node))
        part, bound = node.test
        values = self._points.values[part]
        if isinstance(bound, frozenset):
            bound = bound ^ {int(self._rng.choice(values))}
        else:
            cut = values.searchsorted(bound) + small_step(self._rng, len(values))
            bound = float(values.take(cut, mode="clip"))
        return with_node(tree, path, node._replace(test=Test(part, bound)))

    def scramble(self, tree: Tree, path: Path, node: Tree) -> Tree:
        """Give a node a random test, and then the best leaves below it."""
        points, among = self._points, self._points.under(path)
        if isinstance(node, Leaf):
            return with_node(tree, path, self._rng.choice(self._options(tree, among)))
        part = self._rng.randrange(len(points.rows))
        value = float(points.rows[part, self._rng.choice(among)])
        node = node._replace(
            test=Test(part, frozenset({int(value)}) if points.is_text[part] else value)
        )
        tree = with_node(tree, path, node)
        for below, leaf in walk(node, path):
            if isinstance(leaf, Leaf):
                tree = self.best_leaf(tree, below)
        return tree

    def _split(self, tree: Tree, among: Integers, kept: list[Split]) -> tuple[float, Split] | None:
        """Return the best split whose children are the kept subtrees, and otherwise leaves."""
        if len(among) < 2:
            return None
        options: list[Tree] = [*kept, *([] if len(kept) == 2 else self._options(tree, among))]
        allowed = ~np.eye(len(options), dtype=bool)
        if len(kept) == 1:
            allowed[1:, 1:] = False
        found = best_split(self._points, among, self._gains(options, among), allowed)
        if found is None:
            return None
        total, test, yes, no = found
        return total, Split(test, options[yes], options[no])

    def _options(self, tree: Tree, among: Integers) -> list[Leaf]:
        """Return the leaves to try: some that are in use, and the best at some weighty points."""
        options = [*self._constants]
        if not options or self._leaves.has_levels:
            used = leaves_of(tree)
            options += self._rng.sample(used, min(len(used), _FEW_ACTIONS))
            options.append(self._leaves.near(self._rng.choice(used)))
            for point in [*self._draw(among, _DRAWS), *among[:1], *among[-1:]]:
                first, stop = self._points.pair_range[point]
                action = self._points.pair_action[first + self._action_values[first:stop].argmax()]
                options += self._leaves.taking(int(action), self._points.rows[:, point])
        # Plain actions come first, to win ties.
        return sorted(dict.fromkeys(options), key=lambda leaf: len(leaf.levels))

    def _draw(self, among: Integers, count: int) -> Integers:
        """Draw points by their weights."""
        shares = self._weights[among].cumsum()
        draws = [self._rng.random() * shares[-1] for _ in range(count if len(among) else 0)]
        return among[shares.searchsorted(draws)]

    def _gains(self, options: "list[Tree] | list[Leaf]", among: Integers) -> Floats:
        found = list(map(self._points.tree_pairs, options))
        pairs = np.array([pairs[among] for pairs, _ in found])
        gains: Floats = (self._action_values[pairs] - self._own[among]) * self._weights[among]
        if self._is_strict:
            gains -= self._penalty * np.array([is_illegal[among] for _, is_illegal in found])
        return gains
