"""Simulating the returns of episodes from a model's table, under any objective but an average."""

import math

import numpy as np

from bellmark.core.arrays import Floats, owners
from bellmark.core.errors import BellmarkError
from bellmark.core.objective import MAX_HORIZON, Objective
from bellmark.core.rates import accrued
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.episodes import Steps, sample_steps
from bellmark.exact.evaluation.regret import start_of
from bellmark.exact.evaluation.returns.steps import Remainder
from bellmark.models.uniformisation import discount_rate, tick_rate

_NEGLIGIBLE_WEIGHT = 1e-6  # From here on, the state's value stands for the rest of the episode.
_MAX_STEPS = 1_000_000_000  # over all episodes


def longest_episode(policy: BoundPolicy, objective: Objective) -> float:
    """Return about how many steps of an episode count: infinitely many for a total."""
    if objective.horizon is not None or objective.discount == 1:
        return objective.horizon or math.inf
    if objective.discount == 0:
        return 1
    return math.log(_NEGLIGIBLE_WEIGHT, objective.discount) * tick_rate(policy.mdp) + 1


def sample_returns(
    policy: BoundPolicy, objective: Objective, remainder: Remainder, episodes: int, seed: int
) -> Floats:
    """Return each episode's gain, which is its return with costs negated."""
    mdp, discount, horizon = policy.mdp, objective.discount, objective.horizon
    gains, clock = np.zeros(episodes), np.zeros(episodes)
    state = np.full(episodes, -1)  # -1 once it has ended, or if it ends where it starts
    taken = 0
    for steps in sample_steps(policy, start_of(mdp), episodes, horizon or MAX_HORIZON, seed):
        is_last = np.append(steps.episode[1:] != steps.episode[:-1], True)
        began = _start_times(steps, clock) if mdp.rates else steps.time
        earned = discount**began * mdp.sign * _step_rewards(policy, objective, steps)
        gains += np.bincount(steps.episode, earned, episodes)
        moved = steps.episode[is_last]
        clock[moved] = began[is_last] + steps.duration[is_last]
        state[moved] = np.where(steps.done[is_last], -1, steps.next_state[is_last])
        is_over = (state < 0) | remainder.is_settled[state] | (discount**clock < _NEGLIGIBLE_WEIGHT)
        if horizon is None and is_over.all():
            break
        taken += len(earned)
        if taken > _MAX_STEPS or (horizon is None and steps.time[-1] + 1 == MAX_HORIZON):
            raise BellmarkError(
                f"The episodes had not ended after {taken:,} steps in all. Ask for fewer "
                "episodes, or evaluate with a shorter horizon or a lower discount."
            )
    return gains + discount**clock * np.where(state < 0, 0.0, remainder.gain[state])


def _start_times(steps: Steps, clock: Floats) -> Floats:
    """Return when each step begins in continuous time. A batch is sorted by episode and step."""
    lengths = np.where(np.isinf(steps.duration), 0.0, steps.duration)  # No step follows those.
    before = lengths.cumsum() - lengths
    began: Floats = (
        clock[steps.episode] + before - before[steps.episode.searchsorted(steps.episode)]
    )
    return began


def _step_rewards(policy: BoundPolicy, objective: Objective, steps: Steps) -> Floats:
    """Return each step's reward, discounted to its start."""
    mdp = policy.mdp
    if mdp.rates is None or objective.discount == 1:
        return steps.reward
    first, pairs, weights = policy.choices()
    by_state = np.bincount(owners(first), mdp.sign * weights * mdp.rates.reward_rate[pairs])
    paying = by_state.astype(np.float64)[steps.state]
    with np.errstate(invalid="ignore"):
        lump = np.where(np.isinf(steps.duration), 0, steps.reward - accrued(paying, steps.duration))
    rate = discount_rate(objective)
    fading = np.expm1(-rate * steps.duration)
    rewards: Floats = lump * (1 + fading) - paying * fading / rate
    return rewards
