"""The compiled steps of backward induction, with a running bound on their rounding error.

A step gives exactly the same values and pairs whichever actions were eliminated and however many
threads ran, so a step that was not stored can be recomputed.
"""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows, expected_next
from bellmark.exact.bellman.pair_values import PairList, evaluate_pairs
from bellmark.exact.horizon.stencils import SHORTEST_RUN, back_up_run
from bellmark.jit.decorators import inlined, lean

_MAX_WAIT = 128


class StepParameters(NamedTuple):
    """The constants of a step."""

    discount: float
    sum_error: float  # the largest error of an expectation over values of magnitude 1
    reward_error: float
    # Values that are all further than this from 0 are stored relative to their midrange, so that
    # rounding error grows with their span and not with their magnitude.
    drift: float
    break_even: float  # Action elimination saves time if it reads fewer pairs than this.


class StepBuffer(NamedTuple):
    """A ring buffer of recent steps. Step n from the horizon is in row n modulo the length."""

    values: Floats  # [length, states], less the row's offset
    offsets: Floats  # [length]
    pairs: Indices  # [length, states]
    switched: Bools  # [states]: whether the pair has ever differed from one step to the next


class BackupCache(NamedTuple):
    """Data that speeds up the steps of a time-homogeneous model. Any array may be empty."""

    # Adding `InductionState.increase` to one of these gives an upper bound on a pair's value.
    upper_bounds: Floats  # [pairs]
    other_bounds: Floats  # [states]: the highest, apart from the incumbent's
    incumbents: Indices  # [states]: the best pair when the bounds were last used
    runs: Indices  # [states], as in `stencils`
    sums: Floats  # [states]: scratch

    @classmethod
    def of(cls, runs: Indices, rows: Rows | None = None) -> "BackupCache":
        sums = np.empty(len(runs))
        if rows is None:
            return cls(np.empty(0), np.empty(0), np.empty(0, np.uint32), runs, sums)
        pairs = len(rows.reward)
        # A terminal state borrows a neighbour's pair, whose value is then ignored.
        incumbents = np.minimum(rows.first_pair[:-1], pairs - 1)
        return cls(np.full(pairs, np.inf), np.full(len(runs), np.inf), incumbents, runs, sums)


class InductionState(NamedTuple):
    """The state that is carried from one step to the next."""

    steps: int
    offset: float  # of the last row
    low: float  # its range
    high: float
    wait: int  # steps to wait before trying action elimination again
    misses: int = 0  # consecutive steps in which action elimination saved no time
    increase: float = 0.0  # a bound on the increase of any pair's value since the first step
    error: float = 0.0  # in the last row
    worst_error: float = 0.0  # in any row, once its offset is added
    is_fixed_point: bool = False  # whether the last row equals the one before it


class SweepSummary(NamedTuple):
    """The statistics of one step over a range of states."""

    low: float
    high: float
    least_change: float
    most_change: float
    pairs_read: int


class SecondStage(NamedTuple):
    """The post-decision states of a two-stage model, which a step backs up first."""

    rows: Rows  # of both stages
    values: Floats  # [states of both stages]: scratch


@lean
def take_steps(
    rows: Rows,
    second: SecondStage | None,
    parameters: StepParameters,
    carry: InductionState,
    buffer: StepBuffer,
    cache: BackupCache,
    stop: int,
) -> InductionState:
    """Take steps until `stop` have been taken, or until the values reach a fixed point."""
    states = len(buffer.switched)
    while carry.steps < stop:
        ahead = buffer.values[carry.steps % len(buffer.offsets)]
        if second is not None:
            back_up_second_stage(second, ahead)
            ahead = second.values
        summary = sweep_states(rows, ahead, parameters, carry, buffer, cache, 0, states)
        carry = finish_step(parameters, carry, summary)
        if carry.is_fixed_point:
            break
    return carry


@lean
def back_up_second_stage(second: SecondStage, last: Floats) -> None:
    for post in range(len(last), len(second.values)):
        second.values[post] = expected_next(second.rows, second.rows.first_pair[post], last)


@lean
def sweep_states(
    rows: Rows,
    ahead: Floats,
    parameters: StepParameters,
    carry: InductionState,
    buffer: StepBuffer,
    cache: BackupCache,
    first: int,
    stop: int,
) -> SweepSummary:
    """Take the next step for a range of states. `ahead` is what `rows` lead to."""
    last, row = carry.steps % len(buffer.offsets), (carry.steps + 1) % len(buffer.offsets)
    next_values, values, pairs = buffer.values[last], buffer.values[row], buffer.pairs[row]
    states = range(np.uint32(first), np.uint32(stop))
    read = 0
    if carry.wait:
        _back_up_all(rows, parameters.discount, cache, ahead, values, pairs, first, stop)
    else:
        read = _back_up_candidates(
            rows, parameters.discount, cache, carry.increase, ahead, values, first, stop
        )
        for state in states:
            acts = rows.first_pair[state] < rows.first_pair[state + 1]
            pairs[state] = cache.incumbents[state] if acts else NO_PAIR
    if carry.steps:
        for state in states:
            buffer.switched[state] |= pairs[state] != buffer.pairs[last, state]

    offset, shift = _offset_and_shift(parameters, carry)
    buffer.offsets[row] = offset
    low = least = math.inf
    high = most = -math.inf
    for state in states:
        value = values[state] = 0.0 - offset if pairs[state] == NO_PAIR else values[state] - shift
        change = value - next_values[state]
        low, high = low if low < value else value, high if high > value else value
        least, most = least if least < change else change, most if most > change else change
    return SweepSummary(low, high, least, most, read)


