"""The policy to improve on, which may name states and actions that the log lacks."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, owners
from bellmark.core.errors import BellmarkError, suggestion, warn
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.policy import ModelPolicy, Policy
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import TimeIndexedPolicy
from bellmark.models.policies.adapters import MappingPolicy, as_policy, is_array
from bellmark.models.policies.forms import (
    answers_of,
    check_repeatable,
    checked_probabilities,
    choices_of,
)
from bellmark.models.policies.stochastic import StochasticTablePolicy

Decision = dict[Label, float]  # each action's probability


class Baseline(NamedTuple):
    """A policy with one row of each array, or one for each time if it depends on the time."""

    # [times, pairs]: each pair's probability. The logged actions stand in for any that is not.
    weights: Floats
    unlogged: Floats  # [states]: the most probability that it ever gives to an unlogged action
    # Its decisions at each time, in those states and in the ones that only the policy lists.
    kept: Mapping[Label, list[Decision]]
    given: Policy | None = None  # For states that are neither logged nor listed. It is not saved.


def read_baseline(mdp: MDP, policy: Any, horizon: int | None) -> Baseline:
    """Check a policy against a log's model. None is the log's own frequencies of actions."""
    owner, counts = owners(mdp.first_pair), mdp.notes["counts"]
    logged = counts / np.bincount(owner, counts)[owner]
    if policy is None:
        return Baseline(logged[None], np.zeros(len(mdp.states)), {})
    policy = _as_policy(mdp, policy)
    is_steady = isinstance(policy, TimeIndexedPolicy) and policy.is_stationary
    needs_time = policy.needs_time and not is_steady
    if needs_time and horizon is None:
        raise BellmarkError("The baseline depends on `time`, so it needs a horizon. Give one.")
    times = range(horizon if horizon and needs_time else 1)
    decisions = [_decisions(mdp, policy, time) for time in times]

    weights, unlogged = np.zeros((len(times), len(owner))), np.zeros((len(times), len(mdp.states)))
    pair_of = pair_positions(mdp)
    for time, by_state in enumerate(decisions):
        for index, decision in by_state.items():
            for action, probability in decision.items():
                if (pair := pair_of.get((index, mdp.actions.find(action)))) is None:
                    unlogged[time, index] += probability
                else:
                    weights[time, pair] += probability
    kept = {
        mdp.states[index]: [by_state[index] for by_state in decisions]
        for index in np.flatnonzero(unlogged.any(axis=0)).tolist()
    }
    _warn_of_unknown_actions(mdp, kept)
    for state in _listed_states(policy):
        if state not in mdp.states:
            with suppress(BellmarkError):  # It may have no decision there at some times.
                found = [_decision(state, ask(policy, state, time)) for time in times]
                kept |= {state: found} if all(found) else {}
    return Baseline(weights + unlogged[:, owner] * logged, unlogged.max(axis=0), kept, policy)


def ask(policy: Policy, state: Label, time: int | None) -> Any:
    return policy(state, time=time) if policy.needs_time else policy(state)


def pair_positions(mdp: MDP) -> dict[tuple[int, int | None], int]:
    """Map the positions of a state and an action to that of their pair."""
    keys = zip(owners(mdp.first_pair).tolist(), mdp.pair_action.tolist(), strict=True)
    return {key: pair for pair, key in enumerate(keys)}


def as_choices(mdp: MDP, weights: Floats) -> SparsePolicy:
    """Return the policy that takes each pair with this probability."""
    pairs = np.flatnonzero(weights)
    return SparsePolicy.of(np.diff(np.searchsorted(pairs, mdp.first_pair)), pairs, weights[pairs])


def _as_policy(mdp: MDP, policy: Any) -> Policy:
    if is_array(policy):
        if len(policy) != len(mdp.states) or isinstance(policy[0], list | np.ndarray):
            return StochasticTablePolicy(mdp, choices_of(mdp, policy))
        actions = policy.tolist() if isinstance(policy, np.ndarray) else policy
        policy = dict(zip(mdp.states, actions, strict=True))
    found = as_policy(policy)
    if isinstance(found, MappingPolicy) and not found.has_default:  # Its key 3 may mean "3".
        own = {state: mdp.states.find(state) for state in _listed_states(found)}
        return MappingPolicy(
            {s if at is None else mdp.states[at]: found(s) for s, at in own.items()}
        )
    if not isinstance(found, ModelPolicy):
        check_repeatable(mdp, found, ~mdp.is_terminal)
    return found


def _decisions(mdp: MDP, policy: Policy, time: int) -> dict[int, Decision]:
    decisions = {}
    acting = ((index, mdp.states[index]) for index in np.flatnonzero(~mdp.is_terminal).tolist())
    for index, answer in answers_of(mdp, policy, acting, time):
        state = mdp.states[index]
        if answer is None:
            answer, *others = legal = mdp.legal_actions(state)
            if others:
                raise BellmarkError(
                    f"The baseline gives no action for state {state!r}, where the log has "
                    f"{', '.join(map(repr, legal))}. Add the state to the baseline."
                )
        decisions[index] = _decision(state, answer)
    return decisions


def _decision(state: Label, answer: Any) -> Decision:
    if not isinstance(answer, Mapping):
        answer = answer.item() if isinstance(answer, np.generic) else answer
        return {} if answer is None else {answer: 1.0}
    weighted = zip(answer, checked_probabilities(state, answer), strict=True)
    return {action: probability for action, probability in weighted if probability}


def _listed_states(policy: Policy) -> list[Label]:
    if isinstance(policy, MappingPolicy):
        return [state for state, _ in policy.mapping.items()]
    return list(policy.states) if isinstance(policy, ModelPolicy) else []


def _warn_of_unknown_actions(mdp: MDP, kept: Mapping[Label, list[Decision]]) -> None:
    """An action that is in no state of the log may be misspelt."""
    for state, decisions in kept.items():
        for action in (it for decision in decisions for it in decision):
            is_unknown = isinstance(action, str) and action not in mdp.actions
            if is_unknown and (hint := suggestion(action, mdp.actions)):
                warn(
                    f"In state {state!r} the baseline takes {action!r}, which is nowhere in the "
                    f"log, so that state is left as it is.{hint}"
                )
                return
