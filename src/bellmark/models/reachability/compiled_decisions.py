"""Exploring a model with post-decision states from compiled code.

Such a model has far more pairs than outcomes. So the pairs are counted first, and then written in
place by all cores.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from bellmark.core.arrays import Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label
from bellmark.core.system.threads import in_parallel
from bellmark.models.reachability.compiled import CompiledExplorer, compile_function, result_type
from bellmark.models.reachability.compiled_loop import (
    Functions,
    decision_loops,
    measure_names,
    post_state_type,
)
from bellmark.models.reachability.description import MAX_OUTCOMES_PER_STATE, too_many_outcomes
from bellmark.models.reachability.label_layout import LabelLayout
from bellmark.models.reachability.numbering import Numbering, renumber
from bellmark.models.reachability.post_decision_buffer import Decisions, PostDecisionBuffer
from bellmark.models.reachability.row_buffer import RowBuffer

_BATCH_PAIRS = 1 << 22  # between checks of memory
_CHUNK_PAIRS = 1 << 18  # that a thread takes at once
_ROUND_PAIRS = 1 << 15  # whose labels are held at once, in the CPU's cache


class _PostStates(Sequence[Label]):
    def __init__(self, layout: LabelLayout) -> None:
        self._layout = layout
        self.numbering = Numbering.of(layout.empty())

    def __len__(self) -> int:
        return int(self.numbering.size[0])

    def __getitem__(self, index: Any) -> Label:
        return self._layout.labels("post-decision state", self.numbering.numbered[[index]])[0]

    def __deepcopy__(self, memo: object) -> "_PostStates":
        twin = _PostStates(self._layout)
        twin.numbering = Numbering.of(self.numbering.numbered)
        return twin


class _Chunk(NamedTuple):
    states: Indices
    edges: Integers  # [states + 1]: where each one's pairs begin in the buffer


class CompiledPostDecisionExplorer(CompiledExplorer):
    def new_buffer(self) -> RowBuffer:
        buffer = PostDecisionBuffer(_PostStates(self._post_layout))
        buffer.decisions.add_measures(self._decision_measures)
        return buffer

    def expand(
        self, waiting: range | Indices, time: int, buffer: RowBuffer, budget: int, limit: int
    ) -> int:
        buffer = cast(PostDecisionBuffer[_PostStates], buffer)
        if not buffer.decided:
            buffer.decided = self._decide(waiting, time, buffer)
        if buffer.unexpanded:
            super().expand(buffer.unexpanded, time, buffer, budget, limit)
        return buffer.take_done()

    def _prepare(self, functions: Functions, action: Any) -> tuple[Functions, Any]:
        description = self._description
        post_decision = compile_function(description.post_decision)
        takes_time = description.post_decision_takes_time
        decision = result_type(post_decision, takes_time, functions.source.type, action)
        self._post_layout = LabelLayout.of_type(post_state_type(decision))
        self._decision_measures = measure_names(decision, 2)
        self._count, self._emit_pairs = decision_loops(
            functions._replace(call=post_decision, call_takes_time=takes_time),
            self._post_layout,
            len(self._decision_measures),
        )
        no_states = _Chunk(np.empty(0, np.uint32), np.zeros(1, np.int64))
        self._counted(no_states.states, 0)
        self._emit_round(no_states, 0, Decisions(), np.zeros(1, np.int64), *self._scratch(0))
        drawing = functions._replace(
            source=self._post_layout, actions=None, action=None, is_terminal=None
        )
        return drawing, None

    def _sources(self, buffer: RowBuffer) -> Numbering:
        return cast(PostDecisionBuffer[_PostStates], buffer).post_states.numbering

    def _check_source(self, number: int, time: int, buffer: RowBuffer) -> None:
        post = cast(PostDecisionBuffer[_PostStates], buffer).post_states[number]
        state, action = buffer.pair_of(number)
        origin = self._label(state), self.actions(self.action_count)[action]
        self._description.check_post_state(post, time, *origin)

    def _source_name(self, number: int, buffer: RowBuffer) -> str:
        post = cast(PostDecisionBuffer[_PostStates], buffer).post_states[number]
        return f"post-decision state {post!r}"

    def _decide(
        self, waiting: range | Indices, time: int, buffer: PostDecisionBuffer[_PostStates]
    ) -> int:
        """Add the pairs of the first few states waiting, and return how many that was."""
        if isinstance(waiting, range):
            waiting = range(waiting.start, min(waiting.stop, self.state_count))[:_CHUNK_PAIRS]
            waiting = np.arange(waiting.start, waiting.stop, dtype=np.uint32)
        decisions, posts = buffer.decisions, buffer.post_states
        counts = self._counted(waiting[:_CHUNK_PAIRS], time)
        states = waiting[: len(counts)]
        place = decisions.extend(states, counts)
        edges = np.concatenate([[place.start], counts]).cumsum()
        if place.stop - place.start < 2 * _ROUND_PAIRS:
            self._actions, posts.numbering = self._fill(
                _Chunk(states, edges), time, decisions, self._actions, posts.numbering
            )
            return len(states)

        # Each chunk numbers its labels from 0. Merging them in order gives the numbers that one
        # thread would have given.
        def fill(chunk: _Chunk) -> tuple[Numbering, Numbering]:
            return self._fill(chunk, time, decisions, *map(Numbering.of, self._scratch(0)))

        chunks = _chunks(states, edges)
        changes: list[tuple[Indices, Indices]] = []
        for chunk, (own_actions, own_posts) in zip(chunks, in_parallel(fill, chunks), strict=True):
            pairs = slice(chunk.edges[0], chunk.edges[-1])
            self._actions, actions = self._actions.merged(own_actions)
            posts.numbering, post_states = posts.numbering.merged(own_posts)
            changes += (
                (decisions.action[pairs], actions),
                (decisions.post_state[pairs], post_states),
            )
        in_parallel(lambda change: renumber(*change), changes)
        return len(states)

    def _counted(self, waiting: Indices, time: int) -> Integers:
        """Return the number of actions in each of the first few states."""
        counts, cursor = np.empty(len(waiting), np.int64), np.zeros(1, np.int64)
        known = self._action_list, self._states.rows, self._as_terminal
        try:
            self._count(waiting, cursor, time, *known, counts, _BATCH_PAIRS)
        except Exception as error:
            if not len(waiting):
                raise
            raise self._explained(error, waiting[cursor[0]], time) from error
        done = cursor[0]
        if done and counts[done - 1] > MAX_OUTCOMES_PER_STATE:
            raise too_many_outcomes(f"state {self._label(waiting[done - 1])!r}")
        return counts[:done]

    def _fill(
        self, chunk: _Chunk, time: int, decisions: Decisions, actions: Numbering, posts: Numbering
    ) -> tuple[Numbering, Numbering]:
        """Write a chunk's pairs, and return the numberings with its labels added."""
        edges, cursor = chunk.edges, np.zeros(1, np.int64)
        room = edges[-1] - edges[0]
        if room > _ROUND_PAIRS:
            room = max(_ROUND_PAIRS, np.diff(edges).max())
        action_parts, post_parts = self._scratch(room)
        while cursor[0] < len(chunk.states):
            first = edges[cursor[0]]
            try:
                self._emit_round(chunk, time, decisions, cursor, action_parts, post_parts)
            except Exception as error:
                raise self._explained(error, chunk.states[cursor[0]], time) from error
            pairs = slice(first, edges[cursor[0]])
            actions = actions.extended(action_parts, decisions.action[pairs])
            posts = posts.extended(post_parts, decisions.post_state[pairs])
        return actions, posts

    def _emit_round(
        self, chunk: _Chunk, time: int, decisions: Decisions, cursor: Integers, *scratch: Integers
    ) -> None:
        known = self._action_list, self._states.rows
        columns = decisions.reward, decisions.measures.view(np.int64)
        self._emit_pairs(chunk.states, cursor, time, *known, chunk.edges, *columns, *scratch)

    def _scratch(self, size: int) -> tuple[Integers, Integers]:
        return self._action_layout.empty(size), self._post_layout.empty(size)

    def _explained(self, error: Exception, number: int, time: int) -> Exception:
        if isinstance(error, MemoryError):
            return error
        state = self._label(number)
        self._description.check_state(state, time)
        return ModelError(f"In state {state!r} the functions raised {error!r}.")


def _chunks(states: Indices, edges: Integers) -> list[_Chunk]:
    """Divide the states into an even number of chunks with about equally many pairs."""
    count = 2 * ((edges[-1] - edges[0]) // (2 * _CHUNK_PAIRS) + 1)
    cuts = edges.searchsorted(np.linspace(edges[0], edges[-1], count + 1))
    cuts[-1] = len(states)
    return [_Chunk(states[a:b], edges[a : b + 1]) for a, b in pairwise(cuts) if a < b]
