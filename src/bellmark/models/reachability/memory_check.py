"""Predicting the memory that the rest of a model needs, so as to refuse it early."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label
from bellmark.core.system.memory import available_memory
from bellmark.models.reachability.description import Description
from bellmark.models.reachability.explorer import Explorer
from bellmark.models.reachability.post_decision_buffer import PostDecisionBuffer
from bellmark.models.reachability.row_buffer import ROW_BYTES, RowBuffer

_ASSEMBLY_PAIR_BYTES = 16
_SPARE_BYTES = 100_000_000
_SAMPLE_STATES = 64
_SAMPLE_ROWS = 2000
_SAMPLE_OUTCOMES = 50_000
_COMPARED_ROWS = 300_000


class MemoryCheck:
    def __init__(self, description: Description, explorer: Explorer) -> None:
        self._description, self._explorer = description, explorer
        self._rng = np.random.default_rng(0)
        self._sampled = (0, 0.0, 0.0)

    def shortage(self, waiting: range | Indices, buffer: RowBuffer, time: int) -> str:
        """Say how much memory is needed, if the states found so far will not fit."""
        count, used, posts = self._explorer.state_count, buffer.nbytes, range(0)
        if isinstance(buffer, PostDecisionBuffer):
            waiting, posts = waiting[buffer.decided :], buffer.unexpanded
        needed = buffer.pair_count * _ASSEMBLY_PAIR_BYTES + count * self._explorer.state_bytes / 2
        available = available_memory() - _SPARE_BYTES
        growth = len(waiting) / max(count - len(waiting), 1) + len(posts) / max(buffer.pairs, 1)
        if growth and needed + growth * used > available:
            # The states so far may be unlike the rest, so sample the rest before failing.
            left = len(waiting) + len(posts)
            if not self._sampled[0] / 1.5 <= left <= self._sampled[0] * 1.5:
                self._sampled = (left, *self._sample(waiting, buffer, time))
            _, state_bytes, post_bytes = self._sampled
            needed += len(waiting) * state_bytes + len(posts) * post_bytes
        if needed <= available:
            return ""
        return (
            f"The model needs about {(used + needed) / 1e9:,.2f} GB, and "
            f"{(used + max(available, 0)) / 1e9:,.2f} GB is available"
        )

    def sharing_advice(self, waiting: range | Indices, buffer: RowBuffer, time: int) -> str:
        """Point to `post_decision=` if most rows repeat earlier ones. It may add to the buffer."""
        if (
            self._description.post_decision is not None
            or not 0 < 2 * buffer.pairs <= buffer.outcomes
        ):
            return ""
        has_one_state = buffer.state[0] == buffer.state[buffer.pairs - 1]
        if has_one_state and len(waiting) and buffer.nbytes < available_memory() - _SPARE_BYTES:
            with suppress(ModelError):  # Rows mostly repeat those of other states.
                self._explorer.expand(waiting[len(waiting) // 2 :][:1], time, buffer, 1, 2**31)
        share = _repeated_share(buffer)
        if share < 0.5:
            return ""
        return (
            f"Many rows are identical: {share:.0%} of the latest state-action pairs have the same "
            "next states and probabilities as an earlier one. To store each such row once, give "
            "post_decision=, a function of state and action that returns (post-decision state, "
            "reward), such as the stock after ordering. `outcomes` then takes that state alone."
        )

    def _sample(
        self, waiting: range | Indices, buffer: RowBuffer, time: int
    ) -> tuple[float, float]:
        """Estimate the bytes of a waiting state, and of a waiting post-decision state."""
        numbers = [int(waiting[pick]) for pick in self._picks(len(waiting), _SAMPLE_STATES)]
        states = [self._explorer.states(number, number + 1)[0] for number in numbers]
        legal = [self._description.legal_actions(state, time) for state in states]
        edges = np.cumsum([0, *map(len, legal)])
        pairs_per_state = edges[-1] / max(len(states), 1)
        if isinstance(buffer, PostDecisionBuffer):
            picks = self._picks(len(buffer.unexpanded), _SAMPLE_ROWS)
            posts = ([buffer.post_states[buffer.pairs + pick]] for pick in picks)
            pair_bytes = buffer.decisions.pair_bytes + _ASSEMBLY_PAIR_BYTES
            return pairs_per_state * pair_bytes, self._row_bytes(posts, buffer, time)
        picks = self._picks(edges[-1], _SAMPLE_ROWS)
        owners = zip(edges.searchsorted(picks, "right") - 1, picks, strict=True)
        pairs = ([states[at], legal[at][pick - edges[at]]] for at, pick in owners)
        return pairs_per_state * self._row_bytes(pairs, buffer, time), 0.0

    def _picks(self, count: int, most: int) -> list[int]:
        picks: list[int] = self._rng.choice(count, min(count, most), replace=False).tolist()
        return picks

    def _row_bytes(self, sources: Iterable[Sequence[Label]], buffer: RowBuffer, time: int) -> float:
        rows = outcomes = 0
        for source in sources:
            found = self._description.checked_outcomes(source, time)
            rows, outcomes = rows + 1, outcomes + sum(outcome[0] != 0 for outcome in found)
            if outcomes > _SAMPLE_OUTCOMES:
                break
        return ROW_BYTES + _ASSEMBLY_PAIR_BYTES + buffer.outcome_bytes * outcomes / max(rows, 1)


def _repeated_share(buffer: RowBuffer) -> float:
    """Return the share of the later states' rows that repeat an earlier row, rewards aside."""
    rows = slice(max(buffer.pairs - _COMPARED_ROWS, 0), buffer.pairs)
    edges = pairwise(buffer.first_outcome[rows.start : rows.stop + 1].tolist())
    next_state, probability = buffer.next_state, buffer.probability
    hashes = [hash((next_state[a:b].tobytes(), probability[a:b].tobytes())) for a, b in edges]
    starts = [0, *np.flatnonzero(np.diff(buffer.state[rows])) + 1]
    later = starts[len(starts) // 2]
    return 1 - (len(set(hashes)) - len(set(hashes[:later]))) / (len(hashes) - later)
