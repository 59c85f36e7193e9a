"""The agents of PettingZoo environments, as parallel environments that share one policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bellmark.core.learning.rewards import checked_reward
from bellmark.deep.backend.portable import Array
from bellmark.deep.drivers.env_batch import EnvBatch, StepResult
from bellmark.deep.networks.observations import Observation
from bellmark.envs.info_means import numbers_in
from bellmark.envs.masks import MASK_KEY, action_mask
from bellmark.envs.multi_agent import agent_count
from bellmark.envs.opening import Environment
from bellmark.envs.spaces import unbatch

Views = dict[int, tuple[Any, dict[str, Any]]]  # each agent's observation and info, by position


class AgentBatch(EnvBatch):
    """Each possible agent of each environment has a row, which is not valid while it is absent.

    Such a row shows what another agent sees, so that observation statistics stay realistic.
    """

    def __init__(self, envs: Sequence[Environment]) -> None:
        self.envs, self._agents = envs, agent_count(envs[0])
        spaces = envs[0].observation_space, envs[0].action_space
        super().__init__(len(envs) * self._agents, *spaces, stacked=False)

    def _reset(self, seed: int) -> Observation:
        views = [_views(*env.reset(seed=seed + index)) for index, env in enumerate(self.envs)]
        self._has_masks = any(MASK_KEY in info for _, info in views[0].values())
        self._present = self._presence(views)
        return self._encode(views)

    def _step(self, actions: Array) -> StepResult:
        batch, valid = unbatch(self.actions.space, actions), self._present
        reward = np.zeros(self.count, np.float32)
        terminated, truncated = np.zeros((2, self.count), bool)
        seen, staying, final_infos = [], [], []
        for index, env in enumerate(self.envs):
            first = index * self._agents
            acting = np.flatnonzero(valid[first : first + self._agents]).tolist()
            observations, _, _, is_cut, info = env.step({it: batch[first + it] for it in acting})
            seen.append(_views(observations, info))
            staying.append({} if is_cut else dict(seen[-1]))
            for agent in acting:
                row, step = first + agent, info["agents"][agent]
                self._refuse_late_mask(step.info)
                reward[row] = checked_reward(step.reward)
                terminated[row], truncated[row] = step.terminated, step.truncated or is_cut
                if terminated[row] or truncated[row]:
                    final_infos.append(numbers_in(step.info))
                    staying[-1].pop(agent, None)
        self.observation = next_observation = self._encode(seen)
        if final_infos:
            pairs = zip(self.envs, staying, strict=True)
            staying = [views or _views(*env.reset()) for env, views in pairs]
            self.observation = self._encode(staying)
        self._present = self._presence(staying)
        flags = terminated, truncated, self._elapsed, valid, ~self._all_true
        return StepResult(reward, next_observation, *flags, final_infos)

    def _presence(self, views: Sequence[Views]) -> Array:
        return np.array([agent in each for each in views for agent in range(self._agents)])

    def _encode(self, views: Sequence[Views]) -> Observation:
        observations, infos = zip(
            *(
                each.get(agent) or next(iter(each.values()))
                for each in views
                for agent in range(self._agents)
            ),
            strict=True,
        )
        masks = None
        if self._has_masks:
            masks = self._filled([action_mask(self.envs[0], info) for info in infos])
        return self.encoder.encode_each(observations, masks)


def _views(observations: dict[int, Any], info: dict[str, Any]) -> Views:
    return {agent: (observations[agent], step.info) for agent, step in info["agents"].items()}
