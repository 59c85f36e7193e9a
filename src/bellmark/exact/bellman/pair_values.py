"""The action values of a list of pairs. Listing them first lets their rows be prefetched."""

from typing import NamedTuple

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import Rows
from bellmark.exact.linalg.compensated import two_sum
from bellmark.exact.linalg.short_rows import short_product
from bellmark.exact.prefetching import prefetch_row
from bellmark.jit.decorators import inlined, lean
from bellmark.jit.prefetch import prefetch

_PREFETCH_DISTANCE = 8


class PairList(NamedTuple):
    pairs: Indices
    values: Floats


@inlined
def pair_value(rows: Rows, discount: float, values: Floats, pair: int) -> float:
    first, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
    mean = short_product(rows.probability, rows.next_state, first, stop, values, 0.0)
    return float(rows.reward[pair] + discount * mean)


@lean
def evaluate_pairs(
    rows: Rows, discount: float, values: Floats, listed: PairList, count: int
) -> None:
    """Compute the action values of the first `count` pairs of the list."""
    scattered = count > 0 and listed.pairs[count - 1] > listed.pairs[0] + count
    for place in range(count):
        if scattered:
            far = listed.pairs[min(place + 2 * _PREFETCH_DISTANCE, count - 1)]
            prefetch(rows.first_outcome, far)
            prefetch(rows.reward, far)
            prefetch_row(rows, listed.pairs[min(place + _PREFETCH_DISTANCE, count - 1)])
        listed.values[place] = pair_value(rows, discount, values, listed.pairs[place])


@lean
def evaluate_pairs_compensated(
    rows: Rows, discount: float, values: Floats, listed: PairList, count: int
) -> None:
    """Like `evaluate_pairs`, with compensated sums over exactly normalised rows."""
    for place in range(count):
        pair = listed.pairs[place]
        total = total_lost = mass = mass_lost = 0.0
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            probability = rows.probability[outcome]
            total, total_lost = two_sum(
                total, total_lost, probability * values[rows.next_state[outcome]]
            )
            mass, mass_lost = two_sum(mass, mass_lost, probability)
        mean = (total + total_lost) / (mass + mass_lost)
        listed.values[place] = rows.reward[pair] + discount * mean
