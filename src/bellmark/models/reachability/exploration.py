"""Running an explorer with progress, within limits on states and memory."""

from time import perf_counter

import numpy as np

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError, suggestion
from bellmark.core.system.progress import Progress
from bellmark.models.reachability.description import Description
from bellmark.models.reachability.explorer import Explorer
from bellmark.models.reachability.memory_check import MemoryCheck
from bellmark.models.reachability.row_buffer import RowBuffer

_TICK_SECONDS = 0.1


class Exploration:
    def __init__(
        self,
        description: Description,
        explorer: Explorer,
        progress: Progress,
        limit: int | None,
        *,
        is_listed: bool,
    ) -> None:
        self.description = description
        self.explorer = explorer
        self.is_listed = is_listed  # Any state beyond the seeds must be terminal.
        self._progress = progress
        self._limit = limit or explorer.default_limit + len(description.seeds) * is_listed
        self._budget = 256
        self._size = 0
        self._tick_due = perf_counter() + _TICK_SECONDS
        self._memory = MemoryCheck(description, explorer)

    def expand(self, waiting: range | Indices, buffer: RowBuffer, time: int = 0) -> None:
        """Add the rows of the states waiting. A range may run on into states not yet found."""
        while len(waiting) and waiting[0] < self.explorer.state_count:
            waiting = waiting[self.expand_some(waiting, buffer, time) :]

    def expand_some(self, waiting: range | Indices, buffer: RowBuffer, time: int = 0) -> int:
        started, size, known = perf_counter(), buffer.size, self.explorer.state_count
        try:
            done = self.explorer.expand(waiting, time, buffer, self._budget, self._limit)
        except MemoryError:
            raise self._too_large("Memory ran out") from None
        if self.explorer.state_count > self._limit:
            raise self._too_many()
        if self.is_listed and self.explorer.state_count > known:
            self._check_listed(known, buffer)
        self._size += buffer.size - size
        now = perf_counter()
        # Small batches keep Ctrl-C responsive, and their lists in the CPU cache.
        if buffer.size - size >= self._budget and now - started < _TICK_SECONDS / 20:
            self._budget *= 2
        if now > self._tick_due:
            self._tick(waiting[done:], buffer, time)
            self._tick_due = perf_counter() + _TICK_SECONDS
        return done

    def _tick(self, waiting: range | Indices, buffer: RowBuffer, time: int) -> None:
        count = self.explorer.state_count
        if isinstance(waiting, range):
            waiting = range(waiting.start, min(waiting.stop, count))
        note = f"{count:,} states, {self._size:,} transitions"
        has_known_end = self.is_listed and not self.description.takes_time
        self._progress.update(1 - len(waiting) / count if has_known_end else None, note)
        if shortage := self._memory.shortage(waiting, buffer, time):
            raise self._too_large(shortage, self._memory.sharing_advice(waiting, buffer, time))

    def _check_listed(self, known: int, buffer: RowBuffer) -> None:
        explorer = self.explorer
        for number, state in enumerate(explorer.states(known, explorer.state_count), known):
            if not self.description.is_terminal(state):
                outcome = np.argmax(buffer.next_state[: buffer.outcomes] == number)
                row = buffer.first_outcome[: buffer.pairs].searchsorted(outcome, "right") - 1
                source_number, action_number = buffer.pair_of(int(row))
                source = self.description.seeds[source_number]
                action = explorer.actions(explorer.action_count)[action_number]
                hint = suggestion(state, self.description.seeds) if isinstance(state, str) else ""
                raise ModelError(
                    f"State {source!r}, action {action!r} leads to {state!r}, which is not in "
                    f"states=.{hint} Add it there, or if the process ends there, declare it with "
                    f"terminal=[{state!r}]."
                )

    def _too_many(self) -> ModelError:
        return ModelError(
            f"The model has more than {self._limit:,} states. {self._last_found()} If these should "
            "not occur, cap or round the part that grows, or give from_function a horizon. If the "
            "model really is this large, raise max_states=."
        )

    def _too_large(self, finding: str, advice: str = "") -> ModelError:
        return ModelError(
            f"{finding}: it has {self.explorer.state_count:,} states so far. {self._last_found()} "
            + (advice or "Use fewer states or actions, or merge outcomes with the same next state.")
        )

    def _last_found(self) -> str:
        count = self.explorer.state_count
        shown = (repr(state)[:200] for state in self.explorer.states(max(count - 3, 0), count))
        return f"The last found were {', '.join(shown)}."
