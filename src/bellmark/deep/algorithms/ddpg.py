"""Deep deterministic policy gradient (Lillicrap et al., 2016). TD3 and D4PG build on it."""

from typing import Any

import numpy as np

from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace
from bellmark.deep.algorithms.base import Settings
from bellmark.deep.algorithms.continuous import ActorAndCritic, Continuous, ContinuousLearner
from bellmark.deep.algorithms.off_policy import UpdateContext
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.model import BoundModule, TrainableWeights
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.task import DeepTask


class DDPGLearner(ContinuousLearner):
    def __init__(self, config: Any, task: DeepTask, critic_outputs: tuple[int, ...] = (1,)) -> None:
        super().__init__(config, task)
        self.actor, self.critic = (
            self.make_module([self.actions.size]),
            self.make_critics([*critic_outputs]),
        )

    def init_networks(self, rng: np.random.Generator) -> ActorAndCritic:
        weights = self.actor.init(rng), self.critic.init(rng)
        return ActorAndCritic(*(self.optimiser.start(one, has_target=True) for one in weights))

    def greedy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        return xp.tanh(actor.apply(observation))

    def act(
        self, xp: Namespace, actor: BoundModule, observation: Observation, noise: Array, step: Array
    ) -> tuple[Array, None]:
        action = self.greedy(xp, actor, observation) + xp.float32(self.config.noise) * noise
        return self.with_warm_up(xp, xp.minimum(xp.maximum(action, -1), 1), noise, step), None

    def update(
        self, networks: ActorAndCritic, batch: Sample, context: UpdateContext
    ) -> tuple[ActorAndCritic, Array]:
        next_action = self.greedy(
            jnp, self.actor.bind(jnp, networks.actor.target), batch.next_observation
        )
        critic, td_errors = self.update_critic(networks.critic, batch, next_action, context)
        return self.update_actor(networks._replace(critic=critic), batch, context), td_errors

    def update_critic(
        self, critic: TrainableWeights, batch: Sample, next_action: Array, context: UpdateContext
    ) -> tuple[TrainableWeights, Array]:
        return self.regression_step(
            critic, batch, self.min_q(critic.target, batch.next_observation, next_action), context
        )

    def update_actor(
        self, networks: ActorAndCritic, batch: Sample, context: UpdateContext
    ) -> ActorAndCritic:
        """Take a deterministic policy gradient step, and update both target networks."""
        config, critic = self.config, self.critic.bind(jnp, networks.critic.weights)

        def loss_fn(weights: Array) -> tuple[Array, None, dict[str, Array]]:
            outputs = self.actor.bind(jnp, weights).apply(batch.observation)
            q_value = self.q_value(jnp, critic, batch.observation, jnp.tanh(outputs), context)
            loss = self.saturation_penalty(outputs) - q_value.mean()
            loss += self.cloning_penalty(networks.actor, outputs, batch)
            return loss, None, {"policy_loss": -q_value.mean()}

        actor = self.actor_step(networks.actor, loss_fn, context)
        rate = config.target_rate
        return networks._replace(
            actor=actor.polyak_update(rate), critic=networks.critic.polyak_update(rate)
        )


class Deterministic(Continuous):
    noise: float | Schedule | None = setting(
        None,
        "Standard deviation of exploration noise, as a fraction of half the action range (SB3: "
        "sigma of action_noise).",
        at_least=0,
    )

    def defaults(self, task: DeepTask) -> Settings:
        return super().defaults(task) | dict(noise=Schedule(0.3, 0.1, 50_000))

    def paper_settings(self, task: DeepTask) -> Settings:
        return dict(
            copies=1,
            round_steps=32,
            updates_per_step=1,
            lookahead=1,
            layer_norm=False,
            saturation_cost=0,
            capacity=1_000_000,
        )


class DDPG(Deterministic, name="ddpg"):
    """Deep deterministic policy gradient: a deterministic actor that maximises a learnt critic."""

    learner = DDPGLearner

    def paper_settings(self, task: DeepTask) -> Settings:
        return super().paper_settings(task) | dict(  # Section 7
            hidden=(400, 300),
            batch_size=16 if task.encoder.images else 64,
            step_size=1e-3,
            actor_pace=0.1,
            target_rate=0.001,
            warm_up=0,
            noise=0.38,  # the stationary std of its noise, with theta 0.15 and sigma 0.2
            noise_persistence=0.85,
            normalise_observations=True,  # in place of batch normalisation
        )
