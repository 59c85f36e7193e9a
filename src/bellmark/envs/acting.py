"""Running a policy in a Gymnasium environment."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from bellmark.core.controller import ObservationPolicy
from bellmark.core.errors import BellmarkError
from bellmark.core.grid.nodes import GridStates
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.policy import ModelPolicy, Policy, policy_of
from bellmark.core.pomdp import POMDP
from bellmark.core.rows import Rows
from bellmark.envs.enumeration import values_in
from bellmark.envs.grid_env import GridEnvironment
from bellmark.envs.masks import action_mask
from bellmark.envs.multi_agent import is_multi_agent
from bellmark.envs.opening import Environment, label_of, name_of
from bellmark.envs.pomdp_env import POMDPEnvironment
from bellmark.envs.to_gymnasium import ModelEnvironment
from bellmark.models.observing import observation_label
from bellmark.models.policies.adapters import (
    FunctionPolicy,
    MappingPolicy,
    as_policy,
    explain_type_error,
    is_array,
)
from bellmark.models.policies.forms import check_repeatable, checked_probabilities
from bellmark.models.policies.stochastic import StochasticTablePolicy

_MOST_LISTED_STATES = 10_000_000
_INTEGERS = (int, np.integer)


class Actor:
    """A policy acting in an environment: it samples from probabilities, and checks each action."""

    agent_count = 1  # that have acted in this episode

    def __init__(self, env: Environment, policy: Policy, rng: np.random.Generator) -> None:
        self.policy = policy
        self._env, self._space, self._rng = env, env.action_space, rng
        self._numbers = values_in(self._space) if isinstance(self._space, spaces.Discrete) else ()
        self._has_memory, self._choose = policy.has_memory, policy.episode()

    def __call__(self, observation: Any, info: Mapping[str, Any], time: int) -> Any:
        """Return the action after `time` steps. Time 0 starts an episode, with a fresh carry."""
        policy = self.policy
        if self._has_memory and time == 0:
            self._choose = policy.episode()
        inputs: dict[str, Any] = {"time": time} if policy.needs_time else {}
        if policy.needs_mask:
            mask, count = action_mask(self._env, info, observation), len(self._numbers)
            inputs["mask"] = np.ones(count, bool) if mask is None and count else mask
        try:
            action = self._choose(observation, **inputs)
        except TypeError:
            explain_type_error(policy)
            raise
        if isinstance(action, _INTEGERS) and int(action) in self._numbers:
            return int(action)
        if isinstance(action, Mapping) and not isinstance(self._space, spaces.Dict):
            probabilities = checked_probabilities(observation, action)
            action = list(action)[self._rng.multinomial(1, probabilities).argmax()]
        return _checked_action(self._space, observation, action)


class TeamActor(Actor):
    """A policy acting for each agent of a `MultiAgentEnv`, with a memory for each."""

    def __call__(self, observation: Any, info: Mapping[str, Any], time: int) -> Any:
        if time == 0:
            self._actors: dict[int, Actor] = {}
        actions = {}
        for agent, step in info["agents"].items():
            if not (step.terminated or step.truncated):
                if agent not in self._actors:
                    self._actors[agent] = Actor(self._env, self.policy, self._rng)
                actions[agent] = self._actors[agent](observation[agent], step.info, time)
        self.agent_count = len(self._actors)
        return actions


def actor_for(env: Environment, policy: Any, rng: np.random.Generator) -> Actor:
    """Return the actor for a policy in any of the forms that users write."""
    adapted = as_policy(_as_mapping(env, policy) if is_array(policy) else policy)
    if isinstance(adapted, MappingPolicy):
        if is_multi_agent(env) and any(callable(policy_of(it)) for _, it in policy.items()):
            raise BellmarkError("The agents share one policy. Give it alone, not one for each.")
        look_up = adapted.episode()
        adapted = FunctionPolicy(lambda observation: look_up(label_of(observation)))
    elif isinstance(adapted, ModelPolicy) and isinstance(env.unwrapped, GridEnvironment):
        adapted = _by_state(adapted, env.unwrapped)
    elif isinstance(adapted, ModelPolicy) and _is_own_environment(env, adapted):
        adapted = _by_index(adapted)
    elif isinstance(adapted, ObservationPolicy) and isinstance(env.unwrapped, POMDPEnvironment):
        adapted = _by_observation(adapted, env.unwrapped.pomdp)
    elif isinstance(env.unwrapped, ModelEnvironment) and _has_labels(adapted):
        _warn_if_renumbered(env.unwrapped.mdp)
    return (TeamActor if is_multi_agent(env) else Actor)(env, adapted, rng)


def over_labels(mdp: MDP, policy: Any) -> Policy:
    """Prepare a policy that `evaluate` takes for a model, to act in that model's environment.

    The environment numbers the states and actions, and only a policy learnt in it uses the numbers.
    """
    if isinstance(policy, Policy):
        is_own = isinstance(policy, ModelPolicy) and policy.states is mdp.states
        if is_own or not _has_labels(policy):
            return policy
    return _OverLabels(mdp, policy)


class _OverLabels(ModelPolicy):
    """Any policy of a model, with the labels by which `actor_for` knows to translate it."""

    def __init__(self, mdp: MDP, given: Any) -> None:
        self.states, self.actions = mdp.states, mdp.actions
        self.needs_time = callable(given) and as_policy(given).needs_time
        if callable(given) and (self.needs_time or mdp.grid is not None):
            self._choose = given
            return
        if callable(given) and not isinstance(given, Policy):
            check_repeatable(mdp, as_policy(given), ~mdp.is_terminal)
        self._choose = StochasticTablePolicy.of(mdp, given)

    def __call__(self, state: Any, /, **inputs: Any) -> Any:
        return self._choose(state, **inputs)


def bare_model(env: Environment) -> MDP:
    """Return a model with an environment's states and actions but no transitions."""
    observed = env.observation_space
    parts = observed.spaces if isinstance(observed, spaces.Tuple) else (observed,)
    is_finite = all(isinstance(part, spaces.Discrete) for part in (*parts, env.action_space))
    if not is_finite or math.prod(len(values_in(part)) for part in parts) > _MOST_LISTED_STATES:
        raise BellmarkError(
            f"A table cannot list the observations and actions of {name_of(env)}. "
            "Give the policy as a function."
        )
    grid = np.stack(np.meshgrid(*map(values_in, parts), indexing="ij"), -1).reshape(-1, len(parts))
    states = Labels("state", grid if isinstance(observed, spaces.Tuple) else values_in(observed))
    return MDP(
        states=states,
        actions=Labels("action", values_in(env.action_space)),
        rows=Rows.of(np.zeros(len(states) + 1), [0], [], [], []),
        pair_action=np.empty(0, np.uint32),
    )


