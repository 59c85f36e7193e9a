"""The current iterate of a discounted model's values, and its error bounds.

For any values v with Bellman residuals d = Tv - v, the optimal values lie between Tv + min(d) * k
and Tv + max(d) * k, where k = discount / (1 - discount), and the greedy policy attains at least the
lower bound (MacQueen's bounds). So one backup bounds the error of v, however v was computed.
"""

import math

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.post_decision import SharedRows
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.bellman.backup import Backup, Residual
from bellmark.exact.bellman.shared_backup import SharedBackup
from bellmark.exact.graphs.ordering import Renumbering, renumber
from bellmark.jit.decorators import lean


class ValueBounds:
    """Values stored as `relative + offset / (1 - discount)`, with the residuals of a backup.

    The relative part stays centred on zero, so its rounding error depends on the span of the values
    and not on their magnitude.
    """

    def __init__(self, rows: Rows | SharedRows, discount: float, reward_error: float) -> None:
        self.discount = discount
        self.backup: Backup | SharedBackup = (
            Backup(rows, discount) if isinstance(rows, Rows) else SharedBackup(rows, discount)
        )
        self.relative = np.zeros(rows.state_count)
        self.offset = 0.0
        self.residual = Residual(-math.inf, math.inf, math.inf, rows.state_count)
        self.approximate_backups_left = 0
        self._reward_error = reward_error
        self._pair_errors: tuple[Floats, Floats] | None = None
        self._half_range = 0.0
        self._renumbering: Renumbering | None = None

    @property
    def rows(self) -> Rows:
        assert isinstance(self.backup, Backup)
        return self.backup.rows

    @property
    def shared(self) -> SharedRows:
        assert isinstance(self.backup, SharedBackup)
        return self.backup.rows

    @property
    def span(self) -> float:
        return self.residual.high - self.residual.low

    def back_up(self) -> None:
        """Recompute the residuals, by approximate backups while those still change the policy."""
        if self.approximate_backups_left:
            self.residual = self.backup.approximate(self.relative)
            is_stable = self.residual.switches <= len(self.relative) // 20
            self.approximate_backups_left = 0 if is_stable else self.approximate_backups_left - 1
            if self.span > 0 and not self.overflows():
                return
            self.approximate_backups_left = 0
        self.residual = self.backup(self.relative)

    def overflows(self) -> bool:
        return not max(-self.residual.low, self.residual.high) / (1 - self.discount) < 1e300

    def residuals(self) -> Floats:
        """Return Tv - v, with the offset included in v."""
        return self.backup.backed_up - self.relative - self.offset

    def shift_to_bounds(self) -> None:
        """Shift the values by a constant, if the last backup shows them all too high or too low."""
        self.offset = min(max(self.offset, self.residual.low), self.residual.high)

    def correct(self, correction: Floats) -> None:
        """Add a correction to the values."""
        middle, self._half_range = _add_and_centre(self.relative, correction)
        self.offset += (1 - self.discount) * middle

    def sweep(self, backward: list[bool]) -> None:
        """Update the values by a Gauss-Seidel sweep in each of these directions."""
        values = self.relative.copy()
        for direction in backward:
            self.backup.sweep(values, self.offset, direction)
        self.correct(values - self.relative)

    def restart(self, offset: float) -> None:
        """Reset every value to that of earning `offset` at every step."""
        self.relative[:] = 0.0
        self.offset = offset

    def renumber(self, order: Indices) -> None:
        """Continue on a copy of the model in this order. Call it once at most.

        Results are still returned in the original order.
        """
        if not (order[1:] > order[:-1]).all():
            self._renumbering = renumber(self.rows, order)
            self.backup = Backup(self._renumbering.rows, self.discount)
            self.relative = self.relative[order]

    def use_pair_errors(self, errors: Floats) -> None:
        """Use a reward error for each pair, so that clearly suboptimal pairs do not count."""
        self._pair_errors = self.backup.rows.reward, errors

    def error_bound(self) -> float:
        """Return the width of the last backup's bounds, including all rounding errors."""
        low, high, rounding, _ = self.residual
        width = self.discount * (high - low) + 2 * (rounding + self._candidate_reward_error())
        size = self._half_range + max(-low, high) / (1 - self.discount)
        return width / (1 - self.discount) * (1 + 4 * EPSILON) + 4 * EPSILON * size

    def values(self) -> Floats:
        """Return the method's current iterate."""
        return self._absolute_values(self.relative, self.offset)

    def midpoint_values(self) -> Floats:
        """Return the midpoint of the last backup's bounds."""
        middle = (self.residual.low + self.residual.high) / 2
        return self._absolute_values(self.backup.backed_up, self.discount * middle)

    def pairs(self) -> Indices:
        pairs = self.backup.pairs
        return pairs.copy() if self._renumbering is None else self._renumbering.restore_pairs(pairs)

    def _candidate_reward_error(self) -> float:
        if self._pair_errors is None:
            return self._reward_error
        rewards, errors = self._pair_errors
        # A pair whose reward is below -2 * scale is worth less than any state's backed-up value.
        scale = abs(self.backup.backed_up).max() + abs(self.relative).max() + self._reward_error
        return float(errors.max(where=rewards >= -2 * scale, initial=0.0))

    def _absolute_values(self, relative: Floats, offset: float) -> Floats:
        values = relative + offset / (1 - self.discount)
        values[self.backup.pairs == NO_PAIR] = 0.0
        return values if self._renumbering is None else self._renumbering.restore_values(values)


@lean
def _add_and_centre(values: Floats, correction: Floats) -> tuple[float, float]:
    """Add in place and subtract the midrange. Return the midrange and half the span."""
    low, high = math.inf, -math.inf
    for state in range(len(values)):
        value = values[state] + correction[state]
        low, high = min(low, value), max(high, value)
    middle = (low + high) / 2
    for state in range(len(values)):
        values[state] += correction[state] - middle
    return middle, (high - low) / 2
