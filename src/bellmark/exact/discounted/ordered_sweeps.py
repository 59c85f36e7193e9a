"""Modified policy iteration by Gauss-Seidel sweeps, outward from a model's goals."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.core.system.threads import in_parallel
from bellmark.exact.bellman.gauss_seidel import greedy_pair
from bellmark.exact.linalg.short_rows import row_slots, short_product
from bellmark.jit.decorators import inlined, lean

_ROUNDS = 3  # in a batch
_POLICY_SWEEPS = 7  # in a round, after its greedy sweep
_TRIAL_BATCHES = 3
_MAX_BATCHES_LEFT = 24  # More would cost more than policy iteration does.
_MIN_STATES_TO_SPLIT = 20_000


class _Policy(NamedTuple):
    """The greedy pairs as value = constant + weights * next values, with self-loops solved."""

    first: Indices  # [states + 1]
    stop: Indices  # [states]
    next_state: Indices
    weight: Floats
    constant: Floats
    pair: Indices


class OrderedSweeps:
    """Forward sweeps of a model whose states are numbered by their distance from the goals.

    Values converge in that order, so each sweep skips the leading states that have converged. A
    greedy sweep is followed by cheaper ones of its policy. It is split into two halves that do not
    see each other's changes, so the result does not depend on the number of threads.
    """

    def __init__(self, rows: Rows, discount: float, offset: float, threshold: float) -> None:
        states, first = rows.state_count, row_slots(rows)
        self._rows = rows
        self._discount = discount
        self._offset = offset  # taken from each reward
        self._threshold = threshold  # A smaller change counts as converged.
        self._policy = _Policy(
            first,
            stop=np.empty(states, np.uint32),
            next_state=np.empty(first[-1], np.uint32),
            weight=np.empty(first[-1]),
            constant=np.empty(states),
            pair=np.full(states, NO_PAIR - 1),
        )
        self.values, self._far_values = np.zeros(states), np.zeros(states)
        self._batches = 0
        self._front, self._advance, self._change = 0, 0, math.inf
        self.is_promising = True

    @property
    def has_converged(self) -> bool:
        return self._front == len(self.values)

    def run(self) -> None:
        """Do a batch of sweeps."""
        states, first = len(self.values), 0
        for _ in range(_ROUNDS):
            change, front = self._greedy_sweep(first)
            if front == states:
                break
            _sweep_policy(self._policy, self.values, self._threshold, front)
            first = _behind(front, states)
        self._predict(front, change)

    def _greedy_sweep(self, first: int) -> tuple[float, int]:
        near, far, states = self.values, self._far_values, len(self.values)
        inputs = self._rows, self._discount, self._offset, self._threshold, self._policy
        if states - first < _MIN_STATES_TO_SPLIT:
            return _improve(*inputs, near, first, states)
        split, far[:] = (first + states) // 2, near
        halves = [(near, first, split), (far, split, states)]
        changes, fronts = zip(
            *in_parallel(lambda half: _improve(*inputs, *half), halves), strict=True
        )
        near[split:] = far[split:]
        return max(changes), min(fronts)

    def _predict(self, front: int, change: float) -> None:
        """Predict convergence from the front's advance and the fall in the largest change."""
        self._batches += 1
        left = _MAX_BATCHES_LEFT
        advance = front - self._front
        advancing = front + left * advance >= self._rows.state_count
        advancing |= advance > 1.3 * self._advance + 16  # A front accelerates as it spreads.
        falling = change * min(change / self._change, 1.0) ** left <= self._threshold
        finished_before = self.has_converged
        self.is_promising = not finished_before and (
            self._batches < _TRIAL_BATCHES or advancing or falling
        )
        self._front, self._advance, self._change = front, max(advance, 0), change or math.inf


@inlined
def _behind(front: int, states: int) -> int:
    """Return where a sweep starts. Converged states just behind the front may change again."""
    return max(front - states // 64 - 16, 0)


@lean
def _improve(
    rows: Rows,
    discount: float,
    offset: float,
    threshold: float,
    policy: _Policy,
    values: Floats,
    first: int,
    stop: int,
) -> tuple[float, int]:
    """Return the largest change, and the first state whose change was above `threshold`."""
    largest, front = 0.0, len(values)
    for state in range(np.uint32(first), np.uint32(stop)):
        pair = greedy_pair(rows, discount, values, state)[1]
        if pair != policy.pair[state]:
            _load(rows, discount, offset, policy, state, pair)
        change = _update(policy, values, state)
        largest = max(largest, change)
        if change > threshold:
            front = min(front, int(np.int64(state)))
    return largest, front


@inlined
def _load(
    rows: Rows, discount: float, offset: float, policy: _Policy, state: int, pair: np.uint32
) -> None:
    entry, reward, leaving = policy.first[state], 0.0, 0.0
    if pair != NO_PAIR:
        reward = rows.reward[pair]
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            if rows.next_state[outcome] != state:
                policy.next_state[entry] = rows.next_state[outcome]
                policy.weight[entry] = rows.probability[outcome]
                entry, leaving = np.uint32(entry + 1), leaving + rows.probability[outcome]
    visits = 1 / (1 - discount + discount * leaving)
    for written in range(policy.first[state], entry):
        policy.weight[written] *= discount * visits
    policy.pair[state], policy.stop[state] = pair, entry
    policy.constant[state] = (reward - offset) * visits


@inlined
def _update(policy: _Policy, values: Floats, state: int) -> float:
    """Update a state's value, and return the size of the change."""
    row = policy.weight, policy.next_state, policy.first[state], policy.stop[state]
    before, values[state] = values[state], short_product(*row, values, policy.constant[state])
    return float(abs(values[state] - before))


@lean
def _sweep_policy(policy: _Policy, values: Floats, threshold: float, front: int) -> None:
    for _ in range(_POLICY_SWEEPS):
        first, front = _behind(front, len(values)), len(values)
        for state in range(np.uint32(first), np.uint32(len(values))):
            if _update(policy, values, state) > threshold:
                front = min(front, int(np.int64(state)))
