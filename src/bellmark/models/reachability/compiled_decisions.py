"""Exploring a model with post-decision states from compiled code.

Such a model has far more pairs than outcomes. So the pairs are counted first, and then written in
place by all cores.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numba
import numpy as np

from bellmark.core.arrays import Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label
from bellmark.core.system.threads import in_parallel
from bellmark.models.reachability.compiled import CompiledExplorer, compile_function, result_type
from bellmark.models.reachability.compiled_loop import (
    Functions,
    measure_names,
    post_state_type,
)
from bellmark.models.reachability.decision_loops import action_counter, pair_emitter
from bellmark.models.reachability.description import MAX_OUTCOMES_PER_STATE, too_many_outcomes
from bellmark.models.reachability.label_layout import LabelLayout
from bellmark.models.reachability.numbering import Numbering, renumber
from bellmark.models.reachability.post_decision_buffer import Decisions, PostDecisionBuffer
from bellmark.models.reachability.row_buffer import RowBuffer

_BATCH_PAIRS = 1 << 22  # between checks of memory
_BATCH_STATES = 1 << 18
_THREADED_PAIRS = 1 << 16  # A batch with fewer is not worth dividing.
_CHUNK_PAIRS = 1 << 19  # that a thread takes at once
_CHUNK_LABELS = 8000  # that it has room for at first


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
        deciding = functions._replace(call=post_decision, call_takes_time=takes_time)
        has_length = functions.actions is None or not isinstance(
            result_type(functions.actions, functions.actions_take_time, functions.source.type),
            numba.types.IteratorType,
        )
        self._count = action_counter(deciding, has_length)
        self._emit_pairs = pair_emitter(deciding, self._post_layout, len(self._decision_measures))
        no_states = self._counted(np.empty(0, np.uint32), 0, 0)  # These calls compile the loops.
        self._fill(no_states, 0, Decisions(), *self._new_numberings(0))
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
            stop = min(waiting.stop, self.state_count, waiting.start + _BATCH_STATES)
            waiting = np.arange(waiting.start, stop, dtype=np.uint32)
        decisions, posts = buffer.decisions, buffer.post_states
        states, edges = batch = self._counted(waiting[:_BATCH_STATES], time, decisions.count)
        decisions.extend(states, edges[1:] - edges[:-1])
        chunks = [batch] if edges[-1] - edges[0] < _THREADED_PAIRS else _chunks(states, edges)

        # Each chunk after the first numbers its labels from 0. Merging them in order gives the
        # numbers that one thread would have given.
        def fill(chunk: _Chunk) -> tuple[Numbering, Numbering]:
            if chunk is chunks[0]:
                return self._fill(chunk, time, decisions, self._actions, posts.numbering)
            return self._fill(chunk, time, decisions, *self._new_numberings(_CHUNK_LABELS))

        (self._actions, posts.numbering), *others = in_parallel(fill, chunks)
        changes: list[tuple[Indices, Indices]] = []
        for chunk, (own_actions, own_posts) in zip(chunks[1:], others, strict=True):
            pairs = slice(chunk.edges[0], chunk.edges[-1])
            self._actions, actions = self._actions.merged(own_actions)
            posts.numbering, post_states = posts.numbering.merged(own_posts)
            changes += (
                (decisions.action[pairs], actions),
                (decisions.post_state[pairs], post_states),
            )
        in_parallel(lambda change: renumber(*change), changes)
        return len(states)

    def _counted(self, waiting: Indices, time: int, first_pair: int) -> _Chunk:
        """Return the first few states, with the places of their pairs."""
        edges, done = np.full(len(waiting) + 1, first_pair), np.zeros(1, np.int64)
        known = self._action_list, self._states.rows, self._as_terminal
        self._run(self._count, waiting, edges, done, time, *known, first_pair + _BATCH_PAIRS)
        count = done[0]
        if count and edges[count] - edges[count - 1] > MAX_OUTCOMES_PER_STATE:
            raise too_many_outcomes(f"state {self._label(waiting[count - 1])!r}")
        return _Chunk(waiting[:count], edges[: count + 1])

    def _fill(
        self, chunk: _Chunk, time: int, decisions: Decisions, actions: Numbering, posts: Numbering
    ) -> tuple[Numbering, Numbering]:
        """Write a chunk's pairs, and return the numberings with its labels added."""
        done, measures = np.zeros(1, np.int64), decisions.measures.view(np.int64)
        columns = decisions.action, decisions.post_state, decisions.reward, measures
        while True:
            known = self._action_list, self._states.rows, actions, posts
            self._run(self._emit_pairs, *chunk, done, time, *known, *columns)
            if done[0] == len(chunk.states):
                return actions, posts
            room = int(chunk.edges[done[0] + 1] - chunk.edges[done[0]])
            actions, posts = actions.with_room(room), posts.with_room(room)

    def _new_numberings(self, room: int) -> tuple[Numbering, Numbering]:
        actions, posts = self._action_layout.empty(), self._post_layout.empty()
        return Numbering.of(actions, room), Numbering.of(posts, room)

    def _run(
        self, loop: Any, waiting: Indices, edges: Integers, done: Integers, time: int, *rest: Any
    ) -> None:
        """Run a loop. If a user's function raises, show the call."""
        try:
            loop(waiting, edges, done, time, *rest)
        except Exception as error:
            if isinstance(error, MemoryError) or not len(waiting):
                raise
            state = self._label(waiting[done[0]])
            self._description.check_state(state, time)
            raise ModelError(f"In state {state!r} the functions raised {error!r}.") from error


def _chunks(states: Indices, edges: Integers) -> list[_Chunk]:
    """Divide the states into an even number of chunks with about equally many pairs."""
    count = 2 * ((edges[-1] - edges[0]) // (2 * _CHUNK_PAIRS) + 1)
    cuts = edges.searchsorted(np.linspace(edges[0], edges[-1], count + 1))
    cuts[-1] = len(states)
    return [_Chunk(states[a:b], edges[a : b + 1]) for a, b in pairwise(cuts) if a < b]
