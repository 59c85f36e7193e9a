"""Twin delayed DDPG (Fujimoto et al., 2018)."""

from typing import Any

import numpy as np

from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import Settings
from bellmark.deep.algorithms.continuous import ActorAndCritic
from bellmark.deep.algorithms.ddpg import DDPGLearner, Deterministic
from bellmark.deep.algorithms.off_policy import UpdateContext
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array, cond
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.task import DeepTask


class TD3Learner(DDPGLearner):
    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task, critic_outputs=(1, 1))

    def init_networks(self, rng: np.random.Generator) -> ActorAndCritic:
        return super().init_networks(rng)._replace(extra=np.int32(0))

    def add_update_noise(self, xp: Namespace, sample: Sample, rng: Random) -> Sample:
        noise = self.config.smoothing * self.actions.noise(xp, rng, sample.reward.shape)
        return sample._replace(
            noise=noise.clip(-self.config.smoothing_limit, self.config.smoothing_limit)
        )

    def update(
        self, networks: ActorAndCritic, batch: Sample, context: UpdateContext
    ) -> tuple[ActorAndCritic, Array]:
        actor, critic, updates = networks
        next_action = self.greedy(jnp, self.actor.bind(jnp, actor.target), batch.next_observation)
        critic, td_errors = self.update_critic(
            critic, batch, (next_action + batch.noise).clip(-1, 1), context
        )
        updates = (updates + 1) * (updates + 1 < self.config.actor_interval)
        networks = ActorAndCritic(actor, critic, updates)
        return cond(
            jnp, updates == 0, lambda current: self.update_actor(current, batch, context), networks
        ), td_errors


class TD3(Deterministic, name="td3"):
    """DDPG with clipped double Q-learning, target policy smoothing and delayed actor updates."""

    learner = TD3Learner

    actor_interval: int | Schedule | None = setting(
        None, "Critic updates per actor update (SB3: policy_delay).", at_least=1, at_most=1000
    )
    smoothing: float | Schedule | None = setting(
        None,
        "Standard deviation of target policy smoothing noise (SB3: target_policy_noise).",
        at_least=0,
    )
    smoothing_limit: float | Schedule | None = setting(
        None, "Clip range of that noise (SB3: target_noise_clip).", at_least=0
    )

    def defaults(self, task: DeepTask) -> Settings:
        values = super().defaults(task)
        # The target networks are updated only when the actor is.
        return values | dict(
            actor_interval=2,
            smoothing=0.2,
            smoothing_limit=0.5,
            target_rate=2 * values["target_rate"],
        )

    def paper_settings(self, task: DeepTask) -> Settings:
        return super().paper_settings(task) | dict(  # Section 6.1
            hidden=(400, 300),
            batch_size=100,
            step_size=1e-3,
            actor_pace=1,
            target_rate=0.005,
            warm_up=1000,
            noise=0.1,
            noise_persistence=0,
        )
