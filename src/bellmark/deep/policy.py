"""A trained network as a function from an observation to an action."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.policy import Carry, Policy
from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array, tree_map
from bellmark.deep.networks.actions import BoxActions
from bellmark.deep.networks.input_scaling import Scaling, normalise
from bellmark.deep.networks.model import BoundModule
from bellmark.deep.networks.observations import Observation
from bellmark.envs.atari import preprocess_atari
from bellmark.envs.masks import join_mask
from bellmark.envs.opening import Environment
from bellmark.envs.spaces import unbatch


class NetworkPolicy(Policy):
    """A greedy policy. Call it with an observation, and `mask=` if it was trained with masks."""

    is_network = True

    def __init__(self, learner: DeepLearner, state: LearnerState) -> None:
        self._learner, self._state = learner, state._replace(replay_state=None)
        self.encoder, self.actions = learner.task.encoder, learner.actions
        self.needs_mask = learner.task.masked and not self.encoder.holds_mask

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        greedy = self.greedy_actions(self._encode(observation, 1, mask))
        return unbatch(self.actions.space, self.actions.to_space(np, greedy))[0]

    def initial_state(self, count: int) -> Carry:
        return self._learner.memory.start(count)

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[Array, Carry]:
        """Return the actions for a list of observations, or for a vector environment's batch."""
        batch, count = self.encoder.batched(observations)
        if not count:
            none = np.zeros((0, self.actions.size), self.actions.dtype)
            return self.actions.to_space(np, none), carry
        actions, carry = self.act_encoded(self._encode(batch, count, mask), carry)
        return self.actions.to_space(np, actions), carry

    def act_encoded(self, observation: Observation, carry: Carry) -> tuple[Array, Carry]:
        """Like `act`, with observations and actions in the form that training uses."""
        normalised = normalise(np, self._state.normaliser, observation)
        inputs, hidden = self._actor.recall(normalised, carry)
        actions = self._learner.greedy(np, self._actor, inputs)
        return actions, self._learner.memory.write(np, hidden, actions)

    def actions_for(self, batch: Any, mask: Any, count: int) -> Array:
        """Return the actions for a batch that has one array for each part of the space."""
        return self.actions.to_space(np, self.greedy_actions(self._encode(batch, count, mask)))

    def traceable(self, scaling: Scaling | None) -> Callable[[Any, Array], Array]:
        """Return the input scaling and network as a JAX function of one observation and mask."""
        actor = self._learner.actor.bind(jnp, self._learner.actor_weights(self._state.networks))

        def act(observation: Any, mask: Array) -> Array:
            scaled = normalise(jnp, scaling, self.encoder.encode(jnp, observation, 1, mask))
            # Networks move bytes about as whole words, which ONNX cannot do.
            scaled = scaled._replace(images=tuple(map(jnp.float32, scaled.images)))
            batch = self.actions.to_space(jnp, self._learner.greedy(jnp, actor, scaled))
            return tree_map(lambda part: part[0], batch)

        return act

    def wrap_env(self, env: Environment) -> Environment:
        return env if env.observation_space == self.encoder.space else preprocess_atari(env)

    def greedy_actions(self, observation: Observation) -> Array:
        """Return greedy actions in the form that training uses, for encoded observations."""
        return self._learner.greedy(np, self._actor, self._normalise(observation))

    def values(self, observation: Observation) -> tuple[Array, Array]:
        """Return the state values of encoded observations, and the action values if learnt."""
        action = self.greedy_actions(observation)
        values = self._learner.values(self._state, self._normalise(observation), action)
        best = np.take_along_axis(values, action, 1) if values.shape[1] > 1 else values
        return best[:, 0], values if self._learner.has_action_values else None

    def action_values(self, observation: Observation, action: Array = None) -> Array:
        """Return the value of each discrete action, or of `action`, in one encoded observation."""
        self._check_action_values()
        return self._learner.values(self._state, self._normalise(observation), action)[0]

    def value(self, state: Any, mask: Any = None) -> float:
        return float(self.values(self._encode(state, 1, mask))[0][0])

    def q(self, state: Any, mask: Any = None, action: Any = None) -> Any:
        """Return each allowed action's value, or for a Box the value of `action`."""
        self._check_action_values()
        observation = self._encode(state, 1, mask)
        if isinstance(self.actions, BoxActions):
            if action is None:
                raise BellmarkError(
                    "A Box has too many actions to list. Pass action= for its value."
                )
            return float(self.action_values(observation, self.actions.from_space(action))[0])
        values = self.action_values(observation).tolist()
        (labels,) = jax.tree.leaves(self.actions.to_space(np, np.arange(len(values))[:, None]))
        labels = labels.ravel().tolist()
        allowed = (
            range(len(values)) if observation.mask is None else np.flatnonzero(observation.mask)
        )
        return {labels[position]: values[position] for position in allowed}

    def parts(self) -> tuple[DeepLearner, LearnerState]:
        return self._learner, self._state

    def __repr__(self) -> str:
        return f"<policy learnt by {self._learner.config.name}, for {self.actions.space}>"

    @cached_property
    def _actor(self) -> BoundModule:
        return self._learner.actor.bind(np, self._learner.actor_weights(self._state.networks))

    def _check_action_values(self) -> None:
        if not self._learner.has_action_values:
            name = self._learner.config.name
            raise BellmarkError(
                f"{name} learns state values, not action values. Use run.value(state)."
            )

    def _normalise(self, observation: Observation) -> Observation:
        self._check_memoryless()
        return normalise(np, self._state.normaliser, observation)

    def _encode(self, batch: Any, count: int, mask: Any) -> Observation:
        if mask is None and self.needs_mask:
            raise BellmarkError(
                "This policy was trained with action masks, so it has never learnt to avoid a "
                "forbidden action. Pass mask=, true for each action that is allowed."
            )
        if mask is not None and not self.actions.mask_size:
            raise BellmarkError(f"A mask is for discrete actions, not {self.actions.space}.")
        if isinstance(mask, dict) or (isinstance(mask, tuple) and count == 1):
            mask = join_mask(mask, self.actions.space)
        try:
            observation = self.encoder.encode(np, batch, count, mask)
        except BellmarkError as error:
            raise BellmarkError(
                f"{error} A policy takes one observation, and policy.batch takes many."
            ) from error
        if observation.continuous is not None and np.isnan(observation.continuous).any():
            raise BellmarkError(
                "The observation contains NaN, so the policy cannot choose an action."
            )
        if observation.mask is not None:
            self.actions.check_mask(observation.mask)
        return observation
