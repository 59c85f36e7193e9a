"""Occupancy grids, and conversion between their cells and the user's coordinates."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bellmark.core.arrays import Bools, Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, Labels

Point = tuple[float, float]

BLOCKED = -1
# Columns to the right and rows down, as the map is drawn.
STRAIGHT_MOVES = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}
MOVES = STRAIGHT_MOVES | {
    "up-right": (1, -1),
    "down-right": (1, 1),
    "down-left": (-1, 1),
    "up-left": (-1, -1),
}


class Pose(NamedTuple):
    """The origin (bottom left corner), rotation and resolution of a ROS map."""

    x: float
    y: float
    yaw: float
    resolution: float


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """A map as it was read. The arrays are [row, column], from the top left."""

    name: str
    free: Bools
    unknown: Bools | None = None
    pose: Pose | None = None  # With one, coordinates are metres. Without, they are (column, row).
    moves: int = 4  # What is usual for this kind of map.
    goals: tuple[Point, ...] = ()
    starts: tuple[Point, ...] = ()
    water: Bools | None = None  # No move leads from water to land, or from land to water.

    @property
    def cell_size(self) -> float:
        return self.pose.resolution if self.pose else 1.0

    @property
    def terrains(self) -> list[Bools]:
        """The free cells, split into the kinds between which there is no move."""
        if self.water is None:
            return [self.free]
        return [self.free & ~self.water, self.free & self.water]

    @cached_property
    def placement(self) -> Floats:
        """The affine matrix that takes (column, row, 1) to the coordinates of a cell's centre."""
        if self.pose is None:
            return np.eye(3)
        x, y, yaw, size = self.pose
        cos, sin = size * math.cos(yaw), size * math.sin(yaw)
        from_corner = [[1, 0, 0.5], [0, -1, len(self.free) - 0.5], [0, 0, 1]]
        placement: Floats = np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]]) @ from_corner
        return placement

    def points(self, columns: ArrayLike, rows: ArrayLike) -> NDArray[np.number]:
        """Return [cells, 2]: the coordinates of these cells."""
        cells = np.column_stack([columns, rows])
        if self.pose is None:
            return cells.astype(np.int32)
        centres: Floats = cells @ self.placement[:2, :2].T + self.placement[:2, 2]
        return centres.round(4 - math.floor(math.log10(self.cell_size))) + 0.0  # Never -0.0.

    def cell_at(self, point: Point) -> tuple[int, int] | None:
        """Return the (row, column) that holds a point, or None if no cell does."""
        column, row = point
        if self.pose is not None:
            column, row, _ = np.linalg.solve(self.placement, [*point, 1])
            # A point on an edge belongs to the cell above or to the right, whatever the rounding.
            column, row = np.floor(column + 0.5 + 1e-9), np.ceil(row - 0.5 - 1e-9)
        height, width = self.free.shape
        inside = 0 <= column < width and 0 <= row < height and column % 1 == row % 1 == 0
        return (int(row), int(column)) if inside else None


class Cells(Labels):
    """The free cells of a grid as state labels, in reading order.

    A label is found by arithmetic, not in a table, and any point within a cell finds it.
    """

    def __init__(self, grid: OccupancyGrid) -> None:
        rows, columns = np.nonzero(grid.free)
        super().__init__("state", grid.points(columns, rows), ["x", "y"])  # type: ignore[arg-type]
        self.grid = grid
        self.numbers = np.full(grid.free.shape, BLOCKED, np.int32)  # [row, column]: the state
        self.numbers[rows, columns] = np.arange(len(rows))

    def find(self, label: Label) -> int | None:
        point = as_point(label)
        cell = point and self.grid.cell_at(point)
        return int(self.numbers[cell]) if cell and self.grid.free[cell] else None

    def index(self, label: Label, role: str = "state") -> int:  # type: ignore[override]
        found = self.find(label)
        if found is None:
            raise BellmarkError(f"{self.grid.name}: the {role} {self._fault(label)}")
        return found

    def _fault(self, label: Label) -> str:
        grid, point = self.grid, as_point(label)
        units = "in metres" if grid.pose else "the column and row, from 0 at the top left"
        if point is None:
            return f"{label!r} is not a point. Give x,y: {units}."
        shown, points = "({:g}, {:g})".format(*point), np.asarray(self.items)
        cell = grid.cell_at(point)
        if cell is None:
            (left, low), (right, high) = points.min(axis=0), points.max(axis=0)
            return (
                f"{shown} is not a cell of the map. Give x,y: {units}. The free cells have x from "
                f"{left:g} to {right:g} and y from {low:g} to {high:g}."
            )
        unknown = grid.unknown is not None and grid.unknown[cell]
        nearest = self[int(np.hypot(*(points - point).T).argmin())]
        place = "unexplored space" if unknown else "a blocked cell"
        return f"{shown} is in {place}. The nearest free cell is {nearest}."


def as_point(label: object) -> Point | None:
    """Read a pair of finite numbers, or text such as "1.5,-2" or "(3, 4)"."""
    if isinstance(label, str):
        label = label.strip(" ()[]").replace(",", " ").split()
    with suppress(TypeError, ValueError, OverflowError):
        x, y = map(float, label)  # type: ignore[call-overload]
        if math.isfinite(x) and math.isfinite(y):
            return x, y
    return None
