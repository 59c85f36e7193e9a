"""Counting how often a log shows each outcome."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.jit.decorators import inlined, lean
from bellmark.jit.prefetch import prefetch
from bellmark.models.assemble.normalise import number_pairs, sort_keys
from bellmark.models.builders.logs.transitions import Positions, Transitions

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_AHEAD = 16


class _Steps(NamedTuple):
    action: Positions
    next_state: Positions
    done: Bools
    reward: NDArray[np.uint64]  # The bits of a float.


class Outcomes(NamedTuple):
    """The distinct steps of a log, by state and then by first appearance."""

    step: Indices  # The first logged step with each outcome.
    state: Positions
    pair: Indices
    action: Positions
    next_state: Positions
    done: Bools
    reward: Floats
    times_seen: Floats
    weight: Floats
    measures: Floats  # [outcomes, measures]: the mean over each outcome's steps

    def only(self, kept: Bools) -> "Outcomes":
        return self if kept.all() else Outcomes._make(column[kept] for column in self)

    def pair_totals(self, amounts: Floats) -> Floats:
        """Return for each outcome the sum over all those of its pair."""
        return np.bincount(self.pair, amounts).astype(float)[self.pair]


def count_outcomes(log: Transitions) -> Outcomes:
    size = len(log.state)
    first, order = sort_keys(log.state.view(np.uint32), len(log.states))
    order = np.arange(size, dtype=np.uint32) if order is None else order
    slots = np.zeros(4 * int(np.diff(first).max()), np.uint32)
    step, outcome = np.empty(size, np.uint32), np.empty(size, np.uint32)
    bits = (log.reward + 0.0).view(np.uint64)  # The sum turns -0.0 into 0.0.
    steps = _Steps(log.action, log.next_state, log.done, bits)
    distinct, seen = _Steps._make(map(np.empty_like, steps)), np.zeros(size)
    _number(first, order, steps, slots, distinct, step, seen, outcome)
    count = first[-1]
    action, next_state, done, bits = _Steps._make(column[:count] for column in distinct)
    step, seen = step[:count], seen[:count]
    pair = np.empty(count, np.uint32)
    number_pairs(first, action.view(np.uint32), np.full(len(log.actions), -1), pair)
    weight: Floats = seen
    if log.weight is not None:
        weight = np.bincount(outcome, log.weight.take(order)).astype(float)
    means = np.empty((count, len(log.measures)))
    for mean, amount in zip(means.T, log.measures.values(), strict=True):
        weighted = amount if log.weight is None else amount * log.weight
        mean[:] = np.bincount(outcome, weighted.take(order)) / weight
    state = np.repeat(np.arange(len(log.states), dtype=np.int32), np.diff(first))
    reward = bits.view(float)
    return Outcomes(step, state, pair, action, next_state, done, reward, seen, weight, means)


@lean
def _number(
    first: Indices,
    order: Indices,
    steps: _Steps,
    slots: Indices,
    distinct: _Steps,
    first_step: Indices,
    seen: Floats,
    outcome: Indices,
) -> None:
    """Number each state's distinct outcomes in a hash table, which stays small enough to be quick.

    `first` says where each state's steps begin in `order`, and is changed to where its outcomes
    do. A slot holds an outcome's number + 1, and is free if that belongs to an earlier state.
    """
    count = 0
    for state in range(len(first) - 1):
        begin, end, earlier = first[state], first[state + 1], count
        first[state] = count
        size = np.uint64(2) * np.uint64(end - begin)
        for at in range(np.int64(begin), np.int64(end)):
            row, later = order[at], np.int64(order[min(at + _AHEAD, len(order) - 1)])
            prefetch(steps.action, later)
            prefetch(steps.next_state, later)
            prefetch(steps.reward, later)
            action, next_state, done, reward = _step_at(steps, row)
            key = ((np.uint64(action) << _HALF) + np.uint64(next_state + 1)) * _MIXER
            key = (key ^ reward ^ (reward >> _HALF)) * _MIXER
            slot = np.int64(((key >> _HALF) * size) >> _HALF)
            while slots[slot] > earlier:
                if _step_at(distinct, slots[slot] - 1) == (action, next_state, done, reward):
                    break
                slot += 1
            if slots[slot] <= earlier:
                distinct.action[count], distinct.next_state[count] = action, next_state
                distinct.done[count], distinct.reward[count] = done, reward
                first_step[count] = row
                count += 1
                slots[slot] = count
            outcome[at] = slots[slot] - 1
            seen[outcome[at]] += 1
    first[-1] = count


@inlined
def _step_at(steps: _Steps, row: int) -> tuple[Any, ...]:
    return steps.action[row], steps.next_state[row], steps.done[row], steps.reward[row]
