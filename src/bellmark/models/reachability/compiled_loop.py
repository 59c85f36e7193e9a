"""The loop that Numba compiles around a user's own compiled functions.

It is compiled again for each model, since a cache could not see what the user's code depends on.
So it does as little as it can, and leaves the numbering of states to a kernel that is cached.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numba
from numba import types

from bellmark.models.reachability.description import MAX_OUTCOMES_PER_STATE
from bellmark.models.reachability.label_layout import LabelLayout, NotCompilableError
from bellmark.models.reachability.numbering import ABSENT

# What `cursor` holds: how many of the waiting states are done, the pairs and outcomes written,
# and how many pairs or outcomes the next state needs room for, if it has overflowed.
DONE, PAIRS, OUTCOMES, WANTED = range(4)


class Functions(NamedTuple):
    """A function to call for each action in each source: a state, or a post-decision state."""

    source: LabelLayout
    call: Any
    call_takes_time: bool
    actions: Any  # None if they are listed. Then their positions are written in their place.
    actions_take_time: bool
    action: LabelLayout | None  # None if `call` takes no action.
    is_terminal: Any


def item_type(iterable: Any, function: str) -> Any:
    """Return the Numba type of the items in what a function returns."""
    if not isinstance(iterable, types.IterableType):
        raise NotCompilableError(f"`{function}` gives {iterable}")
    return iterable.iterator_type.yield_type


def post_state_type(decision: Any) -> Any:
    if not (isinstance(decision, types.BaseTuple) and len(decision) in (2, 3)):
        raise NotCompilableError(f"`post_decision` returns {decision}")
    return decision[0]


def measure_names(result: Any, position: int) -> tuple[str, ...]:
    """Return the fields of the named tuple at a position in a Numba tuple type, if it has one."""
    if not isinstance(result, types.BaseTuple) or len(result) <= position:
        return ()
    if not isinstance(result[position], types.BaseNamedTuple):
        raise NotCompilableError("measures in compiled code must be a named tuple")
    return tuple(result[position].fields)


def legal_actions(functions: Functions) -> Any:
    """Return `legal(source, time, listed)`, which gives the actions to loop over."""
    actions, inline = functions.actions, numba.njit(inline="always")
    if functions.action is None:
        return inline(lambda source, time, listed: range(1))
    if actions is None:
        return inline(lambda source, time, listed: listed)
    if functions.actions_take_time:
        return inline(lambda source, time, listed: actions(source, time=time))
    return inline(lambda source, time, listed: actions(source))


@lru_cache(maxsize=16)
def emitter(functions: Functions, state_layout: LabelLayout, measure_count: int) -> Any:
    """Return the loop that writes out the rows of waiting sources until one does not fit."""
    source, outcomes, outcomes_take_time, actions, _, layout, is_terminal = functions
    legal = legal_actions(functions)
    load_source, store_state = source.accessors()[0], state_layout.accessors()[1]
    store_action: Any = layout and layout.accessors()[1]
    store_measures = measure_store(measure_count)
    is_listed, has_test, has_measures = actions is None, is_terminal is not None, measure_count > 0
    takes_action = layout is not None

    def emit(  # type: ignore[no-untyped-def]
        waiting, time, listed, found, found_count, as_terminal, cursor,
        pair_state, first_outcome, probability, reward, measures, action_parts, next_parts,
    ):  # fmt: skip
        pair_base, outcome_base, room = cursor[PAIRS], cursor[OUTCOMES], len(next_parts)
        pairs = written = 0
        while cursor[DONE] < len(waiting) and waiting[cursor[DONE]] < found_count:
            number = waiting[cursor[DONE]]
            state = load_source(found, number)
            is_live = not takes_action or as_terminal[number] == ABSENT
            if has_test:
                is_live = is_live and not is_terminal(state)
            if is_live:
                seen = 0
                for position, action in enumerate(legal(state, time, listed)):
                    if not takes_action:
                        results = (
                            outcomes(state, time=time) if outcomes_take_time else outcomes(state)
                        )
                    elif outcomes_take_time:
                        results = outcomes(state, action, time=time)
                    else:
                        results = outcomes(state, action)
                    # Leaving a generator early would leak it, so it is run to its end on overflow.
                    for outcome in results:
                        if has_measures:
                            outcome_probability, next_state, outcome_reward, amounts = outcome
                        else:
                            outcome_probability, next_state, outcome_reward = outcome
                        if outcome_probability != 0:
                            if written < room:
                                probability[outcome_base + written] = outcome_probability
                                reward[outcome_base + written] = outcome_reward
                                store_state(next_parts, written, next_state)
                                if has_measures:
                                    store_measures(measures[outcome_base + written], 0, amounts)
                            written += 1
                        seen += 1
                        if seen > MAX_OUTCOMES_PER_STATE:
                            break
                    if pairs < room:
                        pair_state[pair_base + pairs] = number
                        first_outcome[pair_base + pairs + 1] = outcome_base + written
                        if not is_listed:
                            store_action(action_parts, pairs, action)
                        elif takes_action:
                            store_action(action_parts, pairs, position)
                    pairs += 1
                    if seen + position > MAX_OUTCOMES_PER_STATE:
                        cursor[WANTED] = seen + position
                        return
                if pairs > room or written > room:
                    if cursor[PAIRS] == pair_base:
                        cursor[WANTED] = pairs + written
                    return
                cursor[PAIRS], cursor[OUTCOMES] = pair_base + pairs, outcome_base + written
            cursor[DONE] += 1

    return numba.njit(emit, nogil=True, no_cfunc_wrapper=True)


def measure_store(count: int) -> Any:
    """Return the compiled function that stores this many amounts in a row of words."""
    return LabelLayout.of_type(types.UniTuple(types.float64, max(count, 1))).accessors()[1]
