"""A trained network as a function from an observation to an action."""

import math
from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, as_label
from bellmark.core.policy import Carry, Policy, drawn
from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array, tree_map
from bellmark.deep.networks.actions import BoxActions, log_softmax
from bellmark.deep.networks.input_scaling import Scaling, normalise
from bellmark.deep.networks.model import BoundModule
from bellmark.deep.networks.observations import Observation
from bellmark.envs.atari import preprocess_atari
from bellmark.envs.masks import join_mask
from bellmark.envs.opening import Environment
from bellmark.envs.spaces import Discrete, unbatch

_IMPOSSIBLE = -1e29  # A log probability below this is that of a masked action.
_MAX_LISTED = 10**6


class NetworkPolicy(Policy):
    """A greedy policy. Call it with an observation, and `mask=` if it was trained with masks."""

    is_network = True
    _rng: np.random.Generator | None = None  # Only the result of `stochastic` has one.

    def __init__(self, learner: DeepLearner, state: LearnerState) -> None:
        self._learner, self._state = learner, state._replace(replay_state=None)
        self.encoder, self.actions = learner.task.encoder, learner.actions
        self.needs_mask = learner.task.masked and not self.encoder.holds_mask
        self.is_stochastic = learner.is_stochastic

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        greedy = self.greedy_actions(self._encode(observation, 1, mask))
        answers = self._answers(greedy)
        return (answers if self._lists_actions else unbatch(self.actions.space, answers))[0]

    def initial_state(self, count: int) -> Carry:
        return self._learner.memory.start(count)

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[Array, Carry]:
        """Return the actions for a list of observations, or for a vector environment's batch."""
        try:
            batch, count = self.encoder.batched(observations)
        except BellmarkError as error:
            raise BellmarkError(f"{error} Give a list of observations, even of one.") from error
        if not count:
            none = np.zeros((0, self.actions.size), self.actions.dtype)
            return self.actions.to_space(np, none), carry
        return self.actions_for(batch, mask, count, carry)

    def act_once(self, observation: Any, carry: Carry, mask: Any, time: Any) -> tuple[Any, Carry]:
        actions, carry = self.actions_for(observation, mask, 1, carry)
        return unbatch(self.actions.space, actions)[0], carry

    def stochastic(self, rng: Any = None) -> "NetworkPolicy":
        if not self.is_stochastic:
            return self
        sampling = copy(self)
        sampling._rng = np.random.default_rng(rng)
        return sampling

    def probabilities(self, observation: Any, mask: Any = None) -> dict[Label, float]:
        """Return `{action: probability}` for the allowed actions. An array becomes a tuple."""
        self._check_memoryless()
        if not self.is_stochastic:
            return {as_label(self(observation, mask)): 1.0}
        if self.actions.continuous_size:
            raise BellmarkError(
                "A Box has too many actions to list. Use policy.sample(observation) to draw one."
            )
        return self._listed(self.logits(self._encode(observation, 1, mask))[0])

    def sample(self, observation: Any, mask: Any = None, *, rng: Any = None) -> Any:
        sampling = self.stochastic(rng := np.random.default_rng(rng))
        answer = sampling(observation, mask)
        return drawn(answer, rng) if sampling._lists_actions else answer

    def logits(self, observation: Observation) -> Array:
        """Return [batch, choices, options] for encoded observations."""
        return self._learner.policy(np, self._actor, self._normalise(observation))

    def act_encoded(self, observation: Observation, carry: Carry) -> tuple[Array, Carry]:
        """Like `act`, with observations and actions in the form that training uses."""
        inputs, hidden = self._recall(observation, carry)
        actions = self._choose(inputs)
        return actions, self._learner.memory.write(np, hidden, actions)

    def actions_for(self, batch: Any, mask: Any, count: int, carry: Carry) -> tuple[Array, Carry]:
        """Like `act`, for a batch that has one array for each part of the space."""
        observation = self._encode(batch, count, mask)
        actions, carry = self.act_encoded(observation, self._checked_carry(carry, count))
        return self._answers(actions), carry

    def traceable(
        self, scaling: Scaling | None
    ) -> Callable[[Any, Array, Carry], tuple[Any, Carry]]:
        """Return `act` in JAX, with this input scaling, for one observation, mask and carry."""
        learner = self._learner
        actor = learner.actor.bind(jnp, learner.actor_weights(self._state.networks))

        def act(observation: Any, mask: Array, carry: Carry) -> tuple[Any, Carry]:
            scaled = normalise(jnp, scaling, self.encoder.encode(jnp, observation, 1, mask))
            # Networks move bytes about as whole words, which ONNX cannot do.
            scaled = scaled._replace(images=tuple(map(jnp.float32, scaled.images)))
            inputs, hidden = actor.recall(scaled, tree_map(lambda row: row[None], carry))
            actions = learner.greedy(jnp, actor, inputs)
            batch = self.actions.to_space(jnp, actions), learner.memory.write(jnp, hidden, actions)
            return tree_map(lambda part: part[0], batch)

        return act

    def wrap_env(self, env: Environment) -> Environment:
        return env if env.observation_space == self.encoder.space else preprocess_atari(env)

    def greedy_actions(self, observation: Observation) -> Array:
        """Return greedy actions in the form that training uses, for encoded observations."""
        return self._choose(self._normalise(observation))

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

    def value(self, state: Any, mask: Any = None, carry: Carry = None) -> float:
        if mask is None and self.needs_mask and not self._learner.has_action_values:
            mask = np.ones(self.actions.mask_size, bool)  # A state's value does not depend on it.
        observation = self._encode(state, 1, mask)
        if not self.has_memory:
            return float(self.values(observation)[0][0])
        inputs, _ = self._recall(observation, self._checked_carry(carry, 1))
        return float(self._learner.values(self._state, inputs, None)[0, 0])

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

    @property
    def algorithm(self) -> str:
        return str(self._learner.config.name)

    def parts(self) -> tuple[DeepLearner, LearnerState]:
        if self._rng is not None:
            raise BellmarkError(
                "A policy from stochastic() cannot be saved, exported or trained, as it would "
                "become greedy. Use the policy that it came from, which keeps the probabilities."
            )
        return self._learner, self._state

    def __repr__(self) -> str:
        return f"<policy learnt by {self._learner.config.name}, for {self.actions.space}>"

    @cached_property
    def _actor(self) -> BoundModule:
        return self._learner.actor.bind(np, self._learner.actor_weights(self._state.networks))

    @property
    def _lists_actions(self) -> bool:
        """Whether it answers with probabilities. With memory, it must know its own draw."""
        is_listable = isinstance(self.actions.space, Discrete)
        return self._rng is not None and is_listable and not self.has_memory

    def _choose(self, normalised: Observation) -> Array:
        """Return greedy actions. After `stochastic`, return draws, or the logits of a Discrete."""
        learner = self._learner
        if self._rng is None:
            return learner.greedy(np, self._actor, normalised)
        distribution = learner.policy(np, self._actor, normalised)
        if self._lists_actions:
            return distribution
        count = len(jax.tree.leaves(distribution)[0])
        actions = self.actions.sample(np, distribution, self.actions.noise(np, self._rng, (count,)))
        return np.tanh(actions) if learner.squashes_actions else actions

    def _answers(self, chosen: Array) -> Any:
        if self._lists_actions:
            return list(map(self._listed, chosen))
        return self.actions.to_space(np, chosen)

    def _listed(self, logits: Array) -> dict[Label, float]:
        """Return the probability of each combination of the choices' allowed options."""
        log_probs = log_softmax(np, logits.astype(float))
        options = [np.flatnonzero(row > _IMPOSSIBLE).tolist() for row in log_probs]
        if (count := math.prod(map(len, options))) > _MAX_LISTED:
            raise BellmarkError(
                f"There are {count:,} actions, which is too many to list. Use "
                "policy.sample(observation) to draw one."
            )
        actions = np.array(list(product(*options)))
        weights = np.exp(log_probs[np.arange(len(options)), actions].sum(axis=1))
        keys = map(as_label, unbatch(self.actions.space, self.actions.to_space(np, actions)))
        return dict(zip(keys, weights.tolist(), strict=True))

    def _check_action_values(self) -> None:
        if not self._learner.has_action_values:
            name = self._learner.config.name
            raise BellmarkError(
                f"{name} learns state values, not action values. Use run.value(state)."
            )

    def _checked_carry(self, carry: Carry, count: int) -> Carry:
        if (start := self.initial_state(count)) is None:
            return None
        if np.shape(carry) != start.shape:
            found = "none" if carry is None else f"one of shape {np.shape(carry)}"
            raise BellmarkError(
                f"The policy has memory, so it needs a carry of shape {start.shape}, but was given "
                f"{found}. Start with policy.initial_state({count}), and then pass what policy.act "
                "returns."
            )
        return np.asarray(carry, np.float32)

    def _recall(self, observation: Observation, carry: Carry) -> tuple[Observation, Array]:
        return self._actor.recall(normalise(np, self._state.normaliser, observation), carry)

    def _normalise(self, observation: Observation) -> Observation:
        """Every method that takes no carry passes through here."""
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
