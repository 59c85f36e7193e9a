"""Tile coding and binning of continuous observations.

The offset tilings together cut the space into finer cells. A learner treats each cell as a state,
whose action values are the means of the slots of the tiles that cover it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count
from bellmark.jit.decorators import lean
from bellmark.jit.records import specialised

MAX_TILES = 2**22
_DEFAULT_MAX_TILES = 2**18  # A grid with no `count` is made coarse enough to fit this.
_UNBOUNDED = 1e30  # Some environments write infinity as the largest float32.
_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class Tiles:
    """Tile coding: `tilings` offset grids, each with `count` tiles per dimension.

    Each of `count`, `low` and `high` is one number, or one for each dimension of an observation.
    The bounds default to the observation space's, and values beyond them are clipped.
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
    """Discretise each dimension of an observation into `count` equal bins."""

    tilings: int = 1


class TileGrid(NamedTuple):
    # [dimensions, 2]: the low bound, and cells per unit. An unbounded dimension has 0 for the
    # latter, and is squashed into (-1, 1).
    spans: Floats
    counts: Integers  # [dimensions, 2]: the numbers of cells and of tiles
    tilings: int


class TileCoder:
    """Maps an observation to its cell, and a cell to the slots that hold its estimates."""

    def __init__(self, grid: TileGrid) -> None:
        self.grid, self.tilings = grid, grid.tilings
        self._tile_count = self.tilings * math.prod(grid.counts[:, 1].tolist())
        self.action_count = 0

    @classmethod
    def of(cls, tiles: Tiles, low: ArrayLike | None, high: ArrayLike | None) -> "TileCoder":
        return cls(_grid(tiles, low, high))

    def cell(self, observation: Any) -> int:
        spans, counts, _ = self.grid
        # Most environments give these, and converting one would take as long as finding its cell.
        ready = type(observation) is np.ndarray and observation.dtype is _FLOAT32
        try:
            if ready and observation.ndim == 1:
                cell: int = _kernels().locate_float32(spans, counts, observation)
            else:
                cell = _kernels().locate(spans, counts, np.array(observation, np.float64).ravel())
        except (TypeError, ValueError):
            cell = -1
        if cell < 0:
            raise BellmarkError(
                f"The observation is {observation!r}. "
                f"It must be {len(spans)} numbers, none of them NaN."
            )
        return cell

    def reserve(self, cell: Any, actions: Sequence[int]) -> int:
        self.action_count = max(self.action_count, max(actions) + 1)
        return self.action_count * self._tile_count

    def write_slots(self, cell: Any, actions: Sequence[int], slots: Indices, row: int) -> None:
        cover, counts = _kernels().cover, self.grid.counts
        for pair, action in enumerate(actions, row):
            cover(counts, cell, action * self._tile_count, slots, pair)

    def known_actions(self, cell: Any, among: Sequence[int]) -> Sequence[int]:
        return [action for action in among if action < self.action_count]

    def owners(self) -> Integers:
        return np.tile(np.arange(self._tile_count), self.action_count)


def has_bounds(low: Any, high: Any) -> Bools:
    """Tell which dimensions of an observation have a range that can be cut into equal cells."""
    return np.asarray((low > -_UNBOUNDED) & (low < high) & (high < _UNBOUNDED))


def _grid(tiles: Tiles, low: Any, high: Any) -> TileGrid:
    kind = type(tiles).__name__
    given = [low if tiles.low is None else tiles.low, high if tiles.high is None else tiles.high]
    if any(bound is None for bound in given):
        raise BellmarkError(f"Without an observation space, {kind} needs low= and high=.")
    counts: Any = np.nan if tiles.count is None else tiles.count
    try:
        parts = [np.ravel(np.array(dimension, float)) for dimension in (*given, counts, low)]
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
        fitting = int((_DEFAULT_MAX_TILES / tilings) ** (1 / len(low))) - spare
        counts = np.full(len(low), np.clip(fitting, 1 if spare else 2, 8 if spare else 16))
    counts = counts.astype(np.int64)
    cells = counts * tilings
    if tilings * math.prod((counts + spare).tolist()) > MAX_TILES or np.log2(cells).sum() > 62:
        raise BellmarkError(
            f"Observations of {len(low):,} numbers need more than the {MAX_TILES:,} tiles that a "
            "table can hold. Use a smaller count, fewer tilings or fewer numbers."
        )
    bounded = has_bounds(low, high)
    scale = np.zeros(len(low))
    scale[bounded] = cells[bounded] / (high[bounded] - low[bounded])
    return TileGrid(
        np.column_stack([low, scale]), np.column_stack([cells, counts + spare]), tilings
    )


@cache
def _kernels() -> SimpleNamespace:
    """Return the kernels in the form that is quickest to call."""
    spans, counts = np.zeros((2, 2)), np.zeros((2, 2), np.int64)
    return SimpleNamespace(
        locate=specialised(_locate, spans, counts, np.zeros(2)),
        locate_float32=specialised(
            _locate, spans, counts, np.zeros(4, _FLOAT32)[::2]
        ),  # any stride
        cover=specialised(_cover, counts, 0, 0, np.zeros((2, 2), np.uint32), 0),
    )


@lean
def _locate(spans: Floats, counts: Integers, point: Floats) -> int:
    """Return the number of a point's cell, or -1 if it has the wrong length or a NaN."""
    if len(point) != len(spans):
        return -1
    cell = 0
    for dimension in range(len(point)):
        number, cells = min(max(point[dimension], -_UNBOUNDED), _UNBOUNDED), counts[dimension, 0]
        if np.isnan(point[dimension]):
            return -1
        if spans[dimension, 1] > 0:
            coordinate = (number - spans[dimension, 0]) * spans[dimension, 1]
        else:
            coordinate = (number / (1 + abs(number)) + 1) / 2 * cells
        cell = cell * cells + int(min(max(coordinate, 0.0), cells - 1.0))
    return cell


@lean
def _cover(counts: Integers, cell: int, first_slot: int, slots: Indices, row: int) -> None:
    """Write the tile of each tiling that covers a cell."""
    tilings = slots.shape[1]
    for tiling in range(tilings):
        slots[row, tiling] = tiling
    for dimension in range(len(counts) - 1, -1, -1):
        cell, coordinate = divmod(cell, counts[dimension, 0])
        for tiling in range(tilings):
            # Shifts of 1, 3, 5 ... cells keep the tilings from lining up along the diagonal.
            shifted = np.uint32(
                coordinate + np.uint32(tiling * (2 * dimension + 1)) % np.uint32(tilings)
            )
            tile = shifted // np.uint32(tilings)
            slots[row, tiling] = slots[row, tiling] * counts[dimension, 1] + tile
    for tiling in range(tilings):
        slots[row, tiling] += first_slot
