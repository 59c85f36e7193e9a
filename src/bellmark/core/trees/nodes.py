"""An immutable decision tree. Parts and actions are given by their positions in a model."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Level(NamedTuple):
    """Sets one part of the action to the distance from one part of the state to a level."""

    slot: int  # the part of the action
    part: int  # the part of the state
    sign: int  # 1 for "up to", and -1 for "down to"
    level: float


class Leaf(NamedTuple):
    action: int  # It gives the parts that no level sets.
    levels: tuple[Level, ...] = ()


class Test(NamedTuple):
    """Passes if a number is at most `bound`, or if the code of a text is in `bound`."""

    part: int
    bound: float | frozenset[int]

    def passes(self, values: Any) -> Any:
        if isinstance(self.bound, frozenset):
            return np.isin(values, [*self.bound])
        return values <= self.bound


class Split(NamedTuple):
    test: Test
    yes: "Tree"
    no: "Tree"


Tree: TypeAlias = Leaf | Split
Path: TypeAlias = tuple[tuple[Test, bool], ...]  # The tests above a node, with their answers.


def walk(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Tree]]:
    """Yield every node with its path, parents first."""
    yield path, tree
    if isinstance(tree, Split):
        yield from walk(tree.yes, (*path, (tree.test, True)))
        yield from walk(tree.no, (*path, (tree.test, False)))


def leaves_of(tree: Tree) -> list[Leaf]:
    return [tree] if isinstance(tree, Leaf) else leaves_of(tree.yes) + leaves_of(tree.no)


def with_node(tree: Tree, path: Path, node: Tree) -> Tree:
    """Return the tree with another node at the end of a path."""
    if not path:
        return node
    assert isinstance(tree, Split)
    if path[0][1]:
        return Split(tree.test, with_node(tree.yes, path[1:], node), tree.no)
    return Split(tree.test, tree.yes, with_node(tree.no, path[1:], node))
