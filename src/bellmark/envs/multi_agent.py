"""A PettingZoo environment whose agents share one policy. PettingZoo is never imported first."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.rewards import checked_reward


class AgentStep(NamedTuple):
    """What a step did to one agent."""

    reward: Any  # 0 if the agent has only just joined, and so has not acted
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class MultiAgentEnv(gymnasium.Env[Any, Any]):
    """A parallel environment as one Gymnasium environment, so that it is wrapped and saved alike.

    The spaces are one agent's. Actions, observations and `info["agents"]`, which holds an
    `AgentStep` for each, are dicts by position in `possible_agents`. An agent acts next if it is
    there and has not finished. The episode terminates when no such agent is left. The reward is
    the sum of the agents'.
    """

    def __init__(self, env: Any) -> None:
        self.parallel_env = env = _parallel(env)
        if not len(getattr(env, "possible_agents", ())):
            raise BellmarkError(
                f"{env} has no possible_agents. List there every agent that can ever take part."
            )
        self.observation_space = _shared(env, "observation", "pad_observations_v0")
        self.action_space = _shared(env, "action", "pad_action_space_v0")
        self.metadata = getattr(env, "metadata", self.metadata)
        self.render_mode = getattr(env, "render_mode", None)
        self._observations: dict[int, Any] = {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        # With a seed of its own, an episode can be replayed when a run resumes.
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        given = self.parallel_env.reset(seed=seed, options=options)
        observations, infos = self._dicts(given, "reset", "observations", "infos")
        steps = {
            position: AgentStep(0.0, False, False, infos.get(agent, {}))
            for position, agent in self._present().items()
        }
        if not steps:
            raise BellmarkError(f"After a reset, the agents of {self.parallel_env} are empty.")
        return self._observe(observations, steps), {"agents": steps}

    def step(self, action: Any) -> Any:
        if not isinstance(action, Mapping):
            refuse_multi_agent(self)
        names = self.parallel_env.possible_agents
        given = self.parallel_env.step({names[position]: it for position, it in action.items()})
        observations, rewards, terminations, truncations, infos = self._dicts(
            given, "step", "observations", "rewards", "terminations", "truncations", "infos"
        )
        present, steps = self._present(), {}
        for position in sorted({*action, *present}):
            agent = names[position]
            terminated = bool(terminations.get(agent, False))
            has_left = position not in present and not terminated
            truncated = bool(truncations.get(agent, False)) or has_left
            if position in action or not (terminated or truncated):
                reward = rewards.get(agent, 0.0) if position in action else 0.0
                steps[position] = AgentStep(reward, terminated, truncated, infos.get(agent, {}))
        is_over = all(step.terminated or step.truncated for step in steps.values())
        total = sum(checked_reward(steps[position].reward) for position in action)
        return self._observe(observations, steps), total, is_over, False, {"agents": steps}

    def render(self) -> Any:
        return self.parallel_env.render()

    def close(self) -> None:
        self.parallel_env.close()

    def _dicts(self, given: Any, method: str, *names: str) -> Any:
        if not (isinstance(given, tuple | list) and len(given) == len(names)):
            found = f"{given!r:.100}"
        elif wrong := [at for at, it in enumerate(given) if not isinstance(it, Mapping)]:
            found = f"{given[wrong[0]]!r:.100} as the {names[wrong[0]]}"
        else:
            return given
        raise BellmarkError(
            f"The {method} of {self.parallel_env} returned {found}. It must return "
            f"({', '.join(names)}), each a dict by agent."
        )

    def _present(self) -> dict[int, Any]:
        env = self.parallel_env
        agents = set(env.agents)
        present = {at: agent for at, agent in enumerate(env.possible_agents) if agent in agents}
        if len(present) < len(agents):
            unlisted = next(agent for agent in env.agents if agent not in present.values())
            raise BellmarkError(f"{env} has an agent {unlisted!r}. Add it to possible_agents.")
        return present

    def _observe(self, given: Mapping[Any, Any], steps: dict[int, AgentStep]) -> dict[int, Any]:
        """An agent that finishes with no observation keeps its previous one."""
        names, observations = self.parallel_env.possible_agents, {}
        for position, step in steps.items():
            if (observation := given.get(names[position])) is None:
                if not (step.terminated or step.truncated):
                    raise BellmarkError(
                        f"{self.parallel_env} gave no observation to {names[position]!r}. Give one "
                        "to each of its agents."
                    )
                observation = self._observations[position]
            observations[position] = observation
        self._observations = observations
        return observations


def is_pettingzoo(thing: object) -> bool:
    zoo = sys.modules.get("pettingzoo")
    return zoo is not None and isinstance(thing, zoo.ParallelEnv | zoo.AECEnv)


def is_multi_agent(env: gymnasium.Env[Any, Any]) -> bool:
    return isinstance(env.unwrapped, MultiAgentEnv)


def refuse_multi_agent(env: gymnasium.Env[Any, Any]) -> None:
    if is_multi_agent(env):
        raise BellmarkError(
            f"{innermost(env)} is a PettingZoo environment, which works only with evaluate and the "
            "deep algorithms, such as PPO and DQN."
        )


def agent_count(env: gymnasium.Env[Any, Any]) -> int:
    return len(innermost(env).possible_agents)


def innermost(env: gymnasium.Env[Any, Any]) -> Any:
    """Return the user's own environment, inside every wrapper and adapter."""
    inner = env.unwrapped
    return inner.parallel_env.unwrapped if isinstance(inner, MultiAgentEnv) else inner


def _parallel(env: Any) -> Any:
    from pettingzoo import AECEnv
    from pettingzoo.utils.conversions import aec_to_parallel

    if not isinstance(env, AECEnv):
        return env
    if not getattr(env, "metadata", {}).get("is_parallelizable"):
        raise BellmarkError(
            f"The agents of {env} take turns (it is an AEC environment), but sharing a policy "
            "needs a parallel one. Pass its parallel_env() if it has one. If it changes only "
            'after every agent has acted, set metadata["is_parallelizable"] = True. For a board '
            "game, write a bellmark.Game and learn by self-play."
        )
    return aec_to_parallel(env)


def _shared(env: Any, kind: str, padding: str) -> gymnasium.Space[Any]:
    space_of = env.observation_space if kind == "observation" else env.action_space
    first, *others = env.possible_agents
    space: gymnasium.Space[Any] = space_of(first)
    for agent in others:
        if space_of(agent) != space:
            raise BellmarkError(
                f"The agents share one policy, so they need the same {kind} space, but {first!r} "
                f"has {space} and {agent!r} has {space_of(agent)}. Pad them to one size, for "
                f"instance with supersuit.{padding}(env)."
            )
    return space
