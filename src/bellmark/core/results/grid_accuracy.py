"""What a grid costs a result in accuracy. These are estimates, not proved bounds."""

import math
from abc import ABC
from dataclasses import dataclass
from typing import Any, NamedTuple

_LEAST_SHARE = 5e-4  # A smaller share of the time is left out of summaries.


class GridEnd(NamedTuple):
    """How a policy meets one end of one real part."""

    part: str
    node: float
    share: float  # of the policy's time, from the start, that is spent at this end
    clipped: float  # the share of its steps that go, or would rather go, beyond this end
    cost: float  # an estimate of what that changes in the value from the start

    def __str__(self) -> str:
        clipped = f" (clipped in {self.clipped:.1%} of steps)" * (self.clipped >= _LEAST_SHARE)
        return f"{self.share:.1%} of the time with {self.part} at {self.node:g}{clipped}"


class GridAccuracy(ABC):
    error: float
    ends: tuple[GridEnd, ...]

    @property
    def error_text(self) -> str:
        return f"about {self.error:.2g}" if self.error < math.inf else "unknown"

    @property
    def ends_text(self) -> str:
        met = [str(end) for end in self.ends if max(end.share, end.clipped) >= _LEAST_SHARE]
        return ", ".join(met) or "0.0% of the time at the grid's ends"

    def fields(self) -> dict[str, Any]:
        """Return the estimates under the names that they have in JSON."""
        return {"grid_error": self.error, "grid_ends": [end._asdict() for end in self.ends]}

    def refuse_if_too_narrow(self, error_bound: float) -> None:  # noqa: B027
        """Raise an error that gives a wider range, if an end of the grid changes the answer."""

    def __str__(self) -> str:
        return f"grid error {self.error_text} (an estimate), {self.ends_text}"


@dataclass(frozen=True)
class SavedGridAccuracy(GridAccuracy):
    error: float
    ends: tuple[GridEnd, ...]


def grid_lead(accuracy: GridAccuracy | None) -> str:
    """Return the words with which the summary of a result on a grid begins."""
    return "" if accuracy is None else f"{accuracy}; "
