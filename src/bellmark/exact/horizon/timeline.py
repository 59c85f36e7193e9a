"""The optimal values and pairs at every time up to a horizon, in O(sqrt(horizon)) memory."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import FiniteHorizon
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.rows import Rows, widest_gap
from bellmark.core.system.threads import in_parallel
from bellmark.core.two_stage import TwoStageMDP, two_stage
from bellmark.exact.bellman.advantages import best_by_state, reward_errors
from bellmark.exact.horizon.backward_induction import (
    BackupCache,
    InductionState,
    SecondStage,
    StepBuffer,
    StepParameters,
    SweepSummary,
    back_up_second_stage,
    finish_step,
    sweep_states,
    take_steps,
)
from bellmark.exact.horizon.stencils import measure_runs
from bellmark.exact.partition import partition_states

_MAX_STORED = 1_000_000  # states times steps
# A rounding error this large means that the values are close to overflow.
_OVERFLOWING = 1e270
_OUTCOMES_PER_CALL = 20_000_000  # Between calls, Python can see Ctrl-C.
_MARGIN = 1 + 1e-6  # for the rounding of the bound itself


class _Step(NamedTuple):
    rows: Rows
    second: SecondStage | None
    parameters: StepParameters
    parts: list[tuple[int, int]]
    runs: Indices


class Timeline:
    """Backward induction from the `final` values.

    A short horizon is stored whole. A long one stores one step in every sqrt(horizon) and
    recomputes the others on request, so that reading all times in order costs one more solve.
    """

    switched: Bools  # [states]: whether the best pair differs from one time to another

    def __init__(
        self,
        model: MDP | Callable[[int], MDP],
        final: Floats,
        objective: FiniteHorizon,
        tolerance: float,
    ) -> None:
        self.horizon = horizon = objective.horizon
        # The values and pairs at every earlier time are the same as at this one.
        self.constant_until = 0
        self.error = 0.0  # a bound on the rounding error of every value
        self._model = model
        self._discount = objective.discount
        self._tolerance = tolerance
        self._largest_final = float(abs(final).max(initial=0.0))
        self._homogeneous = None if callable(model) else self._step(0)
        self._stride = horizon if horizon * len(final) <= _MAX_STORED else math.isqrt(horizon)
        self._stored = [(final, 0.0)]  # values and offset, every `_stride` steps

    def compute(self) -> Iterator[int]:
        """Work back from the horizon and yield the times reached: each one if the model varies."""
        length = self.horizon + 1 if self._stride == self.horizon else 2
        carry, buffer, cache = self._resume(0, length)
        self.switched = buffer.switched
        while carry.steps < self.horizon and not self.constant_until:
            stop = min(len(self._stored) * self._stride, self.horizon)
            carry = self._advance(carry, buffer, cache, stop)
            if carry.steps % self._stride == 0:
                self._stored.append((buffer.values[carry.steps % length].copy(), carry.offset))
            self._buffered = (range(carry.steps - length + 1, carry.steps + 1), buffer)
            self.error = _MARGIN * float(carry.worst_error)
            if not self.error < _OVERFLOWING:
                raise BellmarkError("The values are too large for float64. Use larger units.")
            if carry.is_fixed_point and self._homogeneous is not None:
                self._stop_at_fixed_point(self._homogeneous.parameters, carry)
            yield self.horizon - carry.steps

    def values(self, time: int) -> Floats:
        step = self.horizon - max(time, self.constant_until)
        if step % self._stride == 0:
            values, offset = self._stored[step // self._stride]
            return values + offset
        buffer = self._buffer_with(step)
        row = step % len(buffer.offsets)
        return np.asarray(buffer.values[row] + buffer.offsets[row])

    def pairs(self, time: int) -> Indices:
        step = self.horizon - max(time, self.constant_until)
        buffer = self._buffer_with(step)
        pairs: Indices = buffer.pairs[step % len(buffer.offsets)]
        return pairs

    def changes(self) -> Iterator[int]:
        """Yield in order the times at which some state's pair differs from the time before."""
        time = self.constant_until
        previous = self.pairs(time).copy()
        while time + 1 < self.horizon:
            buffer = self._buffer_with(self.horizon - time - 1)
            steps = np.arange(self.horizon - time - 1, max(self._buffered[0].start, 1) - 1, -1)
            pairs = np.vstack([previous, buffer.pairs[steps % len(buffer.offsets)]])
            yield from (self.horizon - steps[(pairs[1:] != pairs[:-1]).any(axis=1)]).tolist()
            time, previous = time + len(steps), pairs[-1]

    def _buffer_with(self, step: int) -> StepBuffer:
        steps, buffer = self._buffered
        if step not in steps:
            carry, buffer, cache = self._resume((step - 1) // self._stride, self._stride + 1)
            steps = range(carry.steps + 1, min(carry.steps + self._stride, self.horizon) + 1)
            while carry.steps < steps[-1]:
                carry = self._advance(carry, buffer, cache, steps[-1])
            self._buffered = (steps, buffer)
        return buffer

    def _resume(self, index: int, length: int) -> tuple[InductionState, StepBuffer, BackupCache]:
        values, offset = self._stored[index]
        steps, shape = index * self._stride, (length, len(values))
        buffer = StepBuffer(
            np.empty(shape), np.empty(length), np.empty(shape, np.uint32), np.zeros(shape[1], bool)
        )
        buffer.values[steps % length] = values
        carry = InductionState(steps, offset, float(values.min()), float(values.max()), wait=0)
        homogeneous = self._homogeneous
        # Action elimination still reads at least one pair in each state.
        if homogeneous is not None and homogeneous.parameters.break_even > len(values):
            return carry, buffer, BackupCache.of(homogeneous.runs, homogeneous.rows)
        runs = np.empty(0, np.uint32) if homogeneous is None else homogeneous.runs
        return carry._replace(wait=self.horizon + 1), buffer, BackupCache.of(runs)

    def _advance(
        self, carry: InductionState, buffer: StepBuffer, cache: BackupCache, stop: int
    ) -> InductionState:
        """Take at least one step toward `stop`."""
        step = self._homogeneous or self._step(self.horizon - carry.steps - 1)
        rows, second, parameters, parts, _ = step
        if len(parts) == 1:
            every = rows if second is None else second.rows
            more = _OUTCOMES_PER_CALL // (len(every.next_state) + len(every.first_pair))
            stop = min(stop, carry.steps + 1 + (more if self._homogeneous else 0))
            return take_steps(rows, second, parameters, carry, buffer, cache, stop)
        ahead = buffer.values[carry.steps % len(buffer.offsets)]
        if second is not None:
            back_up_second_stage(second, ahead)
            ahead = second.values
        found = in_parallel(
            lambda part: sweep_states(rows, ahead, parameters, carry, buffer, cache, *part), parts
        )
        lows, highs, leasts, mosts, reads = zip(*found, strict=True)
        summary = SweepSummary(min(lows), max(highs), min(leasts), max(mosts), sum(reads))
        return finish_step(parameters, carry, summary)

    def _step(self, time: int) -> _Step:
        mdp = self._model(time) if callable(self._model) else self._model
        if isinstance(mdp, PostDecisionMDP):
            mdp = two_stage(mdp, reward_errors(mdp))
        rows, second, terms = mdp.rows, None, int(widest_gap(mdp.rows.first_outcome))
        if isinstance(mdp, TwoStageMDP):
            rows, second = mdp.decisions, SecondStage(mdp.rows, np.empty(len(mdp.states)))
            terms += int(widest_gap(rows.first_outcome))
        # Half an ulp for each term and the discount, and an ulp per term for the row's total.
        sum_error = (1.5 * terms + 1) * EPSILON
        drift = self._tolerance / (16 * (sum_error + 2 * EPSILON) * self._weight(self.horizon))
        runs = np.empty(0 if callable(self._model) else rows.state_count, np.uint32)
        in_runs = measure_runs(rows, runs) / len(runs) if len(runs) else 0.0
        parameters = StepParameters(
            self._discount, sum_error, self._reward_error(mdp), drift, _break_even(rows, in_runs)
        )
        parts = partition_states(rows.first_pair, len(rows.next_state))
        return _Step(rows, second, parameters, parts, runs)

    def _reward_error(self, mdp: MDP) -> float:
        """Return a bound on the rewards' errors, ignoring penalties that are never optimal."""
        weight = self._weight(self.horizon)
        if callable(self._model) or mdp.reward_error * weight <= self._tolerance / 8:
            return mdp.reward_error
        rewards = mdp.rows.reward
        best = abs(best_by_state(mdp.rows, rewards)).max() + mdp.reward_error
        # No value exceeds this in magnitude, so a pair with a much lower reward is never optimal.
        scale = (weight + 1) * best + self._largest_final
        return float(reward_errors(mdp).max(where=rewards >= -4 * scale, initial=0.0))

    def _stop_at_fixed_point(self, parameters: StepParameters, carry: InductionState) -> None:
        """At a fixed point, add the rounding error of the remaining, identical steps."""
        self.constant_until = self.horizon - carry.steps
        unchanged = SweepSummary(carry.low, carry.high, 0.0, 0.0, 0)
        repeat = finish_step(parameters, carry._replace(error=0.0), unchanged)
        self.error += _MARGIN * float(repeat.error) * self._weight(self.constant_until)

    def _weight(self, steps: int) -> float:
        """Return a bound on the sum of the first `steps` powers of the discount."""
        return steps if self._discount == 1 else min(steps, 1 / (1 - self._discount))


def _break_even(rows: Rows, in_runs: float) -> float:
    """Return how many pairs, read at random, take as long as reading all pairs in order."""
    pairs, outcomes = len(rows.reward), len(rows.next_state)
    # In units of one outcome: a pair costs 2 more in order and 8 more out of it.
    return (outcomes + 2 * pairs) * (1 - 0.7 * in_runs) / (outcomes / max(pairs, 1) + 8)
