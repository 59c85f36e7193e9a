"""Checking a draft's measures, and reducing them to an expected amount for each pair."""

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices, frozen
from bellmark.core.measure import Measure
from bellmark.models.assemble.draft import Draft
from bellmark.models.assemble.normalise import mean_rewards
from bellmark.models.assemble.selection import Selection


def row_measures(draft: Draft, kept: Selection, probability: Floats) -> dict[str, Measure]:
    """Return the mean of each of `outcome_measures` in each row that is kept."""
    measures = {}
    for name, column in draft.outcome_measures.items():
        mean = np.empty(len(kept.first_outcome) - 1)
        listed = kept.per_outcome(column, np.float64)
        error, _ = mean_rewards(kept.first_outcome, probability, listed, mean)
        measures[name] = Measure(mean, float(error))
    return measures


def pair_measures(
    draft: Draft, order: Indices | None, of_rows: dict[str, Measure], row: Indices | slice
) -> dict[str, Measure]:
    """Add each pair's own amounts to those of its row. `order` lists the draft's pairs to keep."""
    measures = {name: Measure(mean[row], error) for name, (mean, error) in of_rows.items()}
    for name, column in draft.measures.items():
        amount, error = np.array(column if order is None else column[order], np.float64), 0.0
        if name in measures:
            with np.errstate(over="ignore", invalid="ignore"):
                amount += measures[name].amount
            error = measures[name].error + EPSILON * float(np.abs(amount).max(initial=0))
        measures[name] = Measure(amount, error)
    for name, (amount, _) in measures.items():
        finite = np.isfinite(frozen(amount))
        if not finite.all():
            pair = int(finite.argmin())
            listed = pair if order is None else int(order[pair])
            raise draft.measure_error(listed, name, amount[pair])
    return measures
