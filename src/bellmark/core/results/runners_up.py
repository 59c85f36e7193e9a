"""The second best action of each state, and how much worse it is than the best."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.outcomes import expectations
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import NO_PAIR
from bellmark.core.table_policy import NO_ACTION

_CHUNK_OUTCOMES = 1 << 20


class RunnersUp(NamedTuple):
    choices: Integers  # [states]: a position in `actions`, or NO_ACTION where there is no other
    losses: Floats  # [states]: the loss from taking it once, or NaN


def runners_up(
    valuation: Valuation, pairs: Indices, margin: float, states: Integers | None
) -> RunnersUp:
    """Return the best alternative to `pairs` in every state, or only in `states`."""
    mdp, count = valuation.mdp, len(valuation.mdp.states)
    found = RunnersUp(np.full(count, NO_ACTION), np.full(count, np.nan))
    if states is not None:
        for state in states.tolist():
            _fill(found, valuation, pairs, margin, state, state + 1)
        return RunnersUp(found.choices[states], found.losses[states])
    if isinstance(mdp, PostDecisionMDP):  # Each chunk may have to sum all the rows again.
        work_before, chunk = mdp.first_pair, max(_CHUNK_OUTCOMES, mdp.transition_count // 4)
    else:
        work_before, chunk = mdp.rows.first_outcome[mdp.first_pair], _CHUNK_OUTCOMES
    cuts = np.searchsorted(work_before, np.arange(0, work_before[-1], chunk))
    for first, stop in zip(cuts.tolist(), [*cuts[1:].tolist(), count], strict=False):
        _fill(found, valuation, pairs, margin, first, stop)
    return found


def _fill(
    found: RunnersUp, valuation: Valuation, pairs: Indices, margin: float, first: int, stop: int
) -> None:
    mdp = valuation.mdp
    edges = mdp.first_pair[first : stop + 1].astype(np.int64)
    sizes = np.diff(edges)
    if not (sizes > 1).any():
        return
    states = first + np.flatnonzero(sizes)
    starts, sizes = edges[:-1][sizes > 0] - edges[0], sizes[sizes > 0]
    losses = pair_losses(valuation, pairs, margin, first, stop)
    losses[np.arange(edges[0], edges[-1]) == np.repeat(pairs[states], sizes)] = np.nan
    least = np.fmin.reduceat(losses, starts)
    candidates = np.flatnonzero(losses == np.repeat(least, sizes))
    has_other = ~np.isnan(least)
    second = edges[0] + candidates[np.searchsorted(candidates, starts[has_other])]
    found.choices[states[has_other]] = mdp.pair_action[second]
    found.losses[states] = np.maximum(least, 0)


def pair_losses(
    valuation: Valuation, pairs: Indices, margin: float, first: int, stop: int
) -> Floats:
    """Return how much worse than its state's choice in `pairs` each pair of these states is.

    Gains within `margin` of each other count as equal.
    """
    mdp = valuation.mdp
    edges = mdp.first_pair[first : stop + 1]
    chosen = np.repeat(pairs[first:stop], np.diff(edges))
    is_undecided = chosen == NO_PAIR  # A model cut off at its horizon leaves some states undecided.
    chosen = np.where(is_undecided, 0, chosen - edges[0])

    def gaps_in(pair_values: Floats) -> Floats:
        values = mdp.sign * pair_values
        with np.errstate(invalid="ignore"):
            return np.where(values[chosen] == values, 0.0, values[chosen] - values)

    losses = gaps_in(valuation.pair_values(first, stop))
    if valuation.biases is not None:
        # A step towards a lower gain loses at every later step, so its loss is infinite.
        gaps = gaps_in(expectations(mdp, valuation.values, slice(edges[0], edges[-1])))
        losses = np.where(np.abs(gaps) > margin, np.copysign(np.inf, gaps), losses)
    return np.where(is_undecided, np.nan, losses)
