"""Turning a draft whose `probability` column holds rates into a continuous-time model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.core.arrays import EPSILON, TINY, Indices, frozen
from bellmark.core.mdp import MDP
from bellmark.core.measure import Measure
from bellmark.core.rates import Rates
from bellmark.models.assemble.build import assemble
from bellmark.models.assemble.draft import Draft
from bellmark.models.assemble.selection import Selection, order_pairs
from bellmark.models.options import Options

_MAX_RATE = 1e100  # Sums and products with rewards stay far from overflow.


def assemble_rates(
    draft: Draft,
    options: Options,
    notes: Mapping[str, Any] | None = None,
    *,
    caller: str = "",
) -> MDP:
    """Validate a draft of events, which may come from the function named `caller`."""
    _, order = order_pairs(draft, options.get("terminal"))
    _check_rates(draft, order, caller)
    events = _with_one_outcome_or_more(draft)
    rate, sizes = events.probability, np.diff(events.first_outcome)
    totals = np.repeat(np.add.reduceat(rate, events.first_outcome[:-1]), sizes)
    share = np.divide(rate, totals, out=np.ones(len(rate)), where=totals > 0)
    kept = Selection(replace(events, borrowed=True), order)
    event_rate = frozen(kept.per_outcome(rate, np.float64))
    mdp = assemble(replace(events, probability=np.maximum(share, TINY)), options, notes)
    rates = Rates(event_rate, frozen(np.zeros(len(mdp.pair_action))))
    totals = rates.totals(mdp.rows)
    measures = {}
    for name, (mean, error) in mdp.measures.items():
        # The probabilities behind a mean are rounded too, and so is the product.
        largest = np.abs(events.outcome_measures[name]).max(initial=0.0)
        error += (sizes.max(initial=0) + 2) * EPSILON * largest
        measures[name] = Measure(frozen(mean * totals), float(error * totals.max(initial=0.0)))
    mdp = replace(mdp, rates=rates, measures=measures)
    return replace(mdp, objective=mdp.objective and mdp.checked_objective(mdp.objective))


def _check_rates(draft: Draft, order: Indices | None, caller: str) -> None:
    is_bad = ~((draft.probability >= 0) & (draft.probability <= _MAX_RATE))
    outcomes = np.flatnonzero(is_bad)
    pairs = np.searchsorted(draft.first_outcome, outcomes, "right") - 1
    # A terminal state's rows are not read.
    for at in np.flatnonzero(pairs >= 0 if order is None else np.isin(pairs, order))[:1]:
        raise draft.rate_error(int(pairs[at]), int(outcomes[at]), caller)


def _with_one_outcome_or_more(draft: Draft) -> Draft:
    """Drop the events that never happen, and let a pair with none stay in its state."""
    assert draft.outcome_reward is not None
    happening = np.flatnonzero((draft.probability > 0) & (draft.probability <= _MAX_RATE))
    first = np.searchsorted(happening, draft.first_outcome)
    is_idle = first[1:] == first[:-1]
    places = first[:-1][is_idle]

    def column(given: Any, when_idle: Any = 0) -> Any:
        return np.insert(given[happening], places, when_idle)

    locate, origin = draft.locate, np.insert(happening, places, draft.first_outcome[:-1][is_idle])
    return replace(
        draft,
        first_outcome=first + np.append(0, np.cumsum(is_idle)),
        next_state=column(draft.next_state, draft.state[is_idle]),
        probability=column(draft.probability),
        outcome_reward=column(draft.outcome_reward),
        outcome_measures={name: column(it) for name, it in draft.outcome_measures.items()},
        locate=locate and (lambda outcome: locate(int(origin[outcome]))),
    )
