"""A controller's exact value, from the Markov chain over pairs of its node and the state."""

import numpy as np

from bellmark.core.arrays import EPSILON, TINY, Floats, Integers, offsets, owners, spans
from bellmark.core.controller import NO_NODE, FiniteController
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.rows import Rows, outcomes_of, widest_gap
from bellmark.exact.solve import solve_within

MAX_TRANSITIONS = 10_000_000


def controller_value(
    pomdp: POMDP, controller: FiniteController, objective: Objective, tolerance: float
) -> tuple[float, float] | None:
    """Return the reward from the start and its error bound, or None if the chain is too large."""
    if (chain := _product_chain(pomdp, controller, objective.horizon)) is None:
        return None
    assert chain.start is not None
    found = solve_within(chain, objective, tolerance)
    # Each probability is a rounded product, and each row is normalised afresh.
    terms = 4 * widest_gap(chain.rows.first_outcome) + 4 * widest_gap(pomdp.observation_rows.first)
    largest, weight = abs(found.values).max() + found.error_bound, objective.weight_range()[1]
    if objective.horizon:  # The values at later times may be larger.
        final = 0.0 if chain.final_reward is None else abs(chain.final_reward).max()
        largest = weight * abs(chain.rows.reward).max() + final
    rounding = (terms * weight + 2 * np.count_nonzero(chain.start)) * EPSILON * largest
    return float(chain.start @ found.values), float(found.error_bound + rounding)


def _product_chain(pomdp: POMDP, controller: FiniteController, horizon: int | None) -> MDP | None:
    """Explore breadth first. A pair's key is `node * states + state`, and NO_NODE ends the run."""
    mdp, count = pomdp.mdp, len(pomdp.states)
    assert mdp.start is not None
    started = np.flatnonzero(mdp.start)
    first_keys = np.where(pomdp.is_live[started], 0, NO_NODE) * count + started
    known, size = set(first_keys.tolist()), 0
    levels: list[tuple[Integers, Floats, Integers, Integers, Floats]] = []
    frontier = first_keys[first_keys >= 0]
    while len(frontier) and len(levels) != horizon:
        is_last = len(levels) + 1 == horizon
        if (level := _expand(pomdp, controller, frontier, is_last, MAX_TRANSITIONS - size)) is None:
            return None
        levels.append((frontier, *level))
        size += len(level[2])
        found = [key for key in np.unique(level[2]).tolist() if key not in known]
        known.update(found)
        frontier = np.array([key for key in found if key >= 0], np.int64)
    sources, rewards, lengths, targets, shares = map(np.concatenate, zip(*levels, strict=True))
    # The others are terminal or are met only at the horizon. They stay, and pay nothing.
    others = np.setdiff1d(np.fromiter(known, np.int64), sources, assume_unique=True)
    keys = np.r_[sources, others]
    order = np.argsort(keys)

    def number(wanted: Integers) -> Integers:
        return order[np.searchsorted(keys[order], wanted)]

    start = np.zeros(len(keys))
    start[number(first_keys)] = mdp.start[started]
    return MDP(
        states=Labels("state", range(len(keys))),
        actions=Labels("action", range(1)),
        rows=Rows.of(
            np.arange(len(keys) + 1),
            offsets(np.r_[lengths, np.ones_like(others)]),
            number(np.r_[targets, others]),
            np.r_[shares, np.ones(len(others))],
            np.r_[rewards, np.zeros(len(others))],
        ),
        pair_action=np.zeros(len(keys), np.uint32),
        reward_error=mdp.reward_error,
        start=start,
        final_reward=mdp.final_reward[keys % count]
        if horizon and mdp.final_reward is not None
        else None,
    )


def _expand(
    pomdp: POMDP, controller: FiniteController, keys: Integers, is_last: bool, room: int
) -> tuple[Floats, Integers, Integers, Floats] | None:
    """Return each key's reward and number of outcomes, and their keys and probabilities."""
    rows, seen, count = pomdp.mdp.rows, pomdp.observation_rows, len(pomdp.states)
    node, state = np.divmod(keys, count)
    action = controller.graph.action[node]
    pairs = pomdp.pairs_for(state, action)
    if (rows.first_outcome[pairs + 1] - rows.first_outcome[pairs]).sum() > room:
        return None
    edges, outcomes = outcomes_of(rows, pairs)
    owner, arrival = owners(edges), rows.next_state[outcomes]
    row = action[owner] * count + arrival
    first = seen.first[row].astype(np.int64)
    goes_on = pomdp.is_live[arrival] & (not is_last)
    lengths = np.where(goes_on, seen.first[row + 1] - first, 1)
    if lengths.sum() > room:
        return None
    outcome, goes_on = np.repeat(np.arange(len(row)), lengths), np.repeat(goes_on, lengths)
    entries, source = spans(first, lengths)[goes_on], node[owner[outcome[goes_on]]]
    observation = seen.observation[entries].astype(np.int64)
    following = controller.following(source, observation)
    for lost in np.flatnonzero(following == NO_NODE)[:1]:
        raise controller.missing_edge(source[lost], pomdp.observations[observation[lost]])
    target, shares = np.full(len(outcome), NO_NODE), rows.probability[outcomes][outcome]
    target[goes_on] = following
    shares[goes_on] *= seen.probability[entries]
    shares = np.maximum(shares, TINY)  # A product may underflow.
    return (
        rows.reward[pairs],
        np.bincount(owner[outcome]),
        target * count + arrival[outcome],
        shares,
    )
