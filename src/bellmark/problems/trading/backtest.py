"""Backtesting a trading policy on held-out days."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.policy import policy_of
from bellmark.models.policies.adapters import as_policy
from bellmark.problems.trading.market import POSITIONS, Market, TradingState

if TYPE_CHECKING:
    import polars as pl


class Performance(NamedTuple):
    """The performance of a strategy after costs. All but `trades` are fractions: 0.05 is 5%.

    Attributes:
        total_return: The return over all the days.
        worst_fall: The maximum drawdown.
        trades: The number of trades.
        daily_return: The mean daily return.
        interval: The 95% interval for that mean.
    """

    total_return: float
    worst_fall: float
    trades: int
    daily_return: float
    interval: tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """A policy compared with buy-and-hold over the held-out days.

    Attributes:
        positions: The position taken at each close, from the split to the last but one.
    """

    market: Market
    positions: list[str]

    @property
    def policy(self) -> Performance:
        """The policy's performance."""
        return self._record(self.positions)

    @property
    def buy_and_hold(self) -> Performance:
        """The performance of buying at the first close and holding."""
        return self._record(self._always_long)

    @property
    def advantage(self) -> tuple[float, float]:
        """The 95% interval for the policy's mean daily return in excess of buy-and-hold."""
        return _interval(self._gains(self.positions) - self._gains(self._always_long))

    @property
    def found_an_edge(self) -> bool:
        """Whether the policy beat both buy-and-hold and staying flat, at 95% confidence."""
        return self.policy.interval[0] > 0 and self.advantage[0] > 0

    def to_frame(self) -> "pl.DataFrame":
        """Return one row per day: the position taken at its close, and the wealth, from 1."""
        import polars as pl

        dates, closes = self.market.prices
        return pl.DataFrame(
            {
                "date": dates[self.market.split :],
                "price": closes[self.market.split :],
                "position": [*self.positions, None],
                "wealth": _wealth(self._gains(self.positions)),
                "buy_and_hold": _wealth(self._gains(self._always_long)),
            }
        )

    def __repr__(self) -> str:
        return (
            f"<Backtest: {len(self.positions):,} days, policy {self.policy.total_return:+.1%}, "
            f"buy-and-hold {self.buy_and_hold.total_return:+.1%}, "
            f"{'an' if self.found_an_edge else 'no'} edge beyond luck>"
        )

    @property
    def _always_long(self) -> list[str]:
        return ["long"] * len(self.positions)

    def _gains(self, positions: list[str]) -> Floats:
        held, market = _sizes(positions), self.market
        gains: Floats = market.gain(held[:-1], held[1:], market.returns[market.split :])
        return gains

    def _record(self, positions: list[str]) -> Performance:
        gains = self._gains(positions)
        wealth = _wealth(gains)
        return Performance(
            total_return=float(wealth[-1] - 1),
            worst_fall=float(1 - (wealth / np.maximum.accumulate(wealth)).min()),
            trades=int(np.count_nonzero(np.diff(_sizes(positions)))),
            daily_return=float(gains.mean()),
            interval=_interval(gains),
        )


def backtest(problem: MDP, policy: Any) -> Backtest:
    """Run a policy on the held-out days of `problem("trading")`, starting with no position.

    `policy` is a function or mapping from `(level, position)` to "long", "flat" or "short", such
    as a run's or a solution's. It is shown each day's level and nothing later.
    """
    market = problem.notes.get("market") if isinstance(problem, MDP) else None
    if market is None:
        raise BellmarkError("Only what problem('trading') returns has prices to backtest on.")
    decide = as_policy(policy_of(policy)).episode()
    positions = ["flat"]
    for level in market.levels[market.split : -1].tolist():
        now = TradingState(level, positions[-1])
        position = decide(now)
        if not (isinstance(position, str) and position in POSITIONS):
            raise BellmarkError(f"In {now} the policy gave {position!r}, not long, flat or short.")
        positions.append(position)
    return Backtest(market, positions[1:])


def _sizes(positions: list[str]) -> Floats:
    return np.array([0, *map(POSITIONS.get, positions)], np.float64)


def _wealth(gains: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.append(1.0, np.maximum(1 + gains, 0).cumprod())  # Ruin is final.


def _interval(gains: Floats) -> tuple[float, float]:
    from scipy.special import stdtrit

    margin = stdtrit(len(gains) - 1, 0.975) * gains.std(ddof=1) / np.sqrt(len(gains))
    return float(gains.mean() - margin), float(gains.mean() + margin)
