"""Steps of backward induction, with a running bound on their rounding.

Unlike the backups of an iteration, a step gives exactly the same values and pairs whatever was
skipped and however many threads ran, so a step that was not stored can be taken again.
"""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.jit import inlined, lean
from bellmark.core.rows import NO_PAIR, Rows, expected_next
from bellmark.exact.stencils import SHORTEST_RUN, back_up_run

_LONGEST_REST = 128


class Terms(NamedTuple):
    """What a step needs to know besides the rows."""

    discount: float
    sum_error: float  # the most that a mean over next values errs by, for values of size 1
    reward_error: float
    # Values that have all drifted further than this from 0 are held relative to their middle,
    # so that rounding grows with their spread and not with their size.
    drift: float
    break_even: float  # Skipping pays if it reads fewer pairs than this.


class Segment(NamedTuple):
    """Successive steps. Row 0 is the latest in time, and each row is computed from the last."""

    values: Floats  # [steps + 1, states], less the row's offset
    offsets: Floats  # [steps + 1]
    pairs: Indices  # [steps + 1, states]: row 0 is unused


class Shortcuts(NamedTuple):
    """What spares work when the rows are the same at every step. Otherwise all are empty."""

    # Once `Tally.rise` is added, each ceiling is a bound on the value of a pair.
    ceilings: Floats  # [pairs]
    rival_ceilings: Floats  # [states]: the highest but for the incumbent's
    incumbents: Indices  # [states]: the best pair when the ceilings were last used
    runs: Indices  # [states], as in `stencils`
    sums: Floats  # [states]: scratch

    @classmethod
    def of(cls, pair_count: int, runs: Indices) -> "Shortcuts":
        rivals, sums = np.empty((2, len(runs)))
        return cls(np.empty(pair_count), rivals, np.full(len(runs), NO_PAIR), runs, sums)


class Tally(NamedTuple):
    """What one step hands to the next."""

    low: float  # the range of the last row
    high: float
    rest: int  # how many steps to take before trying to skip pairs again
    misses: int = 0  # how many steps running skipping has not paid
    rise: float = 0.0  # The most that any pair's value can have risen since the first step.
    error: float = 0.0  # in the last row
    worst_error: float = 0.0  # in any row, once its offset is added
    settled: bool = False  # The last row equals the one before, so with the same rules all will.


class Swept(NamedTuple):
    """What a step found in a range of states."""

    low: float
    high: float
    least_change: float
    most_change: float
    pairs_read: int


@lean
def take_steps(
    rows: Rows,
    terms: Terms,
    tally: Tally,
    segment: Segment,
    shortcuts: Shortcuts,
    row: int,
    stop: int,
) -> tuple[Tally, int]:
    """Fill rows from `row` on, until `stop` or until they settle. Return the next row to fill."""
    states = len(rows.first_pair) - 1
    while row < stop:
        swept = sweep_states(rows, terms, tally, segment, shortcuts, row, 0, states)
        tally = close_step(terms, tally, segment, row, swept)
        row += 1
        if tally.settled:
            break
    return tally, row


@lean
def sweep_states(
    rows: Rows,
    terms: Terms,
    tally: Tally,
    segment: Segment,
    shortcuts: Shortcuts,
    row: int,
    first: int,
    stop: int,
) -> Swept:
    """Fill in one row for a range of states."""
    later, values, pairs = segment.values[row - 1], segment.values[row], segment.pairs[row]
    read = 0
    if tally.rest:
        _back_up_all(rows, terms.discount, shortcuts, later, values, pairs, first, stop)
    else:
        for state in range(np.uint32(first), np.uint32(stop)):
            values[state], pairs[state], count = _best_of_few(
                rows, state, terms.discount, later, shortcuts, tally.rise
            )
            read += count

    offset, shift = _offset_and_shift(terms, tally, segment.offsets[row - 1])
    low = least = math.inf
    high = most = -math.inf
    for state in range(np.uint32(first), np.uint32(stop)):
        value = values[state] = 0.0 - offset if pairs[state] == NO_PAIR else values[state] - shift
        change = value - later[state]
        low, high = low if low < value else value, high if high > value else value
        least, most = least if least < change else change, most if most > change else change
    return Swept(low, high, least, most, read)


