"""Continuous observations, through bins or overlapping tiles.

Tilings that are shifted against each other cut the space into finer cells. A learner takes each
cell for a state, whose estimates are the means of the slots of the tiles that cover it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.jit import compiled
from bellmark.core.settings import checked_count

MAX_TILES = 2**22
_USUAL_TILES = 2**18  # Left to itself, a grid is made coarser until it has no more.
_UNBOUNDED = 1e30  # Some environments write infinity as the largest float32.


@dataclass(frozen=True)
class Tiles:
    """Cover the observations with `tilings` shifted grids, each `count` tiles to a side.

    Each of `count`, `low` and `high` is one number, or one for each part of an observation. The
    bounds default to the observation space's, and anything beyond them is in the outermost tile.
    """

    count: int | Sequence[int] | None = None
    tilings: int = 8
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def __post_init__(self) -> None:
        checked_count("tilings", self.tilings, at_least=1, at_most=256)
        for count in np.ravel(1 if self.count is None else self.count).tolist():
            checked_count(f"{type(self).__name__}' count", count, at_least=1, at_most=MAX_TILES)


@dataclass(frozen=True)
class Bins(Tiles):
    """Cut each part of an observation into `count` equal bins: one tiling."""

    tilings: int = 1


class Grid(NamedTuple):
    low: Floats  # [parts]
    scale: Floats  # cells to a unit; 0 for a part with no bounds, which is squashed into (-1, 1)
    cells: Integers
    tiles: Integers
    tilings: int


class TileCoder:
    """From an observation to its cell, and from a cell to the slots that hold its estimates."""

    def __init__(self, tiles: Tiles, low: ArrayLike | None, high: ArrayLike | None) -> None:
        self._grid = _grid(tiles, low, high)
        self.tilings = self._grid.tilings
        self._tile_count = self.tilings * math.prod(self._grid.tiles.tolist())
        self._action_count = 0

    def cell(self, observation: Any) -> int:
        try:
            cell = _locate(self._grid, np.array(observation, np.float64).ravel())
        except (TypeError, ValueError):
            cell = -1
        if cell < 0:
            raise BellmarkError(
                f"The observation is {observation!r}. "
                f"It must be {len(self._grid.low)} numbers, none of them NaN."
            )
        return cell

    def slots(self, cell: Any, actions: Sequence[int]) -> Indices:
        slots = np.empty((len(actions), self.tilings), np.uint32)
        _cover(self._grid, cell, np.array(actions, np.int64), self._tile_count, slots)
        return slots

    def claim(self, cell: Any, actions: Sequence[int]) -> int:
        self._action_count = max(self._action_count, max(actions) + 1)
        return self._action_count * self._tile_count

    def known_actions(self, cell: Any, among: Sequence[int]) -> Sequence[int]:
        return [action for action in among if action < self._action_count]


def _grid(tiles: Tiles, low: Any, high: Any) -> Grid:
    kind = type(tiles).__name__
    given = [low if tiles.low is None else tiles.low, high if tiles.high is None else tiles.high]
    if any(bound is None for bound in given):
        raise BellmarkError(f"With no observation space to go by, {kind} needs low= and high=.")
    counts: Any = np.nan if tiles.count is None else tiles.count
    try:
        parts = [np.ravel(np.array(part, float)) for part in (*given, counts, low)]
        low, high, counts, _ = np.broadcast_arrays(*parts)
    except ValueError as error:
        raise BellmarkError(
            f"Each of {kind}' count, low and high must be one number, or one for each part of an "
            f"observation. They are {tiles.count}, {given[0]} and {given[1]}."
        ) from error
    if not (low <= high).all():
        raise BellmarkError(f"{kind}' low is {low}, which is not below its high, {high}.")
    tilings = int(tiles.tilings)
    spare = tilings > 1  # A shifted grid needs one tile more to cover the same span.
    if tiles.count is None:
        fitting = int((_USUAL_TILES / tilings) ** (1 / len(low))) - spare
        counts = np.full(len(low), np.clip(fitting, 1 if spare else 2, 8 if spare else 16))
    counts = counts.astype(np.int64)
    cells = counts * tilings
    if tilings * math.prod((counts + spare).tolist()) > MAX_TILES or np.log2(cells).sum() > 62:
        raise BellmarkError(
            f"Observations of {len(low):,} numbers need more than the {MAX_TILES:,} tiles that a "
            "table can hold. Use a smaller count, fewer tilings or fewer numbers."
        )
    bounded = (low > -_UNBOUNDED) & (low < high) & (high < _UNBOUNDED)
    scale = np.zeros(len(low))
    scale[bounded] = cells[bounded] / (high[bounded] - low[bounded])
    return Grid(low.copy(), scale, cells, counts + spare, tilings)


@compiled
def _locate(grid: Grid, point: Floats) -> int:
    """Return the number of a point's cell, or -1 if it is no point of this grid."""
    if len(point) != len(grid.low):
        return -1
    cell = 0
    for part in range(len(point)):
        number, cells = min(max(point[part], -_UNBOUNDED), _UNBOUNDED), grid.cells[part]
        if np.isnan(point[part]):
            return -1
        if grid.scale[part] > 0:
            along = (number - grid.low[part]) * grid.scale[part]
        else:
            along = (number / (1 + abs(number)) + 1) / 2 * cells
        cell = cell * cells + int(min(max(along, 0.0), cells - 1.0))
    return cell


@compiled
def _cover(grid: Grid, cell: int, actions: Integers, tile_count: int, slots: Indices) -> None:
    for tiling in range(grid.tilings):
        tile, rest = tiling, cell
        for part in range(len(grid.cells) - 1, -1, -1):
            # Shifts of 1, 3, 5 ... cells keep the tilings from lining up along the diagonal.
            shift = tiling * (2 * part + 1) % grid.tilings
            rest, along = divmod(rest, grid.cells[part])
            tile = tile * grid.tiles[part] + (along + shift) // grid.tilings
        for row in range(len(actions)):
            slots[row, tiling] = actions[row] * tile_count + tile
