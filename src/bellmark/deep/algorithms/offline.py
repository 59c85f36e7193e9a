"""The base of BC and IQL: an actor that learns from a fixed replay buffer, and never acts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import Deep, DeepLearner, LearnerState, Settings
from bellmark.deep.backend.libraries import jnp, optax
from bellmark.deep.backend.portable import Array, Tree
from bellmark.deep.networks.actions import Actions, DiscreteActions, HybridActions, saturation
from bellmark.deep.networks.dataset_scaling import fit_scaling
from bellmark.deep.networks.input_scaling import normalise
from bellmark.deep.networks.model import BoundModule, TrainableWeights
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.replay.transitions import Transition
from bellmark.deep.task import DeepTask

_SMOOTHING = 0.05  # Below this, the absolute error of an action is smoothed into a square.


class Offline(Deep):
    family = "offline"

    round_steps: int | None = setting(
        None, "Gradient steps in each compiled call.", at_least=1, at_most=2**16
    )
    averaging_rate: float | Schedule | None = setting(
        None,
        "The policy is a moving average of the actor's weights, with this Polyak coefficient.",
        above=0,
        at_most=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.copies not in (None, 1):
            raise BellmarkError(f"{type(self).__name__} runs no environments. Leave out copies.")

    def check_actions(self, actions: Actions) -> None:
        if isinstance(actions, HybridActions):
            raise BellmarkError(
                f"{type(self).__name__} takes actions that are all discrete or all continuous, but "
                f"the actions are {actions.space}. Make the choices numbers in a Box, or the "
                "numbers choices."
            )

    def defaults(self, task: DeepTask) -> Settings:
        values = super().defaults(task) | dict(
            copies=1,
            round_steps=20,
            batch_size=128,
            hidden=(64, 64),
            activation="relu",
            step_size=Schedule(4e-3, 5e-4, 20_000, "geometric"),
            averaging_rate=0.02,
        )
        if task.encoder.continuous_size > 12 or task.actions.size > 3:
            values |= dict(hidden=(128, 128), step_size=Schedule(2e-3, 3e-4, 50_000, "geometric"))
        if task.encoder.continuous_size > 64:
            values |= dict(hidden=(256, 256), batch_size=256)
        if task.encoder.images:
            values |= dict(round_steps=4, batch_size=64, hidden=(128,), step_size=5e-4)
        return values


class OfflineNetworks(NamedTuple):
    actor: TrainableWeights  # the policy: a moving average of the next, with no optimiser state
    online_actor: TrainableWeights
    critic: Tree = None  # IQL's `TrainableWeights`
    trust: Array = None  # IQL's, in the critic's advantages: from 0 to 1


class OfflineLearner(DeepLearner):
    """A step is one update. `prepare` sees the whole log, and `learn` takes samples of it.

    The actor has `heads` groups of outputs, of which the first is the policy.
    """

    squashes_actions = True
    lookahead = 1

    def __init__(self, config: Any, task: DeepTask, heads: int = 1) -> None:
        super().__init__(config, task)
        self.is_discrete = isinstance(self.actions, DiscreteActions)
        self.is_stochastic = self.is_discrete
        self.actor = self.make_module([heads * self.actions.outputs])

    def init(self, rng: np.random.Generator) -> LearnerState:
        weights = self.actor.init(rng)
        networks = OfflineNetworks(TrainableWeights(weights, None), self.optimiser.start(weights))
        losses = np.zeros(self.round_steps, np.float32)
        return self.initial_state(networks, None)._replace(loss=losses)

    def prepare(self, state: LearnerState, log: Transition) -> tuple[LearnerState, Transition]:
        """Fit the scales to a log. Return the state that holds them, and the scaled log."""
        normaliser = fit_scaling(state.normaliser, log.observation)
        return state._replace(normaliser=normaliser), log._replace(
            observation=normalise(np, normaliser, log.observation),
            next_observation=normalise(np, normaliser, log.next_observation),
        )

    def learn(
        self, xp: Namespace, state: LearnerState, rollout: Any, rng: Random, iterations: Array
    ) -> LearnerState:
        """Learn from a `Sample` of the prepared log, [updates, batch], in place of a rollout."""
        learning_rate = xp.float32(self.config.step_size)
        networks, losses = self.hold_policy(
            xp,
            state.networks,
            iterations,
            lambda it: self.run_updates(xp, it, rollout, learning_rate),
        )
        return state._replace(networks=networks, loss=losses)

    def actor_weights(self, networks: OfflineNetworks) -> Array:
        return networks.actor.weights

    def map_actor(self, function: Callable[[Any], Any], networks: Tree) -> Tree:
        return networks._replace(
            actor=function(networks.actor), online_actor=function(networks.online_actor)
        )

    def act(
        self, xp: Namespace, actor: BoundModule, observation: Observation, noise: Array, step: Array
    ) -> tuple[Array, None]:
        return self.greedy(xp, actor, observation), None

    def greedy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        if self.is_discrete:
            return self.actions.mode(xp, self.policy(xp, actor, observation))
        return xp.tanh(actor.apply(observation)[:, : self.actions.outputs])

    def policy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        outputs = actor.apply(observation)[:, : self.actions.outputs]
        return self.actions.distribution(xp, outputs, observation.mask)

    def cloning_losses(self, outputs: Array, batch: Sample) -> Array:
        """Return the cross-entropy or the absolute error of each logged action, [batch]."""
        if self.is_discrete:
            logits = self.actions.distribution(jnp, outputs, batch.observation.mask)
            return -self.actions.log_prob(jnp, logits, batch.action)
        # It finds the median. A mean would blur a switch, and be dragged by random exploration.
        errors = jnp.sqrt((jnp.tanh(outputs) - batch.action) ** 2 + _SMOOTHING**2) - _SMOOTHING
        return (errors + 0.01 * saturation(outputs)).sum(axis=1)

    def with_actor(self, networks: OfflineNetworks, online: TrainableWeights) -> OfflineNetworks:
        """Replace the online actor, and move the average toward it."""
        rate = self.config.averaging_rate
        average = optax.incremental_update(online.weights, networks.actor.weights, rate)
        return networks._replace(
            actor=networks.actor._replace(weights=average), online_actor=online
        )