@lean
def close_step(terms: Terms, tally: Tally, segment: Segment, row: int, swept: Swept) -> Tally:
    """Account for a row that has been filled in for every state."""
    earlier_offset = segment.offsets[row - 1]
    offset, shift = _offset_and_shift(terms, tally, earlier_offset)
    segment.offsets[row] = offset
    size = max(-tally.low, tally.high, -swept.low, swept.high)
    error = terms.discount * tally.error + terms.sum_error * max(-tally.low, tally.high)
    error += terms.reward_error + 2 * EPSILON * (size + abs(shift))
    if terms.discount != 1:
        error += EPSILON * abs(earlier_offset)
    worst_error = max(tally.worst_error, error + EPSILON * (size + abs(offset)))

    rise = tally.rise + terms.discount * swept.most_change
    rise += 2 * terms.sum_error * size + 4 * EPSILON * (abs(tally.rise) + 2 * size)
    rest, misses = _plan_skipping(terms, tally, swept.pairs_read)
    settled = swept.least_change == swept.most_change == 0 and offset == earlier_offset
    return Tally(swept.low, swept.high, rest, misses, rise, error, worst_error, settled)


@inlined
def _offset_and_shift(terms: Terms, tally: Tally, offset: float) -> tuple[float, float]:
    """Return the next row's offset, and what to take from its backed-up values to match."""
    has_drifted = offset + tally.low > terms.drift or offset + tally.high < -terms.drift
    centre = offset + (tally.low + tally.high) / 2 if has_drifted else 0.0
    return terms.discount * centre, terms.discount * centre - terms.discount * offset


@inlined
def _plan_skipping(terms: Terms, tally: Tally, pairs_read: int) -> tuple[int, int]:
    """Return the next `rest` and `misses`: the longer skipping fails, the less it is tried."""
    if tally.rest:
        return tally.rest - 1, tally.misses
    if pairs_read < terms.break_even:
        return 0, 0
    misses = tally.misses + 1
    # The first step after a rest only renews the ceilings, so each try takes two.
    return (0 if misses % 2 else min(misses**2, _LONGEST_REST)), misses


@lean
def _back_up_all(
    rows: Rows,
    discount: float,
    shortcuts: Shortcuts,
    later: Floats,
    values: Floats,
    pairs: Indices,
    first: int,
    stop: int,
) -> None:
    state, sums = first, shortcuts.sums[first:]
    while state < stop:
        end = min(state + shortcuts.runs[state], stop) if len(shortcuts.runs) else state
        if end - state >= SHORTEST_RUN:
            back_up_run(rows, state, discount, later, values[state:end], pairs[state:end], sums)
            state = end
            continue
        best, best_pair = -math.inf, NO_PAIR
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            value = rows.reward[pair] + discount * expected_next(rows, pair, later)
            best_pair = np.uint32(pair) if value > best else best_pair
            best = value if value > best else best
        values[state], pairs[state] = best, best_pair
        state += 1


@inlined
def _best_of_few(
    rows: Rows, state: int, discount: float, later: Floats, shortcuts: Shortcuts, rise: float
) -> tuple[float, int, int]:
    """Return the best value and pair, reading only the pairs that might win, and their count."""
    incumbent = shortcuts.incumbents[state]
    best = cutoff = -math.inf
    if incumbent != NO_PAIR:
        best = rows.reward[incumbent] + discount * expected_next(rows, incumbent, later)
        cutoff = best - rise - 4 * EPSILON * (abs(best) + abs(rise))
        if shortcuts.rival_ceilings[state] < cutoff:
            return best, int(incumbent), 1
        shortcuts.ceilings[incumbent] = best - rise
    best_pair, read = incumbent, 1
    rivals = -math.inf
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        if pair == incumbent:
            continue
        ceiling = math.inf if incumbent == NO_PAIR else shortcuts.ceilings[pair]
        if ceiling >= cutoff:
            value = rows.reward[pair] + discount * expected_next(rows, pair, later)
            ceiling = shortcuts.ceilings[pair] = value - rise
            read += 1
            if value > best or (value == best and pair < best_pair):
                ceiling, best, best_pair = best - rise, value, np.uint32(pair)
        rivals = rivals if rivals > ceiling else ceiling
    shortcuts.incumbents[state], shortcuts.rival_ceilings[state] = best_pair, rivals
    return best, int(best_pair), read
