"""Training examples: positions with their targets."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.game.rules import CompiledGame

NO_INDEX = -1


class Examples(NamedTuple):
    """Targets are for the player to move. The last three are NaN where they are unknown."""

    planes: NDArray[np.float16]  # [positions, cells, channels]
    policy_indices: NDArray[np.int32]  # [positions, max_moves], padded with NO_INDEX
    policy_targets: NDArray[np.float16]  # [positions, max_moves]
    values: NDArray[np.float32]  # [positions]
    cell_targets: NDArray[np.float16]  # [positions, cells, any]: extra targets, such as ownership
    global_targets: NDArray[np.float16]  # [positions, any]: extra targets, such as the score

    @classmethod
    def allocate(cls, game: CompiledGame, count: int) -> "Examples":
        rows, columns, channels = game.encoding[:3]
        return cls.without_extra_targets(
            np.zeros((count, rows * columns, channels), np.float16),
            np.full((count, game.max_moves), NO_INDEX, np.int32),
            np.zeros((count, game.max_moves), np.float16),
            np.zeros(count, np.float32),
        )

    @classmethod
    def without_extra_targets(cls, planes: Any, *targets: Any) -> "Examples":
        empty = np.zeros((*planes.shape[:2], 0), np.float16)
        return cls._make([planes, *targets, empty, empty[:, 0]])

    @classmethod
    def concatenate(cls, parts: Iterable["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def extra_target_counts(self) -> tuple[int, int]:
        return self.cell_targets.shape[-1], self.global_targets.shape[-1]

    def with_unknown_targets(self, by_cell: int, overall: int) -> "Examples":
        shape = self.planes.shape
        return self._replace(
            cell_targets=np.full((*shape[:2], by_cell), np.nan, np.float16),
            global_targets=np.full((shape[0], overall), np.nan, np.float16),
        )

    def latest(self, count: int) -> "Examples":
        return self.take(slice(max(len(self.values) - count, 0), None))

    def take(self, chosen: Any) -> "Examples":
        arrays: tuple[NDArray[Any], ...] = self
        return Examples._make(array[chosen] for array in arrays)
