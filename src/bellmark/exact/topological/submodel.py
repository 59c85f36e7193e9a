"""A compact copy of one component. Passes over it read memory in sequence."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.topological.single_states import (
    LARGEST,
    Totals,
    prefetch_rows,
    rounding_error,
)
from bellmark.jit.decorators import inlined


class Submodel(NamedTuple):
    """The component's states come first. Its exits follow, with fixed values and no rows.

    Pairs that risk `-inf` are left out, and the others are repeated until they leave their state.
    So the only self-loops are certain and have no reward.
    """

    rows: Rows
    reward_errors: Floats
    values: Floats
    pairs: Indices  # NO_PAIR stands for staying in the component for ever with no reward
    can_stay: Bools  # whether that is possible

    @classmethod
    def empty(cls, states: int, pairs: int, outcomes: int) -> "Submodel":
        first_pair, policy = np.zeros((2, states + 1), np.uint32)
        reward, errors = np.empty((2, pairs))
        outcome_arrays = np.empty(outcomes, np.uint32), np.empty(outcomes)
        rows = Rows(first_pair, np.zeros(pairs + 1, np.uint32), *outcome_arrays, reward)
        return cls(rows, errors, np.empty(states), policy, np.empty(states, np.bool_))

    def standalone(self, size: int, count: int) -> tuple[Rows, Floats]:
        """Return ordinary rows and their reward errors. Each exit pays its value, and then ends."""
        rows, exits = self.rows, count - size
        pairs = int(rows.first_pair[size])
        outcomes, steps = int(rows.first_outcome[pairs]), np.arange(1, exits + 1)
        whole = Rows.of(
            np.r_[rows.first_pair[: size + 1], pairs + steps, pairs + exits],
            np.r_[rows.first_outcome[: pairs + 1], outcomes + steps],
            np.r_[rows.next_state[:outcomes], np.full(exits, count, np.uint32)],
            np.r_[rows.probability[:outcomes], np.ones(exits)],
            np.r_[rows.reward[:pairs], self.values[size:count]],
        )
        return whole, np.r_[self.reward_errors[:pairs], np.zeros(exits)]


class Numbering(NamedTuple):
    """How a submodel lies in its model."""

    states: Indices  # the original of each state
    pairs: Indices  # the original of each pair
    position: Indices  # for each original state, its number plus 1 while copying, and otherwise 0

    @classmethod
    def empty(cls, states: int, pairs: int) -> "Numbering":
        originals = np.empty(states, np.uint32), np.empty(pairs, np.uint32)
        return cls(*originals, np.zeros(states, np.uint32))


@inlined
def copy_component(
    totals: Totals, members: Indices, model: Submodel, numbering: Numbering
) -> tuple[int, float]:
    """Return the count of states and exits, and the exits' largest error (`inf` on failure)."""
    rows, new, results = totals.rows, model.rows, totals.results
    count, pairs, outcomes, inherited = len(members), 0, 0, 0.0
    for own in range(np.uint32(count)):
        numbering.states[own], numbering.position[members[own]] = members[own], own + 1
        model.values[own] = 0.0
    for own in range(np.uint32(len(members))):
        prefetch_rows(rows, members, own)
        state, model.pairs[own] = members[own], NO_PAIR
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            first, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
            begin, leaving, is_safe = outcomes, 0.0, True
            for outcome in range(first, stop):
                target = rows.next_state[outcome]
                if not numbering.position[target]:
                    if results[target, 0] == -math.inf:
                        is_safe = False
                        continue
                    numbering.states[count], numbering.position[target] = target, count + 1
                    model.values[count], count = results[target, 0], count + 1
                    inherited = max(inherited, results[target, 1])
                new.next_state[np.uint32(outcomes)] = numbering.position[target] - 1
                new.probability[np.uint32(outcomes)] = rows.probability[outcome]
                outcomes += target != state
                leaving += rows.probability[outcome] if target != state else 0.0
            reward = rows.reward[pair]
            error = totals.reward_errors[pair] if len(totals.reward_errors) else 0.0
            if not is_safe or (not leaving and reward < -error):
                outcomes = begin
                continue
            if not leaving and reward == 0:
                new.probability[outcomes], error, outcomes = 1.0, 0.0, outcomes + 1
            elif outcomes - begin < stop - first:
                for outcome in range(begin, outcomes):
                    new.probability[outcome] /= leaving
                if reward or error:
                    error += rounding_error(int(stop - first), abs(reward) + error)
                reward, error = reward / leaving, error / leaving
            if not abs(reward) + error < LARGEST / 2**32:
                inherited = math.inf
            slot = np.uint32(pairs)
            new.reward[slot], model.reward_errors[slot], numbering.pairs[slot] = reward, error, pair
            model.pairs[own] = slot if pair == totals.pairs[state] else model.pairs[own]
            new.first_outcome[slot + 1], pairs = outcomes, pairs + 1
        new.first_pair[own + 1] = pairs
    for state in numbering.states[:count]:
        numbering.position[state] = 0
    return count, inherited


@inlined
def back_up(model: Submodel, pair: int) -> tuple[float, float, float, float]:
    """Return a pair's value, a bound on its error, and its least and greatest next value."""
    rows = model.rows
    first, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
    # The first and last outcomes need no loop. If they are the same, the difference adds nothing.
    last = np.uint32(stop - 1)
    base, value = model.values[rows.next_state[first]], model.values[rows.next_state[last]]
    lowest, highest = min(base, value), max(base, value)
    term = rows.probability[last] * (value - base)
    change, size = rows.reward[pair] + term, abs(rows.reward[pair]) + abs(term)
    for outcome in range(np.uint32(first + 1), last):
        value = model.values[rows.next_state[outcome]]
        lowest, highest = min(lowest, value), max(highest, value)
        term = rows.probability[outcome] * (value - base)
        change, size = change + term, size + abs(term)
    value, error = base + change, model.reward_errors[pair]
    slack = rounding_error(int(stop - first), size + error) + error + EPSILON * abs(value)
    return value, slack, lowest, highest
