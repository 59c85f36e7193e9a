"""The Markov chain that a policy induces in a model."""

from dataclasses import replace

import numpy as np

from bellmark.core.arrays import EPSILON, TINY, Floats, Indices, frozen
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.post_decision import PostDecisionMDP, SharedRows, after_rows
from bellmark.core.rows import Rows, outcomes_of
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.bellman.advantages import reward_errors
from bellmark.exact.linalg.compensated import two_product, two_sum
from bellmark.jit.decorators import compiled, lean
from bellmark.models.assemble.normalise import gather_rows
from bellmark.models.uniformisation import uniformised


def restricted(mdp: PostDecisionMDP, choices: SparsePolicy) -> tuple[PostDecisionMDP, SparsePolicy]:
    """Return the model with only the policy's pairs and their outcomes, and the policy in it."""
    after, pairs = mdp.shared.after, choices.pairs
    used, post_state = np.unique(mdp.shared.post_state[pairs], return_inverse=True)
    after_reward = mdp.after_reward
    if len(used) < len(after.reward):
        first_outcome, outcomes = outcomes_of(after, used)
        columns = after.next_state[outcomes], after.probability[outcomes], after.reward[used]
        after = after_rows(first_outcome, *columns)
        after_reward = None if after_reward is None else frozen(after_reward[outcomes])
    model = replace(
        mdp,
        shared=SharedRows.of(choices.first, post_state, mdp.pair_reward[pairs], after),
        decision_reward=frozen(mdp.decision_reward[pairs]),
        after_reward=after_reward,
        pair_action=frozen(mdp.pair_action[pairs]),
        measures={},
        overshoots={},
    )
    return model, choices._replace(pairs=frozen(np.arange(len(pairs), dtype=np.uint32)))


def flat_part(mdp: MDP, choices: SparsePolicy) -> tuple[MDP, SparsePolicy]:
    """Return a flat model that has the policy's pairs, and the policy in it."""
    if isinstance(mdp, PostDecisionMDP):
        mdp, choices = restricted(mdp, choices)
    return mdp.flat, choices


def chain_of(mdp: MDP, choices: SparsePolicy) -> MDP:
    """Return the induced chain, as a model with one action in each state.

    For a continuous-time model, a step is one tick of `uniformised`.
    """
    if mdp.rates is not None:
        mdp = uniformised(mdp)
    mdp, choices = flat_part(mdp, choices)
    rows = mdp.rows
    first_pair = np.zeros(rows.state_count + 1, np.uint32)
    np.cumsum(choices.first[1:] != choices.first[:-1], out=first_pair[1:], dtype=np.uint32)
    size = _outcome_count(rows, choices)
    first_outcome, reward = np.zeros(first_pair[-1] + 1, np.uint32), np.empty(first_pair[-1])
    next_state, probability = np.empty(size, np.uint32), np.empty(size)
    rounding = _mix(rows, choices, first_outcome, next_state, probability, reward)
    reward_error = mdp.reward_error
    # The model's bound may come from a huge penalty that the policy never pays.
    if reward_error and reward_error > 1000 * EPSILON * abs(reward).max(initial=0.0):
        reward_error = float(reward_errors(mdp)[choices.pairs].max(initial=0.0))
    return replace(
        mdp,
        actions=Labels("action", ["the policy's"]),
        rows=Rows.of(first_pair, first_outcome, next_state, probability, reward),
        pair_action=frozen(np.zeros(len(reward), np.uint32)),
        outcome_reward=None,
        reward_error=reward_error + float(rounding),
        measures={},
        overshoots={},
    )


def exact_chain_of(mdp: MDP, choices: SparsePolicy) -> MDP:
    """Return the induced chain in extended precision, for objectives without a discount.

    Outcomes keep their own rewards. If the policy is stochastic, each outcome is followed by a copy
    that holds the rounding error of its probability, which doubles the precision.
    """
    mdp, choices = flat_part(mdp, choices)
    chain = chain_of(mdp, choices)
    is_mixed = len(choices.pairs) > len(chain.rows.reward)
    if not (is_mixed or chain.reward_error):
        return chain
    rows, rewards = chain.rows, _outcome_rewards(mdp, choices)
    if is_mixed:
        probabilities = np.repeat(rows.probability, 2)
        _fill_remainders(mdp.rows, choices, probabilities)
        outcomes = 2 * rows.first_outcome, np.repeat(rows.next_state, 2), probabilities
        rows, rewards = Rows.of(rows.first_pair, *outcomes, rows.reward), np.repeat(rewards, 2)
    return replace(chain, rows=rows, outcome_reward=frozen(rewards))