@lean
def finish_step(
    parameters: StepParameters, carry: InductionState, summary: SweepSummary
) -> InductionState:
    """Update the state and the error bound, after a step has been taken for every state."""
    offset, shift = _offset_and_shift(parameters, carry)
    size = max(-carry.low, carry.high, -summary.low, summary.high)
    error = parameters.discount * carry.error + parameters.sum_error * max(-carry.low, carry.high)
    error += parameters.reward_error + 2 * EPSILON * (size + abs(shift))
    if parameters.discount != 1:
        error += EPSILON * abs(carry.offset)
    worst_error = max(carry.worst_error, error + EPSILON * (size + abs(offset)))

    increase = carry.increase + parameters.discount * summary.most_change
    increase += 2 * parameters.sum_error * size + 4 * EPSILON * (abs(carry.increase) + 2 * size)
    wait, misses = _back_off(parameters, carry, summary.pairs_read)
    is_fixed_point = summary.least_change == summary.most_change == 0 and offset == carry.offset
    return InductionState(
        carry.steps + 1,
        offset,
        summary.low,
        summary.high,
        wait,
        misses,
        increase,
        error,
        worst_error,
        is_fixed_point,
    )


@inlined
def _offset_and_shift(parameters: StepParameters, carry: InductionState) -> tuple[float, float]:
    """Return the next row's offset, and the shift to subtract from its backed-up values."""
    offset = carry.offset
    has_drifted = offset + carry.low > parameters.drift or offset + carry.high < -parameters.drift
    centre = offset + (carry.low + carry.high) / 2 if has_drifted else 0.0
    return parameters.discount * centre, parameters.discount * centre - parameters.discount * offset


@inlined
def _back_off(
    parameters: StepParameters, carry: InductionState, pairs_read: int
) -> tuple[int, int]:
    """Return the next `wait` and `misses`, backing off while action elimination fails."""
    if carry.wait:
        return carry.wait - 1, carry.misses
    if pairs_read < parameters.break_even:
        return 0, 0
    misses = carry.misses + 1
    # The first step after a wait only renews the upper bounds, so each try takes two.
    return (0 if misses % 2 else min(misses**2, _MAX_WAIT)), misses


@lean
def _back_up_all(
    rows: Rows,
    discount: float,
    cache: BackupCache,
    next_values: Floats,
    values: Floats,
    pairs: Indices,
    first: int,
    stop: int,
) -> None:
    state, sums = first, cache.sums[first:]
    while state < stop:
        end = min(state + cache.runs[state], stop) if len(cache.runs) else state
        if end - state >= SHORTEST_RUN:
            back_up_run(
                rows, state, discount, next_values, values[state:end], pairs[state:end], sums
            )
            state = end
            continue
        best, best_pair = -math.inf, NO_PAIR
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            value = rows.reward[pair] + discount * expected_next(rows, pair, next_values)
            best_pair = np.uint32(pair) if value > best else best_pair
            best = value if value > best else best
        values[state], pairs[state] = best, best_pair
        state += 1


@lean
def _back_up_candidates(
    rows: Rows,
    discount: float,
    cache: BackupCache,
    increase: float,
    next_values: Floats,
    values: Floats,
    first: int,
    stop: int,
) -> int:
    """Evaluate each incumbent, then the pairs that might beat it. Return how many were read."""
    incumbents, upper_bounds = cache.incumbents, cache.upper_bounds
    read = stop - first
    evaluate_pairs(
        rows, discount, next_values, PairList(incumbents[first:stop], values[first:stop]), read
    )
    for state in range(np.uint32(first), np.uint32(stop)):
        best, incumbent = values[state], incumbents[state]
        cutoff = best - increase - 4 * EPSILON * (abs(best) + abs(increase))
        if cache.other_bounds[state] < cutoff:
            continue
        best_pair, highest_other = incumbent, -math.inf
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            bound = upper_bounds[pair]
            if pair == incumbent:
                upper_bounds[pair] = values[state] - increase
                continue
            if bound >= cutoff:
                value = rows.reward[pair] + discount * expected_next(rows, pair, next_values)
                bound = upper_bounds[pair] = value - increase
                read += 1
                if value > best or (value == best and pair < best_pair):
                    bound, best, best_pair = best - increase, value, np.uint32(pair)
            highest_other = highest_other if highest_other > bound else bound
        values[state], incumbents[state], cache.other_bounds[state] = best, best_pair, highest_other
    return read