def _is_own_environment(env: Environment, policy: ModelPolicy) -> bool:
    """Tell whether an environment wraps the policy's model, or one with the same labels."""
    if not isinstance(inner := env.unwrapped, ModelEnvironment):
        return False
    mdp = inner.mdp
    return policy.states is mdp.states or (
        mdp.states == policy.states and mdp.actions == policy.actions
    )


def _has_labels(policy: Policy) -> bool:
    """Tell whether a policy was found for a model or learnt from a table, and so uses its terms."""
    return isinstance(policy, ModelPolicy) or getattr(policy, "schema", None) is not None


def _warn_if_renumbered(mdp: MDP) -> None:
    if any(label != at for labels in (mdp.states, mdp.actions) for at, label in enumerate(labels)):
        logging.getLogger("bellmark").warning(
            "The policy is not of this environment's model, so it is given positions in "
            "mdp.states, and its actions are read as positions in mdp.actions. If it uses the "
            "model's labels, call evaluate(mdp, policy) instead."
        )


def _by_index(policy: ModelPolicy) -> Policy:
    """Adapt a policy over labels to its model's environment, which numbers states and actions."""
    choose, states, actions = policy.episode(), policy.states, policy.actions

    def act(observation: int, time: int) -> Any:
        action = choose(states[observation], **({"time": time} if policy.needs_time else {}))
        if isinstance(action, dict):
            return {actions.index(label): probability for label, probability in action.items()}
        return 0 if action is None else actions.index(action)

    return FunctionPolicy(act)


def _by_observation(policy: ObservationPolicy, pomdp: POMDP) -> Policy:
    """Adapt a policy over labels to an environment that numbers observations and actions."""
    choose = policy.episode()

    def act(observation: int, time: int, mask: Any) -> int:
        nonlocal choose
        choose = choose if time else policy.episode()
        return pomdp.actions.index(choose(observation_label(pomdp, observation), mask=mask))

    return FunctionPolicy(act)


def _by_state(policy: ModelPolicy, env: GridEnvironment) -> Policy:
    """Adapt a policy over labels to an environment that observes arrays and numbers its actions."""
    choose, states = policy.episode(), policy.states

    def act(observation: Any, time: int) -> Any:
        state = states.nearest_within(env.state) if isinstance(states, GridStates) else env.state
        return env.position_of(choose(state, **({"time": time} if policy.needs_time else {})))

    return FunctionPolicy(act)


def _as_mapping(env: Environment, entries: Any) -> dict[Any, Any]:
    model = bare_model(env)
    rows = entries.tolist() if isinstance(entries, np.ndarray) else entries
    widths = {len(row) for row in rows if isinstance(row, list)}
    if len(rows) != len(model.states) or widths - {len(model.actions)}:
        raise BellmarkError(
            f"The policy must list an action, or {len(model.actions):,} probabilities, for each "
            f"of the {len(model.states):,} states of {name_of(env)}."
        )
    answers = (
        dict(zip(model.actions, row, strict=True)) if isinstance(row, list) else row for row in rows
    )
    return dict(zip(model.states, answers, strict=True))


def _checked_action(space: spaces.Space[Any], observation: Any, action: Any) -> Any:
    """Convert an action to the type that the environment takes, or raise an error."""
    if isinstance(space, spaces.Box):
        # Bounds are left to the environment, which commonly clips.
        try:
            array = np.asarray(action, space.dtype).reshape(space.shape)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if np.isfinite(array).all():
            return array
    elif isinstance(space, spaces.Discrete):
        number = np.asarray(action).item() if np.size(action) == 1 else None
        if isinstance(number, float) and number.is_integer():
            number = int(number)
        if isinstance(number, int) and number in values_in(space):
            return int(number)
    elif space.contains(action):
        return action
    what = "gives no action" if action is None else f"takes {action!r}, which is not legal"
    raise BellmarkError(
        f"In state {label_of(observation)!r} the policy {what}. The actions are {space}."
    )
