"""Exploring a model by calling the user's functions from compiled code."""

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import numba
import numpy as np
from numba.extending import is_jitted

from bellmark.core.arrays import Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.jit.decorators import Kernel
from bellmark.jit.user_code import callable_from_kernels, return_type
from bellmark.models.reachability.compiled_loop import (
    DONE,
    OUTCOMES,
    PAIRS,
    WANTED,
    emitter,
    example_label,
    item_type,
    measure_names,
    width_of,
)
from bellmark.models.reachability.description import (
    MAX_OUTCOMES_PER_STATE,
    Description,
    too_many_outcomes,
)
from bellmark.models.reachability.numbering import ABSENT, Numbering, number_rows
from bellmark.models.reachability.row_buffer import RowBuffer

_BATCH_OUTCOMES = 8192
_ROUNDS_IN_PYTHON = 40_000  # After this many small rounds, compiling their loop pays off.


class NotCompilableError(Exception):
    """The functions or their labels cannot be used in the compiled loop."""


class CompiledExplorer:
    """An `Explorer` for states that are integers, or tuples of them that have one length."""

    default_limit = 8_000_000

    def __init__(self, description: Description) -> None:
        self._description = description
        first = description.seeds[0]
        self._state_width = len(first) if isinstance(first, tuple) else None
        self._states = Numbering.of(_label_matrix(description.seeds.items, self._state_width))
        declared = [] if callable(description.terminal) else list(description.terminal)
        self._terminals = Numbering.of(_label_matrix(declared, self._state_width))
        self._as_terminal = np.empty(0, np.uint32)
        self.state_bytes = 2 * (36 + 8 * (self._state_width or 1))
        self._listed = None if callable(description.actions) else description.actions
        self._cursor = np.zeros(4, np.int64)
        self._small_rounds = 0
        try:
            self._compile()
        except numba.NumbaError as error:
            raise NotCompilableError(_first_reason(error)) from error

    @property
    def state_count(self) -> int:
        return int(self._states.size[0])

    @property
    def action_count(self) -> int:
        return int(self._actions.size[0])

    def states(self, first: int, stop: int) -> Labels:
        rows = self._states.rows[first:stop]
        return Labels("state", rows[:, 0].tolist() if self._state_width is None else rows.copy())

    def actions(self, count: int) -> Labels:
        rows = self._actions.rows[:count].tolist()
        if self._listed is not None:
            return Labels("action", [self._listed[position] for (position,) in rows])
        return Labels(
            "action", [row[0] if self._action_width is None else tuple(row) for row in rows]
        )

    def expand(
        self, waiting: range | Indices, time: int, buffer: RowBuffer, budget: int, limit: int
    ) -> int:
        waiting = waiting[:budget]
        if isinstance(waiting, range):
            waiting = np.arange(waiting.start, waiting.stop, dtype=np.uint32)
        self._make_room(buffer, budget)
        cursor = self._cursor
        cursor[:] = 0, buffer.pairs, buffer.outcomes, 0
        run = _compiled_rounds if self._small_rounds > _ROUNDS_IN_PYTHON else _rounds
        try:
            rounds = run(self._emit)(*self._arguments(waiting, time, buffer, budget))
        except MemoryError:
            raise
        except Exception as error:
            state = self._label(waiting[cursor[DONE]])
            self._description.check_state(state, time)
            raise ModelError(f"In state {state!r} the functions raised {error!r}.") from error
        self._small_rounds += rounds - (cursor[OUTCOMES] - buffer.outcomes) // 256
        self._small_rounds = max(self._small_rounds, 0)
        buffer.pairs, buffer.outcomes = int(cursor[PAIRS]), int(cursor[OUTCOMES])
        if cursor[WANTED] > MAX_OUTCOMES_PER_STATE:
            raise too_many_outcomes(self._label(waiting[cursor[DONE]]))
        if cursor[WANTED]:
            self._new_scratch(2 * int(cursor[WANTED]))
        return int(cursor[DONE])

    def _label(self, number: int) -> Label:
        return self.states(number, number + 1)[0]

    def _compile(self) -> None:
        description = self._description
        actions = _compile_function(description.actions) if callable(description.actions) else None
        self._action_width = None
        self._action_list: Any = np.empty(0, np.int64)
        state = numba.typeof(example_label(self._state_width))
        if actions is None:
            self._action_list = _loopable(cast(Sequence[Label], self._listed))
            action = item_type(numba.typeof(self._action_list), "actions")
        else:
            time = {"time": numba.int64} if description.actions_take_time else {}
            action = item_type(return_type(actions, state, **time), "actions")
            self._action_width = width_of(action)
        outcomes = _compile_function(description.outcomes)
        time = {"time": numba.int64} if description.outcomes_take_time else {}
        outcome = item_type(return_type(outcomes, state, action, **time), "outcomes")
        self._measure_names = measure_names(outcome, 3)
        self._actions = Numbering.of(_label_matrix([], self._action_width))
        self._new_scratch(_BATCH_OUTCOMES)
        self._emit = emitter(
            outcomes,
            description.outcomes_take_time,
            actions,
            description.actions_take_time,
            _compile_function(description.terminal) if callable(description.terminal) else None,
            self._state_width,
            self._action_width,
            len(self._measure_names),
        )
        buffer = RowBuffer()
        self._make_room(buffer, 1)
        _rounds(self._emit)(*self._arguments(np.empty(0, np.uint32), 0, buffer, 1))

    def _new_scratch(self, size: int) -> None:
        self._action_parts = np.empty((size, self._action_width or 1), np.int64)
        self._next_parts = np.empty((size, self._state_width or 1), np.int64)

    def _make_room(self, buffer: RowBuffer, budget: int) -> None:
        batch = len(self._next_parts)
        buffer.add_measures(self._measure_names)
        buffer.reserve(batch + budget // 16, batch + budget)
        self._states = self._states.with_room(2 * batch)
        self._actions = self._actions.with_room(2 * batch)
        if len(self._as_terminal) < len(self._states.rows):
            self._as_terminal = np.full(len(self._states.rows), ABSENT, np.uint32)
            if self._terminals.size[0]:
                known = self._as_terminal[: self.state_count]
                number_rows(self._terminals, self._states.numbered, known, False)

    def _arguments(
        self, waiting: Indices, time: int, buffer: RowBuffer, budget: int
    ) -> tuple[Any, ...]:
        tables = (self._states, self._actions, self._terminals)
        per_pair = (buffer.state, buffer.action, buffer.first_outcome)
        measures = buffer.measures.view(np.int64)
        per_outcome = (buffer.next_state, buffer.probability, buffer.reward, measures)
        scratch = (self._cursor, self._as_terminal, self._action_parts, self._next_parts)
        return waiting, time, budget, self._action_list, tables, per_pair, per_outcome, scratch


@lru_cache(maxsize=16)
def _rounds(emit: Any) -> Any:
    """Return the loop that emits rows and numbers them in turn, and counts its rounds."""
    number = cast(Kernel, number_rows).dispatcher

    def run(waiting, time, budget, listed, tables, per_pair, per_outcome, scratch):  # type: ignore[no-untyped-def]
        states, actions, terminals = tables
        pair_state, pair_action, first_outcome = per_pair
        next_state, probability, reward, measures = per_outcome
        cursor, as_terminal, action_parts, next_parts = scratch
        batch, enough, rounds = len(next_parts), cursor[OUTCOMES] + budget, 0
        while True:
            done, pairs, outcomes = cursor[DONE], cursor[PAIRS], cursor[OUTCOMES]
            known = states.size[0]
            if (
                outcomes >= enough
                or pairs + batch > len(pair_state)
                or known + batch > len(states.rows)
                or actions.size[0] + batch > len(actions.rows)
            ):
                return rounds
            emit(
                waiting, time, listed, states.rows, known, as_terminal, cursor,
                pair_state, first_outcome, probability, reward, measures, action_parts, next_parts,
            )  # fmt: skip
            number(actions, action_parts, pair_action[pairs : cursor[PAIRS]], True)
            number(states, next_parts, next_state[outcomes : cursor[OUTCOMES]], True)
            if terminals.size[0]:
                number(terminals, states.rows[known:], as_terminal[known : states.size[0]], False)
            rounds += 1
            if cursor[DONE] == done or cursor[WANTED]:
                return rounds

    return run


@lru_cache(maxsize=16)
def _compiled_rounds(emit: Any) -> Any:
    return numba.njit(_rounds(emit), nogil=True, no_cfunc_wrapper=True)


def _compile_function(function: Any) -> Any:
    if is_jitted(function):
        return callable_from_kernels(function)
    if not inspect.isfunction(function):
        raise NotCompilableError(f"Numba cannot compile {function!r}")
    return numba.njit(function, boundscheck=True)


def _label_matrix(labels: Any, width: int | None) -> Integers:
    """Return labels as rows of integers, if all are of the shape that `width` stands for."""
    if not len(labels):
        return np.empty((0, width or 1), np.int64)
    try:
        matrix = np.asarray(labels)
    except ValueError:
        matrix = np.empty(0)
    is_plain = isinstance(labels, np.ndarray) or type(labels[0]) is tuple or width is None
    if not (is_plain and matrix.dtype.kind == "i" and matrix.shape[1:] == (width,) * bool(width)):
        raise NotCompilableError("the states are not all integers, or tuples of one length")
    return np.ascontiguousarray(matrix.reshape(len(labels), -1), np.int64)


def _loopable(actions: Sequence[Label]) -> Any:
    """Return a sequence of actions in a form over which compiled code can loop."""
    kinds = set(map(type, actions))
    return np.array(actions) if kinds in ({int}, {float}) else tuple(actions)


def _first_reason(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    reasons = [line for line in lines if "TypingError: " in line]
    return (reasons or [line for line in lines if not line.startswith("Failed in")] or [""])[0]
