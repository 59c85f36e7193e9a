"""Exploring a model with post-decision states by calling the user's functions from Python."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label
from bellmark.models.reachability.description import (
    MAX_OUTCOMES_PER_STATE,
    inconsistent,
    too_many_outcomes,
)
from bellmark.models.reachability.plain import (
    Batch,
    Calls,
    PlainExplorer,
    packed,
    packed_amounts,
    record_measures,
    store_measures,
)
from bellmark.models.reachability.post_decision_buffer import Decisions, PostDecisionBuffer
from bellmark.models.reachability.row_buffer import RowBuffer


class _PostStates(list[Label]):
    def __init__(self) -> None:
        self.numbers: dict[Label, int] = {}
        self.origins: list[tuple[Label, Label]] = []  # The first state and action that led to each.

    def __deepcopy__(self, memo: object) -> "_PostStates":
        """Share the labels, since a copy of one need not equal it."""
        twin = copy(self)
        twin.numbers, twin.origins = self.numbers.copy(), self.origins.copy()
        return twin


class _Pairs(NamedTuple):
    """What `post_decision` returned for a few states."""

    counts: list[int]  # for each state
    actions: list[Label]
    post_states: list[int]
    rewards: list[float]
    measures: defaultdict[str, list[Any]]


class PlainPostDecisionExplorer(PlainExplorer):
    def new_buffer(self) -> RowBuffer:
        return PostDecisionBuffer(_PostStates())

    def expand(
        self, waiting: range | Indices, time: int, buffer: RowBuffer, budget: int, limit: int
    ) -> int:
        buffer = cast(PostDecisionBuffer[_PostStates], buffer)
        description, posts, first_row = self._description, buffer.post_states, buffer.pairs
        numbers = waiting[: 0 if buffer.decided else budget]
        numbers = numbers if isinstance(numbers, range) else numbers.tolist()
        pairs, rows = _Pairs([], [], [], [], defaultdict(list)), Batch.empty()
        outcomes, actions_of, post_decision = description.functions_at(time)
        calls = Calls(posts, lambda post, _: outcomes(post), [None], None, None)
        is_terminal = description.is_terminal if description.terminal else None
        listed: Any = description.actions

        def draw() -> bool:
            """Ask for the outcomes of new post-decision states, and return whether that was all."""
            self._call(calls, range(first_row + len(rows.ends), len(posts)), budget, limit, rows)
            return first_row + len(rows.ends) == len(posts)

        try:
            draw()
            for number in numbers:
                if number >= len(self._found) or len(pairs.rewards) >= budget:
                    break
                state, known = self._found[number], len(posts)
                pairs.counts.append(0)
                if is_terminal is None or not is_terminal(state):
                    legal = listed if actions_of is None else _bounded(actions_of(state), state)
                    pairs.counts[-1] = len(legal)
                    _decide(post_decision, state, legal, posts, pairs)
                if len(posts) > known and not draw():
                    break
            self._store_pairs(numbers, pairs, buffer.decisions)
            self._store(range(first_row, len(posts)), rows, buffer)
        except (ModelError, MemoryError):
            raise
        except Exception as error:
            for number in numbers[: len(pairs.counts)]:
                description.check_state(self._found[number], time)
            for row in range(first_row, first_row + len(rows.first_pair)):
                description.check_post_state(posts[row], time, *posts.origins[row])
            raise inconsistent(error) from error
        buffer.decided += len(pairs.counts)
        return buffer.take_done()

    def _store_pairs(self, waiting: Sequence[int], pairs: _Pairs, decisions: Decisions) -> None:
        states = packed(waiting[: len(pairs.counts)], np.uint32)
        place = decisions.extend(states, packed(pairs.counts, np.uint32))
        decisions.action[place] = self._numbered(pairs.actions)
        decisions.post_state[place] = packed(pairs.post_states, np.uint32)
        decisions.reward[place] = packed_amounts(pairs.rewards)
        store_measures(pairs.measures, decisions, place.start)


def _bounded(actions: Any, state: Label) -> list[Label]:
    legal = list(islice(actions, MAX_OUTCOMES_PER_STATE + 1))
    if len(legal) > MAX_OUTCOMES_PER_STATE:
        raise too_many_outcomes(f"state {state!r}")
    return legal


def _decide(
    post_decision: Any, state: Label, legal: Sequence[Label], posts: _PostStates, pairs: _Pairs
) -> None:
    """Call `post_decision` for each of a state's actions. This is the hot loop."""
    _, actions, post_states, rewards, measures = pairs
    number_of, has_measures = posts.numbers.get, bool(measures)
    actions += legal
    for action in legal:
        decision = post_decision(state, action)
        if not has_measures:
            try:
                post, reward = decision
            except ValueError:
                has_measures = True
        if has_measures:
            post, reward = decision[:2]
            if len(decision) > 2:
                record_measures(measures, len(rewards), *decision[2:])
        number = number_of(post)
        if number is None:
            number = posts.numbers[post] = len(posts)
            posts.append(post)
            posts.origins.append((state, action))
        post_states.append(number)
        rewards.append(reward)
