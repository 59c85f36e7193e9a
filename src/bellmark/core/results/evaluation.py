"""The result of `evaluate`: its base class, and the estimate from simulated episodes."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError, warn
from bellmark.core.objective import Objective
from bellmark.core.results.resampling import in_model, led_by_origin
from bellmark.core.results.returns import Returns, TailValue, checked_tail

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation:
    """A policy's expected return from the start, in the user's rewards or costs.

    Attributes:
        objective: How the rewards were added up.
        mean: The expected return.
        interval: Bounds on `mean`: proved if it is exact, and otherwise a 95% confidence interval.
    """

    objective: Objective
    mean: float
    interval: tuple[float, float]


class _NotExactError(BellmarkError, AttributeError):
    """Also an AttributeError, so that `hasattr` and `getattr` work as usual."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SimulatedEvaluation(Evaluation):
    """A Monte Carlo estimate of a policy's return, from simulated episodes.

    Attributes:
        returns: Each episode's return.
        lengths: Each episode's length, in steps or in continuous time.
        max_steps: The step at which an episode was truncated.
        capped: The number of episodes that were truncated there.
        seed: The seed that was given or drawn.
        origin: Describes the log that the model was estimated from, if any.
        minimize: Whether the returns are costs. None if its folder does not say.
    """

    returns: Floats
    lengths: Integers | Floats
    max_steps: int
    capped: int
    seed: int
    origin: str = ""
    minimize: bool | None = False

    @classmethod
    def from_episodes(
        cls,
        objective: Objective,
        returns: Floats,
        lengths: Integers | Floats,
        *,
        max_steps: int,
        capped: int,
        seed: int,
        origin: str = "",
        minimize: bool = False,
    ) -> "SimulatedEvaluation":
        """Summarise episodes, and warn if any was truncated."""
        if capped:
            warn(
                f"{capped:,} of {len(returns):,} episodes had not ended after {max_steps:,} steps, "
                "and count only that far. Raise max_steps if they do end."
            )
        return cls(
            objective=objective,
            mean=float(returns.mean()),
            interval=confidence_interval(returns),
            returns=returns,
            lengths=lengths,
            max_steps=max_steps,
            capped=capped,
            seed=seed,
            origin=origin,
            minimize=minimize,
        )

    def quantile(self, p: float) -> TailValue:
        """Return the best return among the worst share `p` of episodes, with its `interval`."""
        return self._distribution.quantile(checked_tail(p))

    def cvar(self, p: float) -> TailValue:
        """Return the mean return of the worst share `p` of episodes, with its `interval`."""
        return self._distribution.cvar(checked_tail(p))

    @property
    def _distribution(self) -> Returns:
        if self.minimize is None:
            raise BellmarkError(
                "This evaluation was saved without saying whether its returns are rewards or "
                "costs, so the bad end is unknown. Evaluate again, or use "
                "dataclasses.replace(evaluation, minimize=False), with True for costs."
            )
        return Returns.of_sample(self.returns, -1.0 if self.minimize else 1.0, self.origin)

    def to_frame(self) -> "pl.DataFrame":
        """Return a row per episode: its return and its length."""
        import polars as pl

        episodes = np.arange(len(self.returns))
        frame = pl.DataFrame({"episode": episodes, "return": self.returns, "length": self.lengths})
        return led_by_origin(frame, self.origin)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise _NotExactError(
            f"This evaluation was simulated, and has no `{name}`. For values by state, regret or "
            "measures, evaluate a model, such as from_gymnasium(env), with a discount, a horizon "
            "or average=True."
        )

    def __repr__(self) -> str:
        low, high = self.interval
        capped = f", {self.capped:,} stopped at {self.max_steps:,} steps" if self.capped else ""
        return (
            f"<Evaluation{in_model(self.origin)}: mean {self.mean:.6g}, "
            f"95% interval {low:.6g} to {high:.6g}{' in that model' * bool(self.origin)}, "
            f"{len(self.returns):,} episodes{capped}>"
        )


def confidence_interval(returns: Floats) -> tuple[float, float]:
    """Return a 95% interval for the mean: Student's t, or Clopper-Pearson for returns of 0 or 1.

    With rare successes Student's t covers far less than 95%, and with none it has zero width.
    """
    from scipy.special import betaincinv, stdtrit

    count, mean = len(returns), float(returns.mean())
    if np.isin(returns, (0, 1)).all():
        successes = int(returns.sum())
        low = betaincinv(successes, count - successes + 1, 0.025) if successes else 0.0
        high = betaincinv(successes + 1, count - successes, 0.975) if successes < count else 1.0
        return float(low), float(high)
    if count == 1 or not math.isfinite(mean):
        return -math.inf, math.inf
    margin = float(stdtrit(count - 1, 0.975) * returns.std(ddof=1)) / math.sqrt(count)
    return mean - margin, mean + margin
