"""Soft actor-critic with a tuned temperature (Haarnoja et al., 2018, arXiv:1812.05905)."""

import math
from typing import Any

import numpy as np

from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import Settings
from bellmark.deep.algorithms.continuous import ActorAndCritic, Continuous, ContinuousLearner
from bellmark.deep.algorithms.off_policy import UpdateContext
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.actions import log_density
from bellmark.deep.networks.model import BoundModule
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.task import DeepTask

_LOG_STD_BOUNDS = -10.0, 2.0


class SACLearner(ContinuousLearner):
    diagnostics = (*ContinuousLearner.diagnostics, "entropy", "temperature")
    is_stochastic = True

    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task)
        # The log temperature is stored in the actor's weights, so that one optimiser updates both.
        self.actor = self.make_module(
            [2 * self.actions.size], free_params=[math.log(config.temperature)]
        )
        self.critic = self.make_critics([1, 1])

    def init_networks(self, rng: np.random.Generator) -> ActorAndCritic:
        actor, critic = self.actor.init(rng), self.critic.init(rng)
        return ActorAndCritic(
            self.optimiser.start(actor), self.optimiser.start(critic, has_target=True)
        )

    def greedy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        return xp.tanh(actor.apply(observation)[:, : self.actions.size])

    def act(
        self, xp: Namespace, actor: BoundModule, observation: Observation, noise: Array, step: Array
    ) -> tuple[Array, None]:
        raw = self.actions.sample(xp, self.policy(xp, actor, observation), noise)
        return self.with_warm_up(xp, xp.tanh(raw), noise, step), None

    def add_update_noise(self, xp: Namespace, sample: Sample, rng: Random) -> Sample:
        return sample._replace(
            noise=[self.actions.noise(xp, rng, sample.reward.shape) for _ in range(2)]
        )

    def update(
        self, networks: ActorAndCritic, batch: Sample, context: UpdateContext
    ) -> tuple[ActorAndCritic, Array]:
        config, (actor, critic, _) = self.config, networks
        current = self.actor.bind(jnp, actor.weights)
        temperature = jnp.exp(current.free_params[0])
        next_action, log_prob = self._sample(
            self.policy(jnp, current, batch.next_observation), batch.noise[0]
        )
        next_values = self.min_q(critic.target, batch.next_observation, next_action)
        critic, td_errors = self.regression_step(
            critic, batch, next_values - temperature * log_prob, context
        )

        def loss_fn(weights: Array) -> tuple[Array, None, dict[str, Array]]:
            policy = self.actor.bind(jnp, weights)
            gaussian = self.policy(jnp, policy, batch.observation)
            action, log_prob = self._sample(gaussian, batch.noise[1])
            soft_q = self.min_q(critic.weights, batch.observation, action) - temperature * log_prob
            excess_entropy = -log_prob.mean() - config.entropy * self.actions.size
            temperature_loss = policy.free_params[0] * jax.lax.stop_gradient(excess_entropy)
            loss = temperature_loss - soft_q.mean() + self.saturation_penalty(gaussian[0])
            loss += self.cloning_penalty(actor, gaussian[0], batch)
            means = dict(policy_loss=-soft_q.mean(), entropy=-log_prob.mean())
            return loss, None, means | {"temperature": temperature}

        actor = self.actor_step(actor, loss_fn, context)
        return ActorAndCritic(actor, critic.polyak_update(config.target_rate)), td_errors

    def policy(
        self, xp: Namespace, actor: BoundModule, observation: Observation
    ) -> tuple[Array, Array]:
        outputs, size = actor.apply(observation), self.actions.size
        mean, log_std = outputs[:, :size], outputs[:, size:]
        return mean, xp.minimum(xp.maximum(log_std, _LOG_STD_BOUNDS[0]), _LOG_STD_BOUNDS[1])

    def _sample(self, gaussian: tuple[Array, Array], noise: Array) -> tuple[Array, Array]:
        """Return a tanh-squashed sample and its log probability."""
        raw = self.actions.sample(jnp, gaussian, noise)
        log_jacobian = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # tanh's, kept stable
        return jnp.tanh(raw), (log_density(noise, gaussian[1]) - log_jacobian).sum(axis=1)


class SAC(Continuous, name="sac"):
    """Soft actor-critic: a stochastic actor with an automatically tuned entropy bonus."""

    learner = SACLearner

    temperature: float | None = setting(
        None, "Initial entropy coefficient, alpha (SB3: ent_coef).", above=0
    )
    entropy: float | Schedule | None = setting(
        None, "Target entropy per action dimension (SB3: target_entropy, which is the total)."
    )

    def defaults(self, task: DeepTask) -> Settings:
        return super().defaults(task) | dict(temperature=0.01, entropy=-1)

    def paper_settings(self, task: DeepTask) -> Settings:
        return dict(  # Table 1
            copies=1,
            hidden=(256, 256),
            batch_size=256,
            step_size=3e-4,
            actor_pace=1,
            capacity=1_000_000,
            updates_per_step=1,
            lookahead=1,
            target_rate=0.005,
            layer_norm=False,
            temperature=1,
            saturation_cost=0,
            noise_persistence=0,
        )
