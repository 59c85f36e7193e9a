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
    Functions,
    emitter,
    item_type,
    measure_names,
)
from bellmark.models.reachability.description import (
    MAX_OUTCOMES_PER_STATE,
    Description,
    too_many_outcomes,
)
from bellmark.models.reachability.explorer import COMPILED_LIMIT
from bellmark.models.reachability.label_layout import LabelLayout, NotCompilableError
from bellmark.models.reachability.numbering import ABSENT, Numbering, number_rows
from bellmark.models.reachability.row_buffer import RowBuffer

_BATCH_OUTCOMES = 8192
_ROUNDS_IN_PYTHON = 40_000  # After this many small rounds, compiling their loop pays off.


class CompiledExplorer:
    """An `Explorer` for states that are numbers, or tuples of them that have one length."""

    default_limit = COMPILED_LIMIT

    def __init__(self, description: Description) -> None:
        self._description = description
        self.state_layout = layout = LabelLayout.of_states(description.seeds)
        self._states = Numbering.of(layout.rows(description.seeds.items))
        declared = [] if callable(description.terminal) else list(description.terminal)
        self._terminals = Numbering.of(layout.rows(declared))
        self._as_terminal = np.empty(0, np.uint32)
        self._mark_terminals()
        self.state_bytes = 2 * (36 + 8 * self._states.rows.shape[1])
        self._listed = None if callable(description.actions) else description.actions
        self._cursor = np.zeros(4, np.int64)
        self._small_rounds = 0
        try:
            self._compile()
        except (numba.NumbaError, TypeError) as error:
            raise NotCompilableError(_first_reason(error)) from error

    @property
    def state_count(self) -> int:
        return int(self._states.size[0])

    @property
    def action_count(self) -> int:
        return int(self._actions.size[0])

    def states(self, first: int, stop: int) -> Labels:
        return self.state_layout.labels("state", self._states.rows[first:stop])

    def state_words(self, first: int) -> Integers:
        return self._states.numbered[first:]

    def replace_states(self, first: int, states: Sequence[Label]) -> None:
        # A search for a row passes only the slots of earlier rows, so later ones can be emptied.
        numbers = self._states.slots[:, 1]
        numbers *= numbers <= first
        self._states.size[0] = first
        if states:
            rows = self.state_layout.rows(states)
            self._states = self._states.extended(rows, np.empty(len(rows), np.uint32))
            self._mark_terminals()

    def actions(self, count: int) -> Labels:
        labels = self._action_layout.labels("action", self._actions.rows[:count])
        if self._listed is None:
            return Labels("action", list(labels))
        return Labels("action", [self._listed[position] for position in labels])

    def new_buffer(self) -> RowBuffer:
        return RowBuffer()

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
            rounds = run(*self._loop)(*self._arguments(waiting, time, buffer, budget))
        except MemoryError:
            raise
        except Exception as error:
            self._check_source(waiting[cursor[DONE]], time, buffer)
            source = self._source_name(waiting[cursor[DONE]], buffer)
            raise ModelError(f"In {source} the functions raised {error!r}.") from error
        self._small_rounds += rounds - (cursor[OUTCOMES] - buffer.outcomes) // 256
        self._small_rounds = max(self._small_rounds, 0)
        buffer.pairs, buffer.outcomes = int(cursor[PAIRS]), int(cursor[OUTCOMES])
        if cursor[WANTED] > MAX_OUTCOMES_PER_STATE:
            raise too_many_outcomes(self._source_name(waiting[cursor[DONE]], buffer))
        if cursor[WANTED]:
            self._new_scratch(2 * int(cursor[WANTED]))
        return int(cursor[DONE])

    def _label(self, number: int) -> Label:
        return self.states(number, number + 1)[0]

    def _sources(self, buffer: RowBuffer) -> Numbering:
        """Return the numbering of whatever `outcomes` is called for."""
        return self._states

    def _check_source(self, number: int, time: int, buffer: RowBuffer) -> None:
        self._description.check_state(self._label(number), time)

    def _source_name(self, number: int, buffer: RowBuffer) -> str:
        return f"state {self._label(number)!r}"

    def _prepare(self, functions: Functions, action: Any) -> tuple[Functions, Any]:
        """Return the functions that give the rows, and the type of action that they take."""
        return functions, action

    def _compile(self) -> None:
        description, state = self._description, self.state_layout
        actions = compile_function(description.actions) if callable(description.actions) else None
        self._action_list: Any = np.empty(0, np.int64)
        if actions is None:
            self._action_list = _loopable(cast(Sequence[Label], self._listed))
            legal = numba.typeof(self._action_list)
        else:
            legal = result_type(actions, description.actions_take_time, state.type)
        action = item_type(legal, "actions")
        self._action_layout = LabelLayout.of_type(numba.int64 if actions is None else action)
        self._actions = Numbering.of(self._action_layout.empty())
        terminal = description.terminal
        functions = Functions(
            source=state,
            call=compile_function(description.outcomes),
            call_takes_time=description.outcomes_take_time,
            actions=actions,
            actions_take_time=description.actions_take_time,
            action=self._action_layout,
            is_terminal=compile_function(terminal) if callable(terminal) else None,
        )
        functions, action = self._prepare(functions, action)
        arguments = [functions.source.type] + [action] * (action is not None)
        results = result_type(functions.call, functions.call_takes_time, *arguments)
        self._measure_names = measure_names(item_type(results, "outcomes"), 3)
        self._loop = emitter(functions, state, len(self._measure_names)), action is not None
        self._new_scratch(_BATCH_OUTCOMES)
        buffer = self.new_buffer()
        self._make_room(buffer, 1)
        _rounds(*self._loop)(*self._arguments(np.empty(0, np.uint32), 0, buffer, 1))

    def _new_scratch(self, size: int) -> None:
        self._action_parts = self._action_layout.empty(size)
        self._next_parts = self.state_layout.empty(size)

    def _make_room(self, buffer: RowBuffer, budget: int) -> None:
        batch = len(self._next_parts)
        buffer.add_measures(self._measure_names)
        buffer.reserve(batch + budget // 16, batch + budget)
        self._states = self._states.with_room(2 * batch)
        self._actions = self._actions.with_room(2 * batch)
        if len(self._as_terminal) < len(self._states.rows):
            self._mark_terminals()

    def _mark_terminals(self) -> None:
        self._as_terminal = np.full(len(self._states.rows), ABSENT, np.uint32)
        if self._terminals.size[0]:
            known = self._as_terminal[: self.state_count]
            number_rows(self._terminals, self._states.numbered, known, False)

    def _arguments(
        self, waiting: Indices, time: int, buffer: RowBuffer, budget: int
    ) -> tuple[Any, ...]:
        tables = (self._sources(buffer), self._states, self._actions, self._terminals)
        per_pair = (buffer.state, buffer.action, buffer.first_outcome)
        measures = buffer.measures.view(np.int64)
        per_outcome = (buffer.next_state, buffer.probability, buffer.reward, measures)
        scratch = (self._cursor, self._as_terminal, self._action_parts, self._next_parts)
        return waiting, time, budget, self._action_list, tables, per_pair, per_outcome, scratch


@lru_cache(maxsize=16)
def _rounds(emit: Any, takes_action: bool) -> Any:
    """Return the loop that emits rows and numbers them in turn, and counts its rounds."""
    number = cast(Kernel, number_rows).dispatcher

    def run(waiting, time, budget, listed, tables, per_pair, per_outcome, scratch):  # type: ignore[no-untyped-def]
        sources, states, actions, terminals = tables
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
                waiting, time, listed, sources.rows, sources.size[0], as_terminal, cursor,
                pair_state, first_outcome, probability, reward, measures, action_parts, next_parts,
            )  # fmt: skip
            if takes_action:
                number(actions, action_parts, pair_action[pairs : cursor[PAIRS]], True)
            number(states, next_parts, next_state[outcomes : cursor[OUTCOMES]], True)
            if terminals.size[0]:
                number(terminals, states.rows[known:], as_terminal[known : states.size[0]], False)
            rounds += 1
            if cursor[DONE] == done or cursor[WANTED]:
                return rounds

    return run


@lru_cache(maxsize=16)
def _compiled_rounds(emit: Any, takes_action: bool) -> Any:
    return numba.njit(_rounds(emit, takes_action), nogil=True, no_cfunc_wrapper=True)


def compile_function(function: Any) -> Any:
    if is_jitted(function):
        return callable_from_kernels(function)
    if not inspect.isfunction(function):
        raise NotCompilableError(f"Numba cannot compile {function!r}")
    return numba.njit(function, boundscheck=True)


def result_type(function: Any, takes_time: bool, *arguments: Any) -> Any:
    return return_type(function, *arguments, **({"time": numba.int64} if takes_time else {}))


def _loopable(actions: Sequence[Label]) -> Any:
    """Return a sequence of actions in a form over which compiled code can loop."""
    kinds = set(map(type, actions))
    return np.array(actions) if kinds in ({int}, {float}) else tuple(actions)


def _first_reason(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    reasons = [line for line in lines if "TypingError: " in line]
    return (reasons or [line for line in lines if not line.startswith("Failed in")] or [""])[0]