def _outcome_rewards(mdp: MDP, choices: SparsePolicy) -> Floats:
    """Return the reward of each outcome of `chain_of(mdp, choices)`."""
    if mdp.outcome_reward is None:
        lengths = np.diff(mdp.rows.first_outcome)[choices.pairs]
        return np.repeat(mdp.rows.reward[choices.pairs], lengths)
    rewards = np.empty(_outcome_count(mdp.rows, choices))
    gather_rows(choices.pairs, mdp.rows.first_outcome, mdp.outcome_reward, rewards)
    return rewards


def _outcome_count(rows: Rows, choices: SparsePolicy) -> int:
    return int((rows.first_outcome[choices.pairs + 1] - rows.first_outcome[choices.pairs]).sum())


@compiled
def _mix(
    rows: Rows,
    choices: SparsePolicy,
    first_outcome: Indices,
    next_state: Indices,
    probability: Floats,
    reward: Floats,
) -> float:
    """Mix each state's chosen rows into one. Return the largest rounding error of a reward."""
    row = written = 0
    rounding = 0.0
    for state in range(len(choices.first) - 1):
        count = int(choices.first[state + 1]) - int(choices.first[state])
        if count == 0:
            continue
        mean = size = 0.0
        for entry in range(choices.first[state], choices.first[state + 1]):
            pair, weight = choices.pairs[entry], choices.weights[entry]
            mean += weight * rows.reward[pair]
            size += weight * abs(rows.reward[pair])
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                next_state[written] = rows.next_state[outcome]
                # A possible outcome must stay possible, even if its probability underflows.
                probability[written] = max(weight * rows.probability[outcome], TINY)
                written += 1
        if count > 1:
            rounding = max(rounding, (count + 1) * EPSILON * size)
        reward[row] = mean
        row += 1
        first_outcome[row] = written
    return rounding


@lean
def _fill_remainders(rows: Rows, choices: SparsePolicy, probabilities: Floats) -> None:
    """Write the rounding error of each product of `_mix` at the odd positions.

    This includes the error in its own row's total. Only ratios matter within a row, so the whole
    row is scaled up by enough to keep these entries positive.
    """
    written = 1
    for state in range(len(choices.first) - 1):
        entries, longest = range(choices.first[state], choices.first[state + 1]), 0
        for entry in entries:
            pair = choices.pairs[entry]
            longest = max(longest, int(rows.first_outcome[pair + 1] - rows.first_outcome[pair]))
        for entry in entries:
            pair, weight = choices.pairs[entry], choices.weights[entry]
            outcomes = range(rows.first_outcome[pair], rows.first_outcome[pair + 1])
            surplus, lost = -1.0, 0.0
            for outcome in outcomes:
                surplus, lost = two_sum(surplus, lost, rows.probability[outcome])
            raised = (longest + 1) * EPSILON - (surplus + lost)
            for outcome in outcomes:
                product, error = two_product(weight, rows.probability[outcome])
                probabilities[written] = max(error + raised * product, TINY)
                written += 2


def step_forward(mdp: MDP, choices: SparsePolicy, now: Floats) -> Floats:
    """Return the distribution one step after `now`. Terminal states contribute nothing."""
    later = np.zeros(len(now))
    if isinstance(mdp, PostDecisionMDP):
        after, flows = mdp.shared.after, np.repeat(now, np.diff(choices.first)) * choices.weights
        posts = len(after.reward)
        arrivals = np.bincount(mdp.shared.post_state[choices.pairs], flows, posts).astype(float)
        _add_flows(after, SparsePolicy.from_pairs(after.first_pair[:-1]), arrivals, later)
    else:
        _add_flows(mdp.rows, choices, now, later)
    return later


@compiled
def _add_flows(rows: Rows, choices: SparsePolicy, now: Floats, later: Floats) -> None:
    for state in range(len(now)):
        if now[state] > 0:
            for entry in range(choices.first[state], choices.first[state + 1]):
                pair, probability = choices.pairs[entry], now[state] * choices.weights[entry]
                for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                    later[rows.next_state[outcome]] += probability * rows.probability[outcome]
