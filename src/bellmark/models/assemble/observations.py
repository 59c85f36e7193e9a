"""Turning an MDP and the probabilities of observations into a validated `POMDP`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bellmark.core.arrays import SUM_TOLERANCE, Bools, Floats, Indices, frozen
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP, ObservationRows

MAX_PAIRS = 50_000_000  # states times actions


def check_observable(mdp: MDP) -> None:
    """Refuse a model whose state cannot be hidden."""
    if mdp.rates is not None:
        raise ModelError(
            "A model in continuous time cannot be partially observed, as the time between events "
            "would be an observation too. Cut time into steps, and use from_function."
        )
    if mdp.grid is not None:
        raise ModelError(
            "A model on a grid cannot be partially observed, as the bounds would leave out the "
            "grid's error. Build it without grid=, over a finite set of states."
        )
    if mdp.stages is not None:
        raise ModelError(
            "The model changes with time or was cut off at its horizon, so it cannot be partially "
            "observed. Build it with finitely many states and no horizon, and give the horizon to "
            "solve. If the time matters, make it a part of the state."
        )
    if mdp.start is None:
        raise ModelError(
            "The model has no start, which is the first belief. Give start= a state, or "
            "{state: probability}."
        )
    if not mdp.start[~mdp.is_terminal].any():
        raise ModelError("The start allows only terminal states. Give another with start=.")
    if len(mdp.states) * len(mdp.actions) > MAX_PAIRS:
        raise ModelError(
            f"The model has {len(mdp.states):,} states and {len(mdp.actions):,} actions, and with "
            f"hidden state their product may be at most {MAX_PAIRS:,}. Use fewer."
        )


def observed_arrivals(mdp: MDP) -> Bools:
    """Return [actions, states]: whether the action can lead there without ending the episode."""
    rows, arrives = mdp.rows, np.zeros((len(mdp.actions), len(mdp.states)), bool)
    arrives[np.repeat(mdp.pair_action, np.diff(rows.first_outcome)), rows.next_state] = True
    arrives[:, mdp.is_terminal] = False
    return arrives


def assemble_pomdp(
    mdp: MDP,
    observations: Labels,
    action: ArrayLike,
    next_state: ArrayLike,
    observation: ArrayLike,
    probability: ArrayLike,
    *,
    rounding: Callable[[Floats, Indices], Floats] | None = None,
    locate: Callable[[int], str] | None = None,
    source: str = "",
) -> POMDP:
    """Build a POMDP from columns with one entry for each probability, in any order.

    The first three columns are positions among the labels. Repeated entries add up. Those for an
    arrival that cannot happen, or that ends the episode, are dropped unread. A row may sum to
    within SUM_TOLERANCE of 1, plus what `rounding` adds as in `assemble_outcomes`. `locate` turns
    an entry into a place, "a.csv:12", and `source` names the whole.
    """
    check_observable(mdp)
    needed = observed_arrivals(mdp).ravel()
    row = np.asarray(action, np.int64) * len(mdp.states) + np.asarray(next_state, np.int64)
    entries = np.flatnonzero(needed[row])
    entries = entries[np.argsort(row[entries], kind="stable")]
    row, shares = row[entries], np.asarray(probability, np.float64)[entries]
    seen = np.asarray(observation, np.int64)[entries]

    def fault(place: int | None, at: int, finding: str) -> ModelError:
        where = source if place is None or locate is None else locate(int(entries[place]))
        taken, state = divmod(int(at), len(mdp.states))
        return ModelError(
            f"{f'{where}: after' if where else 'After'} the action {mdp.actions[taken]!r} leads to "
            f"the state {mdp.states[state]!r}, {finding}"
        )

    for place in np.flatnonzero(~(np.isfinite(shares) & (shares >= 0)))[:1].tolist():
        found = f"{observations[seen[place]]!r} has the probability {shares[place]:.12g}"
        raise fault(place, row[place], f"the observation {found}. Give a number from 0 to 1.")
    listed, first = np.unique(row, return_index=True)
    for at in np.setdiff1d(np.flatnonzero(needed), listed, assume_unique=True)[:1]:
        remedy = "If nothing is seen, give one such as 'nothing' the probability 1."
        raise fault(None, at, f"there is no observation. {remedy}")
    totals = np.bincount(row, shares, len(needed))
    allowed = np.full(len(listed), SUM_TOLERANCE)
    if rounding is not None and len(row):
        allowed += rounding(shares, np.append(first, len(row)).astype(np.uint32))
    for off in np.flatnonzero(abs(totals[listed] - 1) > allowed)[:1]:
        raise fault(
            first[off],
            listed[off],
            f"the probabilities of the observations sum to {totals[listed[off]]:.12g}, not 1. Add "
            "the missing observation or correct the numbers.",
        )

    table = sparse.csr_array((shares, (row, seen)), (len(needed), max(len(observations), 1)))
    table.eliminate_zeros()
    lengths = np.diff(table.indptr)
    sums = np.add.reduceat(table.data, table.indptr[listed])
    rows = ObservationRows(
        frozen(table.indptr.astype(np.uint32)),
        frozen(table.indices.astype(np.uint32)),
        frozen(table.data / np.repeat(sums, lengths[listed])),
    )
    return POMDP(mdp=mdp, observations=observations, observation_rows=rows)
