"""The interface of the plain and the compiled ways to call a model's functions."""

from collections.abc import Sequence
from typing import Protocol

from bellmark.core.arrays import Indices
from bellmark.core.labels import Label, Labels
from bellmark.models.reachability.row_buffer import RowBuffer

PLAIN_LIMIT, COMPILED_LIMIT = 2_000_000, 8_000_000  # on states, by default


class Explorer(Protocol):
    """Numbers states and actions in order of discovery, beginning with the seeds."""

    default_limit: int  # on states
    state_bytes: int

    @property
    def state_count(self) -> int: ...

    @property
    def action_count(self) -> int: ...

    def states(self, first: int, stop: int) -> Labels: ...

    def actions(self, count: int) -> Labels: ...

    def new_buffer(self) -> RowBuffer: ...

    def expand(
        self, waiting: range | Indices, time: int, buffer: RowBuffer, budget: int, limit: int
    ) -> int:
        """Work on the rows of the first few states waiting, and return how many are finished.

        Stop after about `budget` outcomes, at a state not yet found, or past `limit` states. The
        next call must begin with the first state that is not finished.
        """


class CallingExplorer(Explorer, Protocol):
    """One that calls the functions itself, and that a grid's explorer can be built on."""

    def replace_states(self, first: int, states: Sequence[Label]) -> None:
        """Forget the states numbered from `first` on, and number these in their place."""
