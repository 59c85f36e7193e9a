"""Column generation (Dantzig-Wolfe decomposition) over the deterministic policies.

A column is a policy. The master program mixes the known columns, and its dual prices the
constraints. The ordinary solver then finds the best policy at those prices, which is the next
column. By weak duality, each such solve also proves an upper bound on the constrained optimum.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.constrained.master import Mixture, best_mixture, safest_mixture
from bellmark.exact.constrained.problem import NO_BANS, Bans, ConstrainedProblem

ROUNDING = 1e-13  # A relative difference that the search cannot tell from 0.
# Under a total the reward always keeps this weight. Without it, the best policy for a measure may
# be one that never ends, and so loses an infinite reward.
LEAST_WEIGHT = 1e-9
_SLACK = 1e-7  # relative. It leaves room to prove that the constraints are met.
_MAX_COLUMNS = 2000
_FIRST_WEIGHT = 8.0  # of the reward, against the constraints, while no mixture meets them
_MASTER_SHARE = 0.3
_LEAST_GAIN = 0.05  # as a share of the gap


class Column(NamedTuple):
    pairs: Indices  # [points]
    totals: Floats  # [rewards]
    weights: Floats  # [rewards]: those for which the policy is best
    bound: float  # proved: no policy has a higher weighted sum


class InfeasibleError(BellmarkError):
    """No policy that is worth more than `upper` reaches the floors.

    `totals` are the nearest that can be reached, and `binding` marks the floors that are the cause.
    """

    def __init__(self, totals: Floats, binding: Floats, upper: float) -> None:
        super().__init__("The constraints cannot be met.")
        self.totals, self.binding, self.upper = totals, binding > 0, upper


class EndlessLossError(BellmarkError):
    """Every policy has a total of minus infinity."""


class ColumnGeneration:
    """The best mixture of the policies that respect some bans."""

    def __init__(
        self, problem: ConstrainedProblem, bans: Bans = NO_BANS, known: Iterable[Column] = ()
    ) -> None:
        self.problem, self.bans = problem, bans
        self.columns = [it for it in known if all(it.pairs[at] != pair for at, pair in bans)]
        self.upper = math.inf  # proved, for the floors of the last `optimise`
        self.guide: Column  # the column that proved `upper`

    @property
    def totals(self) -> Floats:
        """[columns, rewards]"""
        return np.array([column.totals for column in self.columns])

    def sizes(self, floors: Floats) -> Floats:
        """Return the scale of each reward's total, against which rounding is judged."""
        sizes = np.maximum(abs(self.columns[0].totals), abs(np.append(0.0, floors)))
        return np.where(sizes > ROUNDING * self.problem.units, sizes, self.problem.units)

    def add(self, weights: Floats, tolerance: float) -> Column:
        """Add the best policy for a weighted sum of the rewards."""
        problem = self.problem
        units = problem.units
        # A reward with no weight may have an infinite total. The second attempt weights them all.
        for tried in (weights, np.maximum(weights, LEAST_WEIGHT * (weights @ units) / units)):
            try:
                pairs, value, error_bound = problem.best_for(tried, tolerance, self.bans)
            except BellmarkError as error:
                if not self.columns:
                    raise
                raise BellmarkError(f"With a price on each constraint: {error}") from None
            if value == -math.inf:
                raise EndlessLossError(_ENDLESS.format("every policy", "loses reward or adds to"))
            totals = problem.occupancy(SparsePolicy.from_pairs(pairs)).totals
            if np.isfinite(totals).all():
                self.columns.append(column := Column(pairs, totals, tried, value + error_bound))
                return column
        raise BellmarkError(_ENDLESS.format("a policy", "gains reward or changes"))

    def optimise(
        self,
        floors: Floats,
        tolerance: float,
        record: Callable[[float], None] = lambda gap: None,
        cutoff: float = -math.inf,
    ) -> Mixture:
        """Add columns until the duality gap is within the tolerance, or `upper` within `cutoff`."""
        self.upper = math.inf
        if not self.columns:
            self.add(np.eye(len(floors) + 1)[0], tolerance / 2)
        for column in self.columns:
            if column.weights[0] == 1:  # Its other weights are prices.
                self._tighten(column, floors)
        self.problem.warm_starts = False
        self.problem.warm_starts = self.make_feasible(floors) and self.problem.is_large
        stalls, gap, is_smoothed = 0, math.inf, self.problem.is_large
        while True:
            mixture = self.mixture(floors)
            gap, previous = self.upper - mixture.value, gap
            record(max(gap, 0.0))
            stalls = 0 if gap < previous else stalls + 1
            is_stuck = stalls > 10 * len(floors) or len(self.columns) > _MAX_COLUMNS
            if gap <= tolerance or self.upper <= cutoff or is_stuck:
                return mixture
            # While the gap is wide, a rough solve gives as useful a column.
            rough = gap < math.inf and not stalls
            accuracy = max(tolerance / 2, gap / 30 if rough else 0.0)
            prices = self._smoothed_prices(mixture) if is_smoothed else mixture.prices
            column = self.add(np.append(1.0, prices), accuracy)
            self._tighten(column, floors)
            surplus = column.totals - np.append(mixture.value, floors)
            noise = ROUNDING * column.weights @ self.sizes(floors)
            gain = surplus[0] + mixture.prices @ surplus[1:]
            if gain <= noise and accuracy <= tolerance and not is_smoothed:
                record(max(self.upper - mixture.value, 0.0))
                return mixture._replace(weights=np.append(mixture.weights, 0.0))
            # After a smoothed step that did little, the master's own prices ensure progress.
            is_smoothed = self.problem.is_large and gain > max(noise, _LEAST_GAIN * gap)

    def mixture(self, floors: Floats) -> Mixture:
        """Return the best mixture, for floors that the columns reach to within rounding."""
        totals, sizes = self.totals, self.sizes(floors)[1:]
        for allowance in (0.0, *np.geomspace(ROUNDING, 1e-9, 5)):
            found = best_mixture(totals[:, 0], totals[:, 1:] - floors + allowance * sizes)
            if found is not None:
                return found
        raise BellmarkError(
            "The constraints are too near the limit of what is possible for float64 to tell "
            "whether they can be met. Loosen them a little."
        )

    def make_feasible(self, floors: Floats) -> bool:
        """Add columns until a mixture has slack in every constraint, and return whether one has."""
        sizes, objective = self.sizes(floors), self.problem.objective
        is_total = objective.discount == 1 and not (objective.average or objective.horizon)
        weight = _FIRST_WEIGHT
        while len(self.columns) < _MAX_COLUMNS:
            totals = self.totals[:, 1:]
            safest = safest_mixture((totals - floors) / sizes[1:])
            if safest.value > _SLACK:
                return True
            # Policies that are good as well as safe make the better columns, so they come first.
            weight /= 2 if weight > 1 else 8
            is_last = weight < 1e-4
            weights = np.append(LEAST_WEIGHT * is_total if is_last else weight, safest.prices)
            accuracy = max(abs(safest.value) * (_SLACK if is_last else 1e-3), ROUNDING)
            column = self.add(weights / sizes, accuracy)
            gain = safest.prices @ ((column.totals[1:] - floors) / sizes[1:]) - safest.value
            if is_last and gain <= accuracy:
                most = column.bound - column.weights @ np.append(column.totals[0], floors)
                if most < -ROUNDING:
                    upper = column.totals[0] + most / column.weights[0] if is_total else -math.inf
                    raise InfeasibleError(safest.weights @ totals, safest.prices, float(upper))
                break
        return False

    def _smoothed_prices(self, mixture: Mixture) -> Floats:
        """Return prices between the master's and a secant estimate of the optimal ones.

        In a large model the totals change almost smoothly with the prices. So the weights that mix
        the columns' totals to meet the floors also mix their prices into nearly the right ones.
        """
        used = np.flatnonzero(mixture.weights)
        weights = np.array([self.columns[at].weights for at in used.tolist()])
        if not weights[:, 0].all():
            return mixture.prices
        secant = mixture.weights[used] @ (weights[:, 1:] / weights[:, :1])
        prices: Floats = secant + _MASTER_SHARE * (mixture.prices - secant)
        return np.where(mixture.prices > 0, prices, 0.0)

    def _tighten(self, column: Column, floors: Floats) -> None:
        # `add` may have raised the reward's weight from 1, and the bound with it.
        scale = column.weights[0]
        column = column._replace(weights=column.weights / scale, bound=column.bound / scale)
        prices = column.weights[1:]
        rounding = (len(prices) + 2) * EPSILON * (abs(column.bound) + prices @ abs(floors))
        upper = float(column.bound - prices @ floors + rounding)
        if upper <= self.upper:
            self.upper, self.guide = upper, column


_ENDLESS = (
    "From the start, {} can loop for ever while it {} a constrained measure, so the totals are not "
    "finite. Give a discount below 1, a horizon or average=True (--average)."
)
