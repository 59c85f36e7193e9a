"""The optimality criteria. `exact.solve.SOLVERS` gives each its solver."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, ClassVar

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.number_text import rounded_text

MAX_HORIZON = 100_000_000


@dataclass(frozen=True)
class Objective(ABC):
    """How a sequence of rewards is reduced to the one number that is optimised.

    Every objective has these fields, and each type takes only those that apply to it. Code
    outside the solvers reads them and calls the methods below, and so works for any type.
    """

    discount: float = field(default=1.0, init=False)
    horizon: int | None = field(default=None, init=False)  # If set, results depend on the time.
    average: bool = field(default=False, init=False)
    # Whether a discount or an average is per unit of time. The model decides that.
    is_continuous: bool = field(default=False, kw_only=True, compare=False, repr=False)

    # Whether truncating an episode biases its return.
    needs_whole_episodes: ClassVar[bool] = True

    @staticmethod
    def given(
        discount: float | None = None, horizon: int | None = None, average: bool = False
    ) -> "Objective | None":
        """Validate the public keywords, and return their objective, or None if none is given."""
        if discount is None and horizon is None:
            return Average() if average else None
        if average:
            raise BellmarkError("An average takes no discount and no horizon. Give one objective.")
        if discount is not None and not (isinstance(discount, Real) and 0 <= discount <= 1):
            raise BellmarkError(
                f"The discount is {discount!r}. It must be a number from 0 to 1: "
                "for 5% interest a step, use 1 / 1.05."
            )
        discount = 1.0 if discount is None else float(discount)
        if horizon is None:
            return _infinite_sum(discount)
        if not (isinstance(horizon, Integral) and 1 <= horizon <= MAX_HORIZON):
            raise BellmarkError(
                f"The horizon is {horizon!r}. "
                f"It must be a whole number of steps from 1 to {MAX_HORIZON:,}."
            )
        return FiniteHorizon(discount=discount, horizon=int(horizon))

    def keywords(self) -> dict[str, Any]:
        """Return the keywords from which `given` makes this objective. Folders store the same."""
        return {"discount": self.discount, "horizon": self.horizon, "average": self.average}

    def summary(self) -> dict[str, Any]:
        """Return the fields that the command prints as JSON."""
        fields = {"discount": self.discount, "horizon": self.horizon, "average": self.average}
        return fields | ({"continuous_time": True} if self.is_continuous else {})

    def in_continuous_time(self) -> "Objective":
        """Return the objective for a continuous-time model, or raise an error if there is none."""
        if self.horizon is not None:
            raise BellmarkError(
                "A model in continuous time takes no horizon, since the best action could change "
                "at any instant. For an end at a random time with mean T, give "
                "discount=math.exp(-1 / T). For a fixed one, cut time into short steps and use "
                "from_function."
            )
        if self.discount == 0:
            raise BellmarkError(
                "In continuous time a discount of 0 makes every value 0. Give one above 0: a "
                "reward at time t counts discount ** t."
            )
        return replace(self, is_continuous=True)

    def without_horizon(self) -> "Objective":
        """Return the equivalent objective for a model whose states include the time."""
        return self

    def weight_range(self) -> tuple[float, float]:
        """Return the total weight of the rewards, in the shortest and longest episodes."""
        steps = self.horizon or math.inf
        if self.discount == 1:
            return 1.0, steps
        return 1.0, (1 - self.discount**steps) / (1 - self.discount)

    def episode_returns(self, sums: Floats, lengths: Integers) -> Floats:
        """Return the episodes' returns, from their discounted sums of rewards and their lengths."""
        return sums

    @abstractmethod
    def __str__(self) -> str:
        """Return the phrase that names the objective in results and reports."""


@dataclass(frozen=True)
class Discounted(Objective):
    """The expected discounted sum of rewards over an infinite horizon, for a discount below 1."""

    discount: float = field()

    def __str__(self) -> str:
        return (
            f"discounted by {rounded_text(self.discount)}"
            + " per unit of time" * self.is_continuous
        )


@dataclass(frozen=True)
class Total(Objective):
    """The expected total reward over an infinite horizon, without a discount."""

    def __str__(self) -> str:
        return "total"


@dataclass(frozen=True)
class Average(Objective):
    """The long-run average reward per step, also called the gain."""

    average: bool = field(default=True, init=False)

    needs_whole_episodes = False

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"discount": None}

    def weight_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def episode_returns(self, sums: Floats, lengths: Integers) -> Floats:
        return sums / lengths

    def __str__(self) -> str:
        return "average per unit of time" if self.is_continuous else "average per step"


@dataclass(frozen=True, kw_only=True)
class FiniteHorizon(Objective):
    """The expected sum of the next `horizon` rewards, with or without a discount."""

    discount: float = 1.0
    horizon: int = field()

    def without_horizon(self) -> Objective:
        return _infinite_sum(self.discount)

    def __str__(self) -> str:
        return f"{self.without_horizon()} over {self.horizon:,} steps"


def _infinite_sum(discount: float) -> Objective:
    return Total() if discount == 1 else Discounted(discount)
