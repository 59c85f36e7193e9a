"""Estimating a policy's total reward from episodes sampled in a model."""

import numpy as np

from bellmark.core.objective import Total
from bellmark.core.results.evaluation import SimulatedEvaluation
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.episodes import DEFAULT_MAX_STEPS, sample_steps
from bellmark.exact.evaluation.regret import start_of


def simulate_model(
    policy: BoundPolicy, episodes: int, max_steps: int | None, seed: int
) -> SimulatedEvaluation:
    mdp = policy.mdp
    time_limit = mdp.notes.get("time_limit")
    max_steps = max_steps or time_limit or DEFAULT_MAX_STEPS
    returns, lengths = np.zeros(episodes), np.zeros(episodes)
    capped = 0
    for steps in sample_steps(policy, start_of(mdp), episodes, max_steps, seed):
        np.add.at(returns, steps.episode, steps.reward)
        np.add.at(lengths, steps.episode, steps.duration)
        capped += int(np.count_nonzero((steps.time == max_steps - 1) & ~steps.done))
    if max_steps == time_limit:
        capped = 0  # The time limit is part of the problem.
    return SimulatedEvaluation.from_episodes(
        Total(is_continuous=mdp.rates is not None),
        returns,
        lengths if mdp.rates else lengths.astype(np.int64),
        max_steps=max_steps,
        capped=capped,
        seed=seed,
        origin=mdp.origin,
        minimize=mdp.minimize,
    )
