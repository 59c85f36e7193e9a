"""What exploring a model with post-decision states has produced so far."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.rows import MAX_OUTCOMES
from bellmark.models.assemble.draft import PostDecisionDraft
from bellmark.models.reachability.row_buffer import MeasureBuffer, RowBuffer

_PostStates = TypeVar("_PostStates", bound=Sequence[Label])


class Decisions(MeasureBuffer):
    """The state-action pairs, in columns with spare room at their ends."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self.runs: list[Indices] = []  # Each is [2, states]: a state, and its pair count.
        self.action = np.empty(0, np.uint32)
        self.post_state = np.empty(0, np.uint32)
        self.reward = np.empty(0)

    @property
    def pair_bytes(self) -> int:
        return 16 + 8 * len(self.measure_names)

    def extend(self, states: NDArray[Any], pair_counts: NDArray[Any]) -> slice:
        """Add the pairs of these states, and return their place in the columns, to be filled."""
        first, stop = self.count, self.count + int(pair_counts.sum())
        if stop > MAX_OUTCOMES:
            raise ModelError(f"A model may have at most {MAX_OUTCOMES:,} state-action pairs.")
        if stop > len(self.action):
            self._move(4 * stop if stop < 1 << 16 else stop + max(stop // 2, 1 << 23))
        self.runs.append(np.array([states, pair_counts], np.uint32))
        self.count = stop
        return slice(first, stop)

    def trim(self) -> None:
        self.runs = [np.hstack([np.empty((2, 0), np.uint32), *self.runs])]
        for column in (self.action, self.post_state, self.reward, self.measures):
            column.resize((self.count, *column.shape[1:]), refcheck=False)

    def _move(self, room: int) -> None:
        # Resizing in place would fill the new room, one small page at a time. A new array gets
        # huge pages, and the part that is never written takes no memory.
        def moved(column: NDArray[Any], allocate: Any = np.empty) -> Any:
            larger = allocate((room, *column.shape[1:]), column.dtype)
            larger[: self.count] = column[: self.count]
            return larger

        self.action = moved(self.action)
        self.post_state = moved(self.post_state)
        self.reward = moved(self.reward)
        self.measures = moved(self.measures, np.zeros)


class PostDecisionBuffer(RowBuffer, Generic[_PostStates]):
    """A buffer with one row of outcomes for each post-decision state, in order of discovery."""

    def __init__(self, post_states: _PostStates) -> None:
        super().__init__()
        self.post_states = post_states
        self.decisions = Decisions()
        self.decided = 0  # Waiting states whose pairs are here, but perhaps not all their outcomes.

    @property
    def unexpanded(self) -> range:
        """The post-decision states that have no row yet."""
        return range(self.pairs, len(self.post_states))

    def take_done(self) -> int:
        """Return how many waiting states have been finished since the last call."""
        done = 0 if self.unexpanded else self.decided
        self.decided -= done
        return done

    @property
    def size(self) -> int:
        return self.outcomes + self.decisions.count

    @property
    def pair_count(self) -> int:
        return self.decisions.count

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.decisions.count * self.decisions.pair_bytes

    @property
    def arrays(self) -> list[NDArray[Any]]:
        pairs = self.decisions
        columns = (pairs.action, pairs.post_state, pairs.reward, pairs.measures)
        return [*super().arrays, *pairs.runs, *columns, np.array(pairs.measure_names)]

    def pair_of(self, row: int) -> tuple[int, int]:
        pairs = self.decisions
        pair = np.argmax(pairs.post_state[: pairs.count] == row)
        states, pair_counts = np.hstack(pairs.runs)
        return int(states[pair_counts.cumsum().searchsorted(pair, "right")]), pairs.action[pair]

    def rewinder(self) -> Callable[[], None]:
        rewind_rows, pairs = super().rewinder(), self.decisions
        count, run_count = pairs.count, len(pairs.runs)

        def rewind() -> None:
            rewind_rows()
            pairs.count = count
            del pairs.runs[run_count:]

        return rewind

    def trim(self) -> None:
        super().trim()
        self.decisions.trim()

    def draft(self, states: Labels, actions: Labels) -> PostDecisionDraft:
        self.trim()
        pairs = self.decisions
        [runs] = pairs.runs
        state, pair_counts = runs[:, runs[1] > 0]
        return PostDecisionDraft(
            **self._draft_fields(states, actions, state),
            pair_counts=pair_counts,
            action=pairs.action,
            post_states=self.post_states,
            post_state=pairs.post_state,
            decision_reward=pairs.reward,
            measures=pairs.measures_by_name,
        )
