"""A grid of nodes, and the states of a model that was built on one."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, Labels
from bellmark.core.records import parts_of

# A number this near to a node, as a fraction of the cell, differs from it only by rounding.
ON_NODE = 1e-9


class Axis(NamedTuple):
    """One real part of the state."""

    part: int  # its position in the state
    nodes: Floats
    stride: int  # how far apart the states of neighbouring nodes are numbered


class End(NamedTuple):
    axis: int  # a position in `Grid.axes`
    is_upper: bool

    @property
    def node(self) -> int:
        return -1 if self.is_upper else 0


class Point(NamedTuple):
    """A state, taken apart."""

    numbers: tuple[float, ...]  # the real parts
    labels: tuple[Label, ...]  # the others


@dataclass(frozen=True, eq=False)
class Grid:
    parts: tuple[Floats | None, ...]  # The increasing nodes of each part, or None for a label.
    is_scalar: bool  # The state is one number, not a tuple.

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        real = [(part, nodes) for part, nodes in enumerate(self.parts) if nodes is not None]
        sizes = [len(nodes) for _, nodes in real]
        return tuple(Axis(*it, math.prod(sizes[at + 1 :])) for at, it in enumerate(real))

    @cached_property
    def size(self) -> int:
        return math.prod(len(axis.nodes) for axis in self.axes)

    @property
    def ends(self) -> list[End]:
        return [End(axis, is_upper) for axis in range(len(self.axes)) for is_upper in (False, True)]

    def point(self, state: Label) -> Point | None:
        """Take a state apart. Return None if it has the wrong shape."""
        parts = (state,) if self.is_scalar else parts_of(state)
        if parts is None or len(parts) != len(self.parts):
            return None
        numbers, labels = [], []
        for part, nodes in zip(parts, self.parts, strict=True):
            if nodes is None:
                labels.append(part)
            elif isinstance(part, float | Real):
                numbers.append(float(part))
            else:
                return None
        return Point(tuple(numbers), tuple(labels))

    def states(self, labels: Sequence[Label], nodes: Sequence[Any] = ()) -> Iterator[Label]:
        """List the states with these labels, as plain tuples: at every node, or at `nodes`."""
        label, real = iter(labels), iter(nodes or [axis.nodes.tolist() for axis in self.axes])
        columns = [[next(label)] if it is None else next(real) for it in self.parts]
        return iter(columns[0]) if self.is_scalar else product(*columns)

    @property
    def shape_rule(self) -> str:
        if self.is_scalar:
            return "With this grid, a state is one number."
        kinds = ", ".join("label" if nodes is None else "number" for nodes in self.parts)
        if len(self.parts) == 1:
            return "With this grid, a state is a tuple of one number. For a number, give one array."
        return f"With this grid, a state is a tuple ({kinds})."


class GridStates(Labels):
    """A block of states, one at each node, for each combination of labels.

    Terminal states that are at no node may come between the blocks.
    """

    def __init__(self, grid: Grid, labels: Labels) -> None:
        super().__init__("state", labels.items, labels.given_names, labels.tuple_type)
        self.grid = grid
        self.blocks: dict[tuple[Label, ...], int] = {}  # the first state of each
        self._others: dict[Label, int] = {}
        origin, index = tuple(float(axis.nodes[0]) for axis in grid.axes), 0
        while index < len(self):
            point = grid.point(self.items[index])
            if point is not None and point.numbers == origin:
                self.blocks[point.labels] = index
                index += grid.size
            else:
                self._others[self.items[index]] = index
                index += 1

    def named(self, names: Sequence[str]) -> "GridStates":
        return GridStates(self.grid, super().named(names))

    @cached_property
    def numbers(self) -> Integers:
        """The states that are at nodes, with one dimension for the blocks and one for each axis."""
        firsts = np.array([*self.blocks.values()], np.int64)
        numbers: Integers = np.add.outer(firsts, np.arange(self.grid.size))
        return numbers.reshape(-1, *(len(axis.nodes) for axis in self.grid.axes))

    def at_end(self, end: End, inward: int = 0) -> Integers:
        """Return the states at an end of the grid, or so many nodes inside it."""
        return self.numbers.take(-1 - inward if end.is_upper else inward, end.axis + 1).ravel()

    def part_name(self, axis: Axis) -> str:
        if self.names:
            return self.names[axis.part]
        return "the state" if self.grid.is_scalar else f"state[{axis.part}]"

    def find(self, label: Label) -> int | None:
        if isinstance(label, str):
            return super().find(label)
        with suppress(BellmarkError):
            shares = self.shares(label)
            return shares[0][0] if len(shares) == 1 else None
        return None

    def index(self, label: Label) -> int:  # type: ignore[override]
        (index, _), *others = self.shares(label)
        if others:
            raise BellmarkError(
                f"The state {label!r} is between nodes of the grid, and this needs a node, such "
                f"as {self[index]!r}."
            )
        return index

    def shares(self, label: Label, shift: Sequence[int] = ()) -> list[tuple[int, float]]:
        """Return the nodes around a state, with their weights in a linear interpolation.

        With `shift`, extrapolate from the cell that is so many cells away along each axis.
        """
        state = self.as_state(label)
        with suppress(TypeError, KeyError):
            return [(self._others[state], 1.0)]
        point = self.grid.point(state)
        if point is None:
            if isinstance(label, str) and (found := super().find(label)) is not None:
                return [(found, 1.0)]
            raise BellmarkError(f"{label!r} is not a state. {self.grid.shape_rule}")
        shares = [(self._block(point, label), 1.0)]
        for at, (axis, number) in enumerate(zip(self.grid.axes, point.numbers, strict=True)):
            cell, fraction = _cell(axis.nodes, number, shift[at] if shift else 0)
            if not shift and not -ON_NODE <= fraction <= 1 + ON_NODE:
                raise BellmarkError(
                    f"The state {label!r} is outside the grid, on which {self.part_name(axis)} "
                    f"runs from {axis.nodes[0]:g} to {axis.nodes[-1]:g}. Give a state within it, "
                    "or build the model on a wider grid."
                )
            sides = [(cell, 1 - fraction), (cell + 1, fraction)]
            sides = [side for side in sides if abs(side[1]) > ON_NODE]
            shares = [
                (index + node * axis.stride, weight * (part if len(sides) > 1 else 1.0))
                for index, weight in shares
                for node, part in sides
            ]
        return shares

    def nearest_within(self, state: Label) -> Label:
        """Return a state with each real part that is beyond the grid moved to the grid's end."""
        if (point := self.grid.point(state)) is None:
            return state
        within = [
            [min(max(number, axis.nodes[0]), axis.nodes[-1])]
            for axis, number in zip(self.grid.axes, point.numbers, strict=True)
        ]
        return next(self.grid.states(point.labels, within))

    def as_state(self, label: Label) -> Label:
        """Return the state that an array, a list, a mapping or the command's text stands for."""
        if isinstance(label, str):
            return label if label in self._others else self._parsed(label)
        if isinstance(label, np.ndarray):
            label = label.item() if self.grid.is_scalar and label.size == 1 else label.tolist()
        if isinstance(label, Mapping) and label.keys() == set(self.names):
            return tuple(label[name] for name in self.names)
        return tuple(label) if isinstance(label, list) else label

    def _parsed(self, text: str) -> Label:
        """Read `3.3,employed` or `wealth=3.3,job=employed`. Other text is returned as it is."""
        texts = self._part_texts(text) or [it.strip(" '\"") for it in text.strip(" ()").split(",")]
        try:
            parts = list(zip(texts, self.grid.parts, strict=True))
            numbers = [[float(part)] for part, nodes in parts if nodes is not None]
        except ValueError:
            return text
        labels = tuple(part for part, nodes in parts if nodes is None)
        known = Labels("label", [*self.blocks], names=labels)  # With names, "3" finds the part 3.
        found = known.find(labels)
        return next(self.grid.states(labels if found is None else known[found], numbers))

    def _block(self, point: Point, state: Label) -> int:
        try:
            return self.blocks[point.labels]
        except (KeyError, TypeError):
            known = Labels("label", [it[0] if len(it) == 1 else it for it in self.blocks])
            raise BellmarkError(
                f"There is no state {state!r}. Beside the real parts, the model has {known!r}."
            ) from None


def _cell(nodes: Floats, number: float, shift: int) -> tuple[int, float]:
    """Return the lower node of a number's cell, and how far across the cell the number is."""
    cell = min(max(bisect_right(nodes.data, number) - 1 + shift, 0), len(nodes) - 2)
    low, high = nodes.data[cell], nodes.data[cell + 1]
    return cell, (number - low) / (high - low)
