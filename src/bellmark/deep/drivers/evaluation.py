"""Evaluating the greedy policy during training."""

from typing import NamedTuple

import numpy as np

from bellmark.core.objective import Total
from bellmark.deep.drivers.agent_batch import AgentBatch
from bellmark.deep.drivers.env_batch import EnvBatch
from bellmark.deep.policy import NetworkPolicy
from bellmark.envs.simulate import simulate_environment

MAX_EPISODE_STEPS = 30_000  # Atari's own limit is 27,000.


class Score(NamedTuple):
    mean: float
    unfinished: int  # episodes that were stopped at `MAX_EPISODE_STEPS`, and count up to there


def score(envs: EnvBatch, policy: NetworkPolicy, episodes: int, seed: int) -> Score:
    """Return the mean return. Fixed quotas per environment avoid a bias to short episodes."""
    if isinstance(envs, AgentBatch):
        played = simulate_environment(
            envs.envs[0], policy, Total(), episodes, MAX_EPISODE_STEPS, seed
        )
        return Score(played.mean, played.capped)
    quotas = (episodes + np.arange(envs.count)) // envs.count
    total, unfinished = 0.0, 0
    for episode in range(quotas.max()):
        envs.reset(seed + episode * envs.count)
        running, carry = quotas > episode, policy.initial_state(envs.count)
        for _ in range(MAX_EPISODE_STEPS):
            actions, carry = policy.act_encoded(envs.observation, carry)
            step = envs.step(actions)
            total += float(step.reward[running].sum(dtype=float))
            running &= ~(step.terminated | step.truncated)
            if not running.any():
                break
        unfinished += int(running.sum())
    return Score(total / episodes, unfinished)
