"""Calling the user's functions from Python."""

import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.models.exploring.description import Description
from bellmark.models.exploring.harvest import Harvest


class PlainExplorer:
    """An `Explorer` for any hashable labels."""

    default_limit = 2_000_000
    state_bytes = 200

    def __init__(self, description: Description) -> None:
        self._description = description
        self._found = list(description.seeds)
        self._numbers = {state: number for number, state in enumerate(self._found)}
        self._action_numbers: dict[Label, int] = {}

    @property
    def state_count(self) -> int:
        return len(self._found)

    @property
    def action_count(self) -> int:
        return len(self._action_numbers)

    def states(self, first: int, stop: int) -> Labels:
        return Labels("state", _without_numpy(self._found[first:stop]))

    def actions(self, count: int) -> Labels:
        return Labels("action", _without_numpy(list(self._action_numbers)[:count]))

    def expand(
        self, waiting: range | Indices, time: int, harvest: Harvest, budget: int, limit: int
    ) -> int:
        numbers = waiting if isinstance(waiting, range) else waiting[:budget].tolist()
        begun: list[int] = []
        try:
            _store(harvest, *self._call(numbers, time, budget, limit, begun))
        except (ModelError, MemoryError):
            raise
        except Exception as error:
            # The quick loop checks nothing, so go over its states again to find the cause.
            for number in begun:
                self._description.check_state(self._found[number], time)
            raise ModelError(
                f"The model's functions raised {error!r}, but not when called again. "
                "They must give the same outcomes every time."
            ) from error
        return len(begun)

    def _call(
        self, waiting: Sequence[int], time: int, budget: int, limit: int, begun: list[int]
    ) -> tuple[list[Any], ...]:
        """Run the loop whose time is added to the user's own, and so is written for speed."""
        outcomes, actions_of = self._description.functions_at(time)
        listed: Any = self._description.actions
        is_terminal = self._description.is_terminal if self._description.terminal else None
        found, numbers, action_numbers = self._found, self._numbers, self._action_numbers
        number_of = numbers.get
        pair_states, pair_actions, ends, next_states, chances, rewards = [], [], [], [], [], []
        for current in waiting:
            if current >= len(found) or len(chances) >= budget:
                break
            begun.append(current)
            state = found[current]
            if is_terminal is not None and is_terminal(state):
                continue
            for action in listed if actions_of is None else actions_of(state):
                for chance, next_state, reward in outcomes(state, action):
                    if chance != 0.0:
                        number = number_of(next_state)
                        if number is None:
                            number = numbers[next_state] = len(found)
                            found.append(next_state)
                            if number >= limit:
                                return [], [], [], [], [], []
                        next_states.append(number)
                        chances.append(chance)
                        rewards.append(reward)
                try:
                    pair_actions.append(action_numbers[action])
                except KeyError:
                    pair_actions.append(action_numbers.setdefault(action, len(action_numbers)))
                pair_states.append(current)
                ends.append(len(chances))
        return pair_states, pair_actions, ends, next_states, chances, rewards


def _store(harvest: Harvest, *columns: list[Any]) -> None:
    states, actions, ends, next_states, chances, rewards = columns
    harvest.reserve(len(states), len(chances))
    pairs, outcomes = harvest.pairs, harvest.outcomes
    _write(harvest.state, pairs, states)
    _write(harvest.action, pairs, actions)
    _write(harvest.first_outcome, pairs + 1, ends)
    _write(harvest.next_state, outcomes, next_states)
    _write(harvest.probability, outcomes, chances)
    _write(harvest.reward, outcomes, rewards)
    harvest.pairs += len(states)
    harvest.outcomes += len(chances)
    harvest.first_outcome[pairs + 1 : harvest.pairs + 1] += outcomes


def _write(column: NDArray[Any], at: int, numbers: list[Any]) -> None:
    # Quicker than NumPy's conversion, and it takes no text or None for a number.
    layout = struct.Struct(f"{len(numbers)}{column.dtype.char}")
    column[at : at + len(numbers)] = np.frombuffer(layout.pack(*numbers), column.dtype)


def _without_numpy(labels: list[Label]) -> list[Label]:
    """Replace the NumPy scalars that arithmetic leaves in labels with Python's own."""
    kinds = set(map(type, labels))
    if tuple in kinds:
        tuples = labels if len(kinds) == 1 else (each for each in labels if type(each) is tuple)
        kinds |= set(map(type, chain.from_iterable(tuples)))
    if not any(issubclass(kind, np.generic) for kind in kinds):
        return labels
    return [_plain(label) for label in labels]


def _plain(label: Label) -> Label:
    if type(label) is tuple:
        return tuple(map(_plain, label))
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
