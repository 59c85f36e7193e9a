"""Exploring a model by calling the user's functions from Python."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.rewards import checked_reward
from bellmark.core.records import field_names
from bellmark.models.reachability.description import (
    MAX_OUTCOMES_PER_STATE,
    Description,
    inconsistent,
    measure_items,
    too_many_outcomes,
)
from bellmark.models.reachability.explorer import PLAIN_LIMIT
from bellmark.models.reachability.row_buffer import MeasureBuffer, RowBuffer


class Batch(NamedTuple):
    """What the functions returned for a few states."""

    first_pair: list[int]  # for each state begun
    actions: list[Label]  # for each pair, unless every state has the same
    ends: list[int]  # for each pair, the outcomes so far
    next_states: list[int]
    probabilities: list[float]
    rewards: list[float]
    measures: defaultdict[str, list[Any]]  # for each name: an outcome, its amount, an outcome...

    @classmethod
    def empty(cls) -> "Batch":
        return cls([], [], [], [], [], [], defaultdict(list))


class Calls(NamedTuple):
    """The calls that give rows: `outcomes(source, action)` for each action of each source."""

    sources: list[Label]  # states, or post-decision states
    outcomes: Any
    listed: Any  # the actions, if there is no `actions_of`
    actions_of: Any
    is_terminal: Any


class PlainExplorer:
    """An `Explorer` for any hashable labels."""

    default_limit = PLAIN_LIMIT
    state_bytes = 200

    def __init__(self, description: Description) -> None:
        self._description = description
        self._found = list(description.seeds)
        self._numbers = {state: number for number, state in enumerate(self._found)}
        self._action_numbers: dict[Label, int] = defaultdict(itertools.count().__next__)

    @property
    def state_count(self) -> int:
        return len(self._found)

    @property
    def action_count(self) -> int:
        return len(self._action_numbers)

    def states(self, first: int, stop: int) -> Labels:
        return Labels("state", _without_numpy(self._found[first:stop]))

    def replace_states(self, first: int, states: Sequence[Label]) -> None:
        for _ in range(first, len(self._found)):
            self._numbers.popitem()
        self._found[first:] = states
        self._numbers.update(zip(states, itertools.count(first)))

    def actions(self, count: int) -> Labels:
        return Labels("action", _without_numpy(list(self._action_numbers)[:count]))

    def new_buffer(self) -> RowBuffer:
        return RowBuffer()

    def expand(
        self, waiting: range | Indices, time: int, buffer: RowBuffer, budget: int, limit: int
    ) -> int:
        numbers = waiting[:budget] if isinstance(waiting, range) else waiting[:budget].tolist()
        description, batch, first = self._description, Batch.empty(), buffer.pairs
        outcomes, actions_of, _ = description.functions_at(time)
        is_terminal = description.is_terminal if description.terminal else None
        calls = Calls(self._found, outcomes, description.actions, actions_of, is_terminal)
        try:
            self._call(calls, numbers, budget, limit, batch)
            self._store(numbers, batch, buffer)
            if actions_of is None:
                actions = np.tile(self._numbered(calls.listed), len(batch.first_pair))
            else:
                actions = self._numbered(batch.actions)
            buffer.action[first : buffer.pairs] = actions[: len(batch.ends)]
        except (ModelError, MemoryError):
            raise
        except Exception as error:
            # The hot loop checks nothing, so go over its states again to find the cause.
            for number in numbers[: len(batch.first_pair)]:
                description.check_state(self._found[number], time)
            raise inconsistent(error) from error
        return len(batch.first_pair)

    def _call(
        self, calls: Calls, waiting: Sequence[int], budget: int, limit: int, batch: Batch
    ) -> None:
        """Call the functions for the waiting sources. This is the hot loop."""
        sources, outcomes, listed, actions_of, is_terminal = calls
        found, numbers, number_of = self._found, self._numbers, self._numbers.get
        first_pair, actions, ends, next_states, probabilities, rewards, measures = batch
        count, written, has_measures = len(found), len(rewards), bool(measures)
        # Python counts down quicker in floats than in large integers.
        limit_per_state = float(MAX_OUTCOMES_PER_STATE)
        for current in waiting:
            if current >= len(sources) or written >= budget:
                return
            first_pair.append(len(ends))
            state = sources[current]
            if is_terminal is not None and is_terminal(state):
                continue
            allowed = limit_per_state
            for action in listed if actions_of is None else actions_of(state):
                for outcome in outcomes(state, action):
                    if not has_measures:
                        try:
                            probability, next_state, reward = outcome
                        except ValueError:
                            has_measures = True
                    if has_measures:
                        probability, next_state, reward = outcome[:3]
                        if len(outcome) > 3 and probability != 0.0:
                            record_measures(measures, len(rewards), *outcome[3:])
                    allowed -= 1.0
                    if allowed < 0.0:
                        kind = "state" if sources is found else "post-decision state"
                        raise too_many_outcomes(f"{kind} {state!r}")
                    if probability != 0.0:
                        number = number_of(next_state)
                        if number is None:
                            number = numbers[next_state] = count
                            found.append(next_state)
                            count += 1
                            if count > limit:
                                return
                        next_states.append(number)
                        probabilities.append(probability)
                        rewards.append(reward)
                written = len(probabilities)
                ends.append(written)
                if actions_of is not None:
                    actions.append(action)

    def _store(self, waiting: Sequence[int], batch: Batch, buffer: RowBuffer) -> None:
        pairs, outcomes = buffer.pairs, buffer.outcomes
        buffer.reserve(len(batch.ends), len(batch.probabilities))
        buffer.pairs += len(batch.ends)
        buffer.outcomes += len(batch.probabilities)
        first_pair = packed([*batch.first_pair, len(batch.ends)], np.int64)
        states = packed(waiting[: len(batch.first_pair)], np.uint32)
        buffer.state[pairs : buffer.pairs] = states.repeat(first_pair[1:] - first_pair[:-1])
        buffer.first_outcome[1:][pairs : buffer.pairs] = packed(batch.ends, np.uint32) + outcomes
        buffer.next_state[outcomes : buffer.outcomes] = packed(batch.next_states, np.uint32)
        buffer.probability[outcomes : buffer.outcomes] = packed(batch.probabilities, np.float64)
        buffer.reward[outcomes : buffer.outcomes] = packed_amounts(batch.rewards)
        store_measures(batch.measures, buffer, outcomes)

    def _numbered(self, actions: Sequence[Label]) -> Indices:
        return packed(list(map(self._action_numbers.__getitem__, actions)), np.uint32)


def store_measures(measures: dict[str, list[Any]], columns: MeasureBuffer, first: int) -> None:
    columns.add_measures(measures)
    for name, entries in measures.items():
        if not isinstance(name, str):
            raise TypeError(name)
        column = columns.measures[first:, columns.measure_names.index(name)]
        column[packed(entries[::2], np.int64)] = packed_amounts(entries[1::2])


def record_measures(measures: defaultdict[str, list[Any]], position: int, given: Any) -> None:
    """Copy the amounts at once, since the user may change a mapping and yield it again."""
    for name, amount in given.items() if type(given) is dict else measure_items(given):
        measures[name] += position, amount


def packed(numbers: Sequence[Any], dtype: type) -> NDArray[Any]:
    if isinstance(numbers, range):
        return np.arange(numbers.start, numbers.stop, dtype=dtype)
    # Faster than NumPy's conversion, and it rejects text and None.
    layout = struct.Struct(f"{len(numbers)}{np.dtype(dtype).char}")
    return np.frombuffer(layout.pack(*numbers), dtype)


def packed_amounts(rewards: list[Any]) -> NDArray[Any]:
    try:
        return packed(rewards, np.float64)
    except struct.error:  # Some may be arrays of size 1.
        return packed([checked_reward(reward) for reward in rewards], np.float64)


def _without_numpy(labels: list[Label]) -> list[Label]:
    """Replace the NumPy scalars that arithmetic leaves in labels with Python's own."""
    kinds = set(map(type, labels))
    if any(issubclass(kind, tuple) for kind in kinds):
        tuples = labels if len(kinds) == 1 else (it for it in labels if isinstance(it, tuple))
        kinds |= set(map(type, itertools.chain.from_iterable(tuples)))
    if not any(issubclass(kind, np.generic) for kind in kinds):
        return labels
    return [_plain(label) for label in labels]


def _plain(label: Label) -> Label:
    if type(label) is tuple:
        return tuple(map(_plain, label))
    if field_names(label):
        return tuple.__new__(type(label), map(_plain, label))
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
