"""What is to be made as large, or as small, as possible."""

from dataclasses import dataclass
from numbers import Integral, Real

from bellmark.core.errors import BellmarkError

MAX_HORIZON = 100_000_000


@dataclass(frozen=True)
class Objective:
    """A discounted sum, a total (discount 1), a sum over a horizon, or an average per step."""

    discount: float = 1.0
    horizon: int | None = None
    average: bool = False

    @classmethod
    def given(
        cls, discount: float | None = None, horizon: int | None = None, average: bool = False
    ) -> "Objective | None":
        """Check the keywords of a builder or verb, and return their objective if they state one."""
        if discount is None and horizon is None:
            return cls(average=True) if average else None
        if average:
            raise BellmarkError("An average takes no discount and no horizon. Give one objective.")
        if discount is not None and not (isinstance(discount, Real) and 0 <= discount <= 1):
            raise BellmarkError(
                f"The discount is {discount!r}. It must be a number from 0 to 1: "
                "for 5% interest a step, use 1 / 1.05."
            )
        if horizon is not None and not (
            isinstance(horizon, Integral) and 1 <= horizon <= MAX_HORIZON
        ):
            raise BellmarkError(
                f"The horizon is {horizon!r}. "
                f"It must be a whole number of steps from 1 to {MAX_HORIZON:,}."
            )
        return cls(
            1.0 if discount is None else float(discount), None if horizon is None else int(horizon)
        )

    def __str__(self) -> str:
        if self.average:
            return "average per step"
        discounted = f"discounted by {self.discount}" if self.discount < 1 else "total"
        return discounted if self.horizon is None else f"{discounted} over {self.horizon:,} steps"
