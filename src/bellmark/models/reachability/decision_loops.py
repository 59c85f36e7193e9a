"""The loops that Numba compiles around a user's `post_decision`, again for each model."""

from functools import lru_cache
from typing import Any

import numba
import numpy as np

from bellmark.models.reachability.compiled_loop import Functions, legal_actions, measure_store
from bellmark.models.reachability.description import MAX_OUTCOMES_PER_STATE
from bellmark.models.reachability.label_layout import LabelLayout
from bellmark.models.reachability.numbering import ABSENT, number_spare_row


@lru_cache(maxsize=16)
def action_counter(functions: Functions, has_length: bool) -> Any:
    """Return the loop that finds where waiting states' pairs end, until one passes `enough`."""
    load_state, legal = functions.source.accessors()[0], legal_actions(functions)
    is_terminal, has_test = functions.is_terminal, functions.is_terminal is not None

    def count(waiting, edges, done, time, listed, found, as_terminal, enough):  # type: ignore[no-untyped-def]
        while done[0] < len(waiting) and edges[done[0]] < enough:
            number = waiting[done[0]]
            state = load_state(found, number)
            is_live, size = as_terminal[number] == ABSENT, 0
            if has_test:
                is_live = is_live and not is_terminal(state)
            if is_live:
                if has_length:
                    size = len(legal(state, time, listed))
                else:
                    for _ in legal(state, time, listed):
                        size += 1
                        if size > MAX_OUTCOMES_PER_STATE:
                            break
            edges[done[0] + 1] = edges[done[0]] + size
            done[0] += 1

    return numba.njit(count, nogil=True, no_cfunc_wrapper=True)


@lru_cache(maxsize=16)
def pair_emitter(functions: Functions, post_layout: LabelLayout, measure_count: int) -> Any:
    """Return the loop that writes waiting states' pairs, until a numbering might overflow."""
    source, decide, decide_takes_time, actions, _, action_layout, _ = functions
    legal = legal_actions(functions)
    assert action_layout is not None
    load_state, store_measures = source.accessors()[0], measure_store(measure_count)
    load_action, store_action = action_layout.accessors()
    load_post, store_post = post_layout.accessors()
    is_listed, has_measures = actions is None, measure_count > 0

    def emit(  # type: ignore[no-untyped-def]
        waiting, edges, done, time, listed, found, all_actions, all_posts,
        pair_action, post_state, reward, measures,
    ):  # fmt: skip
        action_rows, action_count = all_actions.rows, all_actions.size[0]
        post_rows, post_count = all_posts.rows, all_posts.size[0]
        action_number = post_number = np.uint32(0)
        while done[0] < len(waiting):
            first, stop = edges[done[0]], edges[done[0] + 1]
            if stop - first > min(len(action_rows) - action_count, len(post_rows) - post_count):
                return
            pair = first
            if first < stop:
                state = load_state(found, waiting[done[0]])
                # Labels mostly come in the same order from one state to the next. So one is hashed
                # only if it is not the one that followed the previous label last time.
                for action in legal(state, time, listed):
                    if pair < stop:
                        if decide_takes_time:
                            decision = decide(state, action, time=time)
                        else:
                            decision = decide(state, action)
                        label = pair - first if is_listed else action
                        guess = all_actions.follower[action_number]
                        if guess < action_count and load_action(action_rows, guess) == label:
                            action_number = guess
                        else:
                            store_action(action_rows, action_count, label)
                            action_number = number_spare_row(all_actions, action_number)
                            action_count = all_actions.size[0]
                        guess = all_posts.follower[post_number]
                        if guess < post_count and load_post(post_rows, guess) == decision[0]:
                            post_number = guess
                        else:
                            store_post(post_rows, post_count, decision[0])
                            post_number = number_spare_row(all_posts, post_number)
                            post_count = all_posts.size[0]
                        at = np.uint64(pair)
                        pair_action[at], post_state[at] = action_number, post_number
                        reward[at] = decision[1]
                        if has_measures:
                            store_measures(measures, pair, decision[2])
                    pair += 1
            if pair != stop:
                raise ValueError("`actions` must give the same actions on every call")
            done[0] += 1

    return numba.njit(emit, nogil=True, no_cfunc_wrapper=True)
