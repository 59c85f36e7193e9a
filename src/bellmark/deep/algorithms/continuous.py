"""The base of DDPG, TD3, D4PG and SAC: an actor that maximises a Q-function over a Box."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import LearnerState, Settings
from bellmark.deep.algorithms.off_policy import OffPolicy, OffPolicyLearner, UpdateContext
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array, is_zero, linear_scan
from bellmark.deep.networks.actions import Actions, BoxActions, saturation
from bellmark.deep.networks.model import BoundModule, FlatModule, TrainableWeights
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.task import DeepTask


class Continuous(OffPolicy):
    actor_pace: float | Schedule | None = setting(
        None, "The actor's learning rate, as a multiple of the critic's.", above=0
    )
    saturation_cost: float | Schedule | None = setting(
        None, "Coefficient of the penalty on actor outputs that saturate the tanh.", at_least=0
    )
    cloning_weight: float | Schedule | None = setting(
        None,
        "Coefficient of the actor's squared distance from the initial policy's actions. By default "
        "0, unless the run has one.",
        at_least=0,
    )

    def check_actions(self, actions: Actions) -> None:
        if not (isinstance(actions, BoxActions) and actions.is_bounded):
            self.reject_actions(actions, "actions in a Box with finite bounds")

    def defaults(self, task: DeepTask) -> Settings:
        values = super().defaults(task) | dict(
            copies=4,
            round_steps=32,
            batch_size=128,
            hidden=(64, 64),
            step_size=Schedule(3e-3, 5e-4, 100_000, "geometric"),
            # Four whole episodes: a reward that only comes late is missed by a shorter warm-up.
            warm_up=min(max(4 * (task.time_limit or 0), 1000), 4000),
            updates_per_step=0.5,
            lookahead=3,
            target_rate=0.02,
            layer_norm=False,
            actor_pace=1,
            saturation_cost=0.01,
            cloning_weight=0,
            noise_persistence=0.9,
        )
        is_large = bool(task.encoder.images) or task.encoder.continuous_size > 64
        if is_large or task.encoder.continuous_size > 12 or task.actions.size > 3:
            values |= dict(
                hidden=(128, 128),
                step_size=Schedule(1e-3, 3e-4, 200_000, "geometric"),
                warm_up=3000,
                updates_per_step=1,
                lookahead=1,
                target_rate=0.01,
                layer_norm=True,
                noise_persistence=0.5,
            )
        if is_large:
            values |= dict(batch_size=256, hidden=(256, 256), updates_per_step=0.5, lookahead=3)
        return values


class ActorAndCritic(NamedTuple):
    actor: TrainableWeights
    critic: TrainableWeights
    extra: Any = None  # TD3's count of updates


class ContinuousLearner(OffPolicyLearner):
    critic: FlatModule
    squashes_actions = True
    diagnostics = ("policy_loss", *OffPolicyLearner.diagnostics, "actor_gradient_norm")

    def make_critics(self, outputs: list[int]) -> FlatModule:
        return self.make_module(outputs, self.config.layer_norm, action_size=self.actions.size)

    def actor_weights(self, networks: ActorAndCritic) -> Array:
        return networks.actor.weights

    def start(self, rng: np.random.Generator) -> LearnerState:
        state = super().start(rng)
        if is_zero(self.config.cloning_weight):
            return state
        networks = self.map_actor(lambda it: it._replace(initial=it.weights.copy()), state.networks)
        return state._replace(networks=networks)

    def policy_mask(self, size: int) -> Array:
        return np.ones(size, bool)

    def noise(self, xp: Namespace, rng: Random, last: Array) -> Array:
        """Sample Ornstein-Uhlenbeck noise with unit variance."""
        persistence, draws = self.config.noise_persistence, super().noise(xp, rng, last)
        factors = xp.full(self.rollout_length, persistence, xp.float32)
        return linear_scan(xp, draws * (1 - persistence**2) ** 0.5, factors, last)

    def with_warm_up(self, xp: Namespace, action: Array, noise: Array, step: Array) -> Array:
        """Return the action, or a random one during the warm-up."""
        return xp.where(step < self.random_steps, xp.tanh(noise), action)

    def q_value(
        self,
        xp: Namespace,
        critic: BoundModule,
        observation: Observation,
        action: Array,
        context: UpdateContext,
    ) -> Array:
        """Return the Q-value that the actor maximises, [batch]."""
        return critic.apply(observation, action)[:, 0]

    def saturation_penalty(self, outputs: Array) -> Array:
        """Return the penalty on the actor's pre-tanh outputs."""
        if is_zero(self.config.saturation_cost):
            return 0.0
        return self.config.saturation_cost * jnp.mean(saturation(outputs))

    def cloning_penalty(self, actor: TrainableWeights, outputs: Array, batch: Sample) -> Array:
        """Return the penalty on leaving the initial policy, before the critic can be trusted."""
        if actor.initial is None:
            return 0.0
        initial = self.greedy(jnp, self.actor.bind(jnp, actor.initial), batch.observation)
        return self.config.cloning_weight * jnp.mean((jnp.tanh(outputs) - initial) ** 2)

    def min_q(self, weights: Array, observation: Observation, action: Array) -> Array:
        """Return the minimum Q-value over the critics, [batch]."""
        return reduce(jnp.minimum, self._q_values(weights, observation, action))

    def regression_step(
        self, critic: TrainableWeights, batch: Sample, next_values: Array, context: UpdateContext
    ) -> tuple[TrainableWeights, Array]:
        """Take a gradient step on the critics' squared TD errors. Return the first's errors."""
        targets = batch.reward + batch.discount * next_values

        def loss_fn(weights: Array) -> tuple[Array, Array, dict[str, Array]]:
            values = self._q_values(weights, batch.observation, batch.action)
            td_errors = [value - targets for value in values]
            loss = sum(jnp.mean(batch.weight * error**2) for error in td_errors)
            mean_q = context.value_scale * values[0].mean()
            return loss, td_errors[0], {"value_loss": loss / len(values), "mean_q": mean_q}

        return self.optimiser.gradient_step(critic, loss_fn, context.learning_rate)

    def actor_step(
        self, actor: TrainableWeights, loss_fn: Callable[[Array], Any], context: UpdateContext
    ) -> TrainableWeights:
        learning_rate = context.learning_rate * self.config.actor_pace
        return self.optimiser.gradient_step(actor, loss_fn, learning_rate, "actor_gradient_norm")[0]

    def values(self, state: LearnerState, observation: Observation, action: Array) -> Array:
        critic = self.critic.bind(np, state.networks.critic.weights)
        context = self.at(np, 0).update_context(np, state.return_stats)
        q_value = self.q_value(np, critic, observation, action, context)
        return self.value_scale(np, state.return_stats) * q_value[:, None]

    def _q_values(self, weights: Array, observation: Observation, action: Array) -> list[Array]:
        critic, parts = self.critic.bind(jnp, weights), range(len(self.critic.outputs))
        return [critic.apply(observation, action, index)[:, 0] for index in parts]
