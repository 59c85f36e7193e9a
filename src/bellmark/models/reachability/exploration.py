"""Running an explorer with progress, within limits on states and memory."""

from dataclasses import replace
from time import perf_counter
from typing import Protocol

import numpy as np

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError, suggestion
from bellmark.core.labels import Labels
from bellmark.core.system.memory import available_memory
from bellmark.core.system.progress import Progress
from bellmark.models.reachability.description import Description
from bellmark.models.reachability.plain import PlainExplorer
from bellmark.models.reachability.row_buffer import OUTCOME_BYTES, PAIR_BYTES, RowBuffer

_TICK_SECONDS = 0.1
_ASSEMBLY_PAIR_BYTES = 16
_SPARE_BYTES = 100_000_000
_SAMPLE_STATES = 64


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

    def expand(
        self, waiting: range | Indices, time: int, buffer: RowBuffer, budget: int, limit: int
    ) -> int:
        """Add the rows of the first few states waiting, and return how many that was.

        Stop after about `budget` outcomes, at a state not yet found, or past `limit` states.
        """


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
        self._outcomes = 0
        self._tick_due = perf_counter() + _TICK_SECONDS
        self._sampled = (0, 0.0)

    def expand(self, waiting: range | Indices, buffer: RowBuffer, time: int = 0) -> None:
        """Add the rows of the states waiting. A range may run on into states not yet found."""
        while len(waiting) and waiting[0] < self.explorer.state_count:
            waiting = waiting[self.expand_some(waiting, buffer, time) :]

    def expand_some(self, waiting: range | Indices, buffer: RowBuffer, time: int = 0) -> int:
        started, outcomes, known = perf_counter(), buffer.outcomes, self.explorer.state_count
        try:
            done = self.explorer.expand(waiting, time, buffer, self._budget, self._limit)
        except MemoryError:
            raise self._too_large("Memory ran out") from None
        if self.explorer.state_count > self._limit:
            raise self._too_many()
        if self.is_listed and self.explorer.state_count > known:
            self._check_listed(known, buffer)
        self._outcomes += buffer.outcomes - outcomes
        now = perf_counter()
        # Small batches keep Ctrl-C responsive, and their lists in the CPU cache.
        if buffer.outcomes - outcomes >= self._budget and now - started < _TICK_SECONDS / 20:
            self._budget *= 2
        if now > self._tick_due:
            self._tick(waiting[done:], buffer, time)
            self._tick_due = perf_counter() + _TICK_SECONDS
        return done

    def _tick(self, waiting: range | Indices, buffer: RowBuffer, time: int) -> None:
        count = self.explorer.state_count
        if isinstance(waiting, range):
            waiting = range(waiting.start, min(waiting.stop, count))
        note = f"{count:,} states, {self._outcomes:,} transitions"
        is_timed = self.description.outcomes_take_time or self.description.actions_take_time
        has_known_end = self.is_listed and not is_timed
        self._progress.update(1 - len(waiting) / count if has_known_end else None, note)

        used = buffer.outcomes * OUTCOME_BYTES + buffer.pairs * PAIR_BYTES + buffer.measures.nbytes
        needed = buffer.pairs * _ASSEMBLY_PAIR_BYTES + count * self.explorer.state_bytes // 2
        available = available_memory() - _SPARE_BYTES
        bytes_per_state = used / max(count - len(waiting), 1)
        if len(waiting) and needed + len(waiting) * bytes_per_state > available:
            # The states so far may be unlike the rest, so sample the rest before failing.
            needed += int(len(waiting) * self._sample_state_bytes(waiting, time))
        if needed > available:
            raise self._too_large(
                f"The model needs about {(used + needed) / 1e9:,.2f} GB, and "
                f"{(used + max(available, 0)) / 1e9:,.2f} GB is available"
            )

    def _sample_state_bytes(self, waiting: range | Indices, time: int) -> float:
        """Estimate the memory of a waiting state, again if their number has changed a lot."""
        count, size = self._sampled
        if not count / 1.5 <= len(waiting) <= count * 1.5:
            picks = np.random.default_rng(0).integers(len(waiting), size=_SAMPLE_STATES)
            numbers = sorted({int(waiting[pick]) for pick in picks})
            seeds = Labels("state", [self.explorer.states(at, at + 1)[0] for at in numbers])
            sampler, buffer = PlainExplorer(replace(self.description, seeds=seeds)), RowBuffer()
            expanded = sampler.expand(range(len(seeds)), time, buffer, 1_000_000, 2**31)
            pair_bytes = PAIR_BYTES + _ASSEMBLY_PAIR_BYTES
            size = (buffer.outcomes * OUTCOME_BYTES + buffer.pairs * pair_bytes) / expanded
            self._sampled = (len(waiting), size)
        return size

    def _check_listed(self, known: int, buffer: RowBuffer) -> None:
        explorer = self.explorer
        for number, state in enumerate(explorer.states(known, explorer.state_count), known):
            if not self.description.is_terminal(state):
                outcome = np.argmax(buffer.next_state[: buffer.outcomes] == number)
                pair = buffer.first_outcome[: buffer.pairs].searchsorted(outcome, "right") - 1
                source = self.description.seeds[int(buffer.state[pair])]
                action = explorer.actions(explorer.action_count)[buffer.action[pair]]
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

    def _too_large(self, finding: str) -> ModelError:
        return ModelError(
            f"{finding}: it has {self.explorer.state_count:,} states so far. {self._last_found()} "
            "Use fewer states or actions, or merge outcomes that lead to the same state."
        )

    def _last_found(self) -> str:
        count = self.explorer.state_count
        shown = (repr(state)[:200] for state in self.explorer.states(max(count - 3, 0), count))
        return f"The last found were {', '.join(shown)}."
