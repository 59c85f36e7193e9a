"""Recording the steps of a policy in an environment."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count, checked_number
from bellmark.core.mdp import MDP
from bellmark.core.policy import Policy, policy_of
from bellmark.core.system.progress import Progress
from bellmark.envs.acting import actor_for, over_labels
from bellmark.envs.masks import action_mask
from bellmark.envs.multi_agent import refuse_multi_agent
from bellmark.envs.opening import open_environment, time_limit
from bellmark.envs.spaces import sample_legal
from bellmark.envs.to_gymnasium import to_gymnasium

_NAMES = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")
_MAX_EPISODE_STEPS = 10_000  # where the environment has no limit and episodes are counted


def record_steps(
    source: Any, policy: Any, steps: int | None, episodes: int | None, exploration: float, seed: int
) -> dict[str, Any]:
    """Return the keywords of a `Dataset`. With no policy, every action is random."""
    if (steps is None) == (episodes is None):
        raise BellmarkError("Say how much to record, with either steps= or episodes=.")
    most_steps = math.inf if steps is None else checked_count("steps", steps, at_least=1)
    most_episodes = (
        math.inf if episodes is None else checked_count("episodes", episodes, at_least=1)
    )
    exploration = checked_number("exploration", exploration, at_least=0, at_most=1)
    rng, policy = np.random.default_rng(seed), policy_of(policy)
    if isinstance(source, MDP):
        policy = None if policy is None else over_labels(source, policy)
        source = to_gymnasium(source)
    rows: list[tuple[Any, ...]] = []
    with (
        open_environment(source) as env,
        Progress("Recording") as progress,
    ):
        refuse_multi_agent(env)
        env = policy.wrap_env(env) if isinstance(policy, Policy) else env
        act = None if policy is None else actor_for(env, policy, rng)
        limit = time_limit(env) or steps or _MAX_EPISODE_STEPS
        choices = deepcopy(env.action_space)
        choices.seed(int(rng.integers(2**32)))
        episode = 0
        while episode < most_episodes and len(rows) < most_steps:
            observation, info = env.reset(seed=int(rng.integers(2**32)))
            observation, time, done = deepcopy(observation), 0, False
            while not done:
                action = act and act(observation, info, time)
                if act is None or rng.random() < exploration:
                    mask = action_mask(env, info, observation)
                    action = choices.sample() if mask is None else sample_legal(choices, mask)
                action = deepcopy(action)  # A policy may reuse its array.
                after, reward, terminated, truncated, info = env.step(deepcopy(action))
                time += 1
                is_cut = not terminated and (time >= limit or len(rows) + 1 >= most_steps)
                after = deepcopy(after)  # An environment may reuse its arrays.
                rows.append((observation, action, reward, after, terminated, truncated or is_cut))
                observation, done = after, terminated or truncated or is_cut
            episode += 1
            progress.update(max(episode / most_episodes, len(rows) / most_steps), "")
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    return dict(zip(_NAMES, map(list, zip(*rows, strict=True)), strict=True)) | spaces
