"""Detecting whether a model's states form a grid, and the direction of each action."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.label_parts import split_labels
from bellmark.core.mdp import MDP
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.models.builders.maps.occupancy_grid import BLOCKED, MOVES, Cells
from bellmark.plotting.mdp.parts import Part

_RIGHT = {"right", "east", "e", "r", ">", "→"}
_DOWN = {"down", "south", "s", "d", "v", "↓"}
_SPARSEST = 50  # cells of the bounding box for each state


@dataclass(frozen=True, eq=False)
class GridLayout:
    """A model's states as cells. Rows run down the page."""

    state_count: int
    numbers: Integers  # [row, column]: the state there, or BLOCKED
    directions: Integers  # [actions, 2]: columns to the right and rows down, or zeros for no move
    placement: Floats  # affine, from (column, row, 1) to the coordinates on the axes
    axis_names: tuple[str, str] | None  # None where cells are labelled by a single number
    unknown: Bools | None = None  # [row, column]
    is_map: bool = False

    def points(self, cells: ArrayLike) -> Floats:
        """Return [n, 2] coordinates on the axes for [n, 2] (column, row)."""
        points: Floats = np.asarray(cells) @ self.placement[:2, :2].T + self.placement[:2, 2]
        return points

    @cached_property
    def states(self) -> Integers:
        """The states that are cells."""
        states: Integers = self.numbers[self.numbers != BLOCKED]
        return states

    @cached_property
    def cells(self) -> Integers:
        """[states, 2]: each state's column and row, or BLOCKED if it is not a cell."""
        cells = np.full((self.state_count, 2), BLOCKED)
        cells[self.states] = np.argwhere(self.numbers != BLOCKED)[:, ::-1]
        return cells

    @cached_property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns to show. An occupancy map is cropped to its explored part."""
        height, width = self.numbers.shape
        if self.unknown is None:
            return slice(0, height), slice(0, width)
        (left, top), (right, bottom) = self.cells.min(axis=0), self.cells.max(axis=0) + 1
        margin = 2 + max(right - left, bottom - top) // 20
        return (
            slice(max(top - margin, 0), min(bottom + margin, height)),
            slice(max(left - margin, 0), min(right + margin, width)),
        )

    @property
    def extent(self) -> tuple[int, int]:
        """The window's height and width."""
        rows, columns = self.window
        return rows.stop - rows.start, columns.stop - columns.start


def find_grid(mdp: MDP) -> GridLayout | None:
    """Return a map's own grid, or one inferred from the labels and the transitions."""
    if isinstance(mdp.states, Cells):
        occupancy = mdp.states.grid
        directions = np.array([MOVES[action] for action in mdp.actions]).reshape(-1, 2)
        names = ("x (m)", "y (m)") if occupancy.pose else ("x", "y")
        numbers = mdp.states.numbers.astype(np.int64)
        return GridLayout(
            len(mdp.states),
            numbers,
            directions,
            occupancy.placement,
            names,
            occupancy.unknown,
            True,
        )
    if not 4 <= len(mdp.actions) <= 16:
        return None
    if isinstance(mdp, PostDecisionMDP) and mdp.flat_transition_count > 100 * len(mdp.states):
        return None  # These are not moves to neighbouring cells, and the flat form may be large.
    parts = [*map(Part.of, split_labels(mdp.states, ~mdp.is_terminal))]
    if len(parts) > 2 or any(part.categories or np.nanmax(part.positions % 1) for part in parts):
        return None
    return _infer_grid(mdp, parts)


def _infer_grid(mdp: MDP, parts: list[Part]) -> GridLayout | None:
    rows = mdp.rows
    counts = np.diff(rows.first_outcome)
    source = np.repeat(np.repeat(np.arange(rows.state_count), np.diff(rows.first_pair)), counts)
    coordinates = np.column_stack([part.positions for part in parts])
    if len(parts) == 1:
        coordinates = _cell_coordinates(coordinates[:, 0], source, rows.next_state.astype(np.int64))
    directions = _directions(mdp, coordinates[rows.next_state] - coordinates[source])
    if directions is None:
        return None

    rotation = _orientation(mdp, directions)
    placed = np.flatnonzero(~np.isnan(coordinates).any(axis=1))
    cells = coordinates[placed] @ rotation.T
    corner = cells.min(axis=0)
    width, height = cells.max(axis=0) - corner + 1
    if width * height > _SPARSEST * len(placed):
        return None
    # Many models keep their walls as states that nothing enters.
    entered = np.zeros(rows.state_count, bool) if mdp.start is None else mdp.start > 0
    entered[rows.next_state[rows.next_state != source]] = True
    numbers = np.full((int(height), int(width)), BLOCKED)
    columns, lines = (cells - corner).astype(int).T
    numbers[lines, columns] = np.where(entered[placed], placed, BLOCKED)

    across, down = np.abs(rotation).argmax(axis=1)
    signs = rotation.sum(axis=1)
    placement = np.diag([*signs, 1.0])
    placement[:2, 2] = signs * corner
    names: tuple[str, str] | None = (
        (parts[across].name, parts[down].name) if len(parts) == 2 else None
    )
    if parts[0].name == "state_0":
        names = ("x", "y") if across == 0 else ("column", "row")
    return GridLayout(rows.state_count, numbers, directions @ rotation.T, placement, names)


def _cell_coordinates(numbers: Floats, source: Integers, target: Integers) -> Floats:
    """Return (column, row) for cells numbered row by row. The usual long jump is the width."""
    jumps = np.abs(numbers[target] - numbers[source])
    lengths, counts = np.unique(jumps[jumps > 1], return_counts=True)
    width = lengths[counts.argmax()] if len(lengths) else 1
    row, column = np.divmod(numbers - np.nanmin(numbers), width)
    return np.column_stack([column, row])


def _directions(mdp: MDP, steps: Floats) -> Integers | None:
    """Return each action's usual direction, or None unless the actions go all four ways."""
    distance = np.abs(steps).max(axis=1)
    probability = mdp.rows.probability
    near = distance == 1
    if probability[near].sum() < 3 * probability[distance > 1].sum():
        return None
    action = np.repeat(mdp.pair_action, np.diff(mdp.rows.first_outcome))[near]
    drift = np.column_stack(
        [np.bincount(action, probability[near] * step, len(mdp.actions)) for step in steps[near].T]
    )
    strongest = np.abs(drift).max(axis=1, keepdims=True)
    is_move = strongest > 0.1 * strongest.max()
    directions: Integers = np.sign(drift).astype(int) * (np.abs(drift) > strongest / 2) * is_move
    goes_all_ways = {(1, 0), (-1, 0), (0, 1), (0, -1)} <= set(map(tuple, directions.tolist()))
    return directions if goes_all_ways else None


def _orientation(mdp: MDP, directions: Integers) -> Integers:
    """Return the matrix that rotates label parts so that "right" points right and "down" down."""
    named = {
        str(action).casefold(): direction
        for action, direction in zip(mdp.actions, directions, strict=True)
    }
    rotation = np.array([named[name] for side in (_RIGHT, _DOWN) for name in side & named.keys()])
    is_rotation = rotation.shape == (2, 2) and (rotation @ rotation.T == np.eye(2)).all()
    return rotation if is_rotation else np.eye(2, dtype=int)
