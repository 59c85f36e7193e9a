"""The loop that Numba compiles around a user's own compiled functions.

It is compiled again for each model, since a cache could not see what the user's code depends on.
So it does as little as it can, and leaves the numbering of states to a kernel that is cached.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
from numba import types

from bellmark.jit.words import row_accessors
from bellmark.models.reachability.description import MAX_OUTCOMES_PER_STATE
from bellmark.models.reachability.numbering import ABSENT

# What `cursor` holds: how many of the waiting states are done, the pairs and outcomes written,
# and how many pairs or outcomes the next state needs room for, if it has overflowed.
DONE, PAIRS, OUTCOMES, WANTED = range(4)

_MISMATCH = "{found} is not shaped like {expected}"


def example_label(width: int | None) -> int | tuple[int, ...]:
    """Return an integer if there is no width, or else a tuple of that many."""
    return 0 if width is None else (0,) * width


def width_of(label: Any) -> int | None:
    """Return the length of a Numba tuple type, or None for an integer type."""
    parts = label.types if isinstance(label, types.BaseTuple) else [label]
    if not parts or not all(isinstance(part, types.Integer | types.Boolean) for part in parts):
        raise numba.TypingError(f"{label} is neither an integer nor a tuple of integers")
    return len(parts) if isinstance(label, types.BaseTuple) else None


def item_type(iterable: Any, function: str) -> Any:
    """Return the Numba type of the items in what a function returns."""
    if not isinstance(iterable, types.IterableType):
        raise numba.TypingError(f"`{function}` returns {iterable}")
    return iterable.iterator_type.yield_type


def measure_names(result: Any, position: int) -> tuple[str, ...]:
    """Return the fields of the named tuple at a position in a Numba tuple type, if it has one."""
    if not isinstance(result, types.BaseTuple) or len(result) <= position:
        return ()
    if not isinstance(result[position], types.BaseNamedTuple):
        raise numba.TypingError("measures in compiled code must be a named tuple")
    return tuple(result[position].fields)


@lru_cache(maxsize=16)
def emitter(
    outcomes: Any,
    outcomes_take_time: bool,
    actions: Any,
    actions_take_time: bool,
    is_terminal: Any,
    state_width: int | None,
    action_width: int | None,
    measure_count: int,
) -> Callable[..., None]:
    """Return the loop that writes out the rows of waiting states until one does not fit.

    Without a function `actions`, it tries those `listed` and writes their positions.
    """
    load_state, store_state = row_accessors(example_label(state_width), _MISMATCH)
    _, store_action = row_accessors(example_label(action_width), _MISMATCH)
    _, store_measures = row_accessors((0.0,) * max(measure_count, 1), _MISMATCH)
    is_listed, has_test, has_measures = actions is None, is_terminal is not None, measure_count > 0

    def emit(  # type: ignore[no-untyped-def]
        waiting, time, listed, found, found_count, as_terminal, cursor,
        pair_state, first_outcome, probability, reward, measures, action_parts, next_parts,
    ):  # fmt: skip
        pair_base, outcome_base, room = cursor[PAIRS], cursor[OUTCOMES], len(next_parts)
        pairs = written = 0
        while cursor[DONE] < len(waiting) and waiting[cursor[DONE]] < found_count:
            number = waiting[cursor[DONE]]
            state = load_state(found, number)
            is_live = as_terminal[number] == ABSENT
            if has_test:
                is_live = is_live and not is_terminal(state)
            if is_live:
                if is_listed:
                    legal = listed
                elif actions_take_time:
                    legal = actions(state, time=time)
                else:
                    legal = actions(state)
                seen = 0
                for position, action in enumerate(legal):
                    if outcomes_take_time:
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
                                    store_measures(measures, outcome_base + written, amounts)
                            written += 1
                        seen += 1
                        if seen > MAX_OUTCOMES_PER_STATE:
                            break
                    if pairs < room:
                        pair_state[pair_base + pairs] = number
                        first_outcome[pair_base + pairs + 1] = outcome_base + written
                        if is_listed:
                            store_action(action_parts, pairs, position)
                        else:
                            store_action(action_parts, pairs, action)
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

    loop: Callable[..., None] = numba.njit(emit, nogil=True, no_cfunc_wrapper=True)
    return loop
