"""Distributed distributional DDPG (Barth-Maron et al., 2018)."""

from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace
from bellmark.deep.algorithms.base import Settings
from bellmark.deep.algorithms.ddpg import DDPGLearner, Deterministic
from bellmark.deep.algorithms.off_policy import UpdateContext
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.actions import log_softmax
from bellmark.deep.networks.model import BoundModule, TrainableWeights
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.replay.return_range import ReturnRange
from bellmark.deep.task import DeepTask

_MARGIN = 0.2  # How far the support extends beyond the observed returns, relative to their range.


class D4PGLearner(DDPGLearner):
    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task, critic_outputs=(config.atoms,))
        self._unit_support = np.linspace(0, 1, config.atoms, dtype=np.float32)

    def update_context(self, xp: Namespace, returns: ReturnRange) -> UpdateContext:
        config, context = self.config, super().update_context(xp, returns)
        _, low, high, value_scale = context
        if config.lowest_value is None:
            # With rewards of both signs, a return can span the whole range.
            is_mixed = (low < 0) & (high > 0)
            low, high = low - high * is_mixed, high - low * is_mixed
            margin = xp.where(high > low, _MARGIN * (high - low), 1)
            return context._replace(low=low - margin, high=high + margin)
        return context._replace(
            low=config.lowest_value / value_scale, high=config.highest_value / value_scale
        )

    def q_value(
        self,
        xp: Namespace,
        critic: BoundModule,
        observation: Observation,
        action: Array,
        context: UpdateContext,
    ) -> Array:
        probabilities = xp.exp(log_softmax(xp, critic.apply(observation, action)))
        return (probabilities * self._atoms(context)).sum(axis=1)

    def update_critic(
        self, critic: TrainableWeights, batch: Sample, next_action: Array, context: UpdateContext
    ) -> tuple[TrainableWeights, Array]:
        logits = self.critic.bind(jnp, critic.target).apply(batch.next_observation, next_action)
        returns = batch.reward[:, None] + batch.discount[:, None] * self._atoms(context)
        targets = project_distribution(
            returns, jnp.exp(log_softmax(jnp, logits)), context.low, context.high
        )

        def loss_fn(weights: Array) -> tuple[Array, Array, dict[str, Array]]:
            logits = self.critic.bind(jnp, weights).apply(batch.observation, batch.action)
            log_probs = log_softmax(jnp, logits)
            cross_entropy = -(targets * log_probs).sum(axis=1)
            loss = jnp.mean(batch.weight * cross_entropy)
            q = jnp.exp(log_probs).mean(axis=0) @ self._atoms(context)
            return loss, cross_entropy, {"value_loss": loss, "mean_q": context.value_scale * q}

        return self.optimiser.gradient_step(critic, loss_fn, context.learning_rate)

    def _atoms(self, context: UpdateContext) -> Array:
        return context.low + (context.high - context.low) * self._unit_support


def project_distribution(returns: Array, probabilities: Array, low: Array, high: Array) -> Array:
    """Project a distribution onto the two nearest atoms, as in C51. Shapes: [batch, atoms]."""
    count = returns.shape[1]
    positions = ((returns - low) / (high - low)).clip(0, 1) * (count - 1)
    weights = (1 - jnp.abs(positions[:, :, None] - jnp.arange(count))).clip(min=0)
    return (probabilities[:, :, None] * weights).sum(axis=1)


class D4PG(Deterministic, name="d4pg"):
    """DDPG with a distributional critic, n-step returns, prioritised replay and parallel actors."""

    learner = D4PGLearner

    atoms: int | None = setting(
        None, "Number of atoms in the critic's distribution.", at_least=2, at_most=1000
    )
    lowest_value: float | None = setting(
        None, "V_min, the lowest atom. By default it follows the observed returns."
    )
    highest_value: float | None = setting(None, "V_max, the highest atom. Give both or neither.")

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.lowest_value, self.highest_value
        if (low, high) != (None, None) and (low is None or high is None or low >= high):
            raise BellmarkError(
                f"D4PG's lowest_value and highest_value are {low} and {high}. "
                "Give both, the first below the second, or neither."
            )

    def defaults(self, task: DeepTask) -> Settings:
        return super().defaults(task) | dict(copies=8, lookahead=5, atoms=51, priority_exponent=0.6)

    def paper_settings(self, task: DeepTask) -> Settings:
        return super().paper_settings(task) | dict(  # Section 4
            copies=32,
            hidden=(256, 256),
            batch_size=256,
            step_size=1e-4,
            actor_pace=1,
            lookahead=5,
            target_rate=0.01,  # The paper makes a hard update every 100 steps.
            noise=0.3,
            noise_persistence=0,
        )
