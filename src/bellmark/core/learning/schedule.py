"""A setting that changes as learning goes on."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

from bellmark.core.errors import BellmarkError


@dataclass(frozen=True)
class Schedule:
    """Go from `start` to `end` over the first `steps` steps, and then stay there.

    As text, for the command line, it is `start:end:steps` or `start:end:steps:geometric`.
    """

    start: float
    end: float
    steps: int
    shape: Literal["linear", "geometric"] = "linear"

    def __post_init__(self) -> None:
        ends = self.start, self.end
        if not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
            raise BellmarkError(f"A schedule's start and end are {ends!r}. Give two numbers.")
        if isinstance(self.steps, float) and self.steps % 1 == 0:  # such as 1e5
            object.__setattr__(self, "steps", int(self.steps))
        if not isinstance(self.steps, Integral) or self.steps < 1:
            raise BellmarkError(
                f"A schedule's steps is {self.steps!r}. It must be a whole number from 1 up."
            )
        if self.shape not in ("linear", "geometric"):
            raise BellmarkError(
                f"A schedule's shape is {self.shape!r}. It must be 'linear' or 'geometric'."
            )
        if self.shape == "geometric" and min(ends) <= 0:
            raise BellmarkError(
                f"A geometric schedule's start and end are {ends!r}. Both must be above 0."
            )

    @classmethod
    def from_text(cls, text: str) -> "Schedule":
        start, end, steps, *shape = text.split(":", 3)
        count = int(steps) if steps.isdigit() else float(steps)
        return cls(float(start), float(end), count, *shape)  # type: ignore[arg-type]

    def __str__(self) -> str:
        shape = "" if self.shape == "linear" else f":{self.shape}"
        return f"{self.start}:{self.end}:{self.steps}{shape}"
