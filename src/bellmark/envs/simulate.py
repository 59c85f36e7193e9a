"""Estimating a policy's return from episodes in an environment."""

import math

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.rewards import bad_reward, reward_or_nan
from bellmark.core.objective import Objective
from bellmark.core.results.evaluation import SimulatedEvaluation
from bellmark.core.system.progress import Progress
from bellmark.envs.acting import actor_for
from bellmark.envs.masks import ILLEGAL_KEY
from bellmark.envs.opening import Environment, name_of

_NEGLIGIBLE_WEIGHT = 1e-12


def simulate_environment(
    env: Environment, policy: object, objective: Objective, episodes: int, max_steps: int, seed: int
) -> SimulatedEvaluation:
    """Run a fixed number of episodes, each from its own seed, with no bias to short ones."""
    episode_seeds, policy_seed = np.random.SeedSequence(seed).spawn(2)
    act = actor_for(env, policy, np.random.default_rng(policy_seed))
    returns, lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
    horizon = objective.horizon or math.inf
    capped = 0
    with Progress("Simulating") as progress:
        for episode, episode_seed in enumerate(episode_seeds.generate_state(episodes).tolist()):
            observation, info = env.reset(seed=episode_seed)
            total, weight, time, done = 0.0, 1.0, 0, False
            while not done and time < max_steps:
                state, action = observation, act(observation, info, time)
                observation, reward, terminated, truncated, info = env.step(action)
                if info.get(ILLEGAL_KEY):
                    raise BellmarkError(
                        f"In state {state!r} the policy takes {action!r}, which is not legal there."
                        " Give it a parameter `mask` to receive the legal actions."
                    )
                if not math.isfinite(number := reward_or_nan(reward)):
                    where = f" at step {time + 1:,} after reset(seed={episode_seed})"
                    raise bad_reward(reward, name_of(env), where)
                total += weight * number
                weight *= objective.discount
                time += 1
                done = terminated or truncated or time >= horizon or weight < _NEGLIGIBLE_WEIGHT
            if not math.isfinite(total):
                raise BellmarkError(
                    f"The rewards of episode {episode} sum to {total}. Scale them down."
                )
            returns[episode], lengths[episode] = total / act.agent_count, time
            capped += not done
            progress.update((episode + 1) / episodes, f"{episode + 1:,} episodes")
    returns = objective.episode_returns(returns, lengths)
    capped = capped if objective.needs_whole_episodes else 0
    return SimulatedEvaluation.from_episodes(
        objective, returns, lengths, max_steps=max_steps, capped=capped, seed=seed
    )
