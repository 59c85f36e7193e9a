"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016)."""

from bellmark.core.learning.schedule import Schedule
from bellmark.deep.algorithms.base import Settings
from bellmark.deep.algorithms.on_policy import Batch, OnPolicyLearner, PolicyGradient
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.actions import DiscreteActions
from bellmark.deep.networks.model import TrainableWeights
from bellmark.deep.task import DeepTask


class A2CLearner(OnPolicyLearner):
    epochs = 1

    def update(
        self, networks: TrainableWeights, batch: Batch, learning_rate: Array
    ) -> tuple[TrainableWeights, Array]:
        def loss_fn(weights: Array) -> tuple[Array, Array, dict[str, Array]]:
            actor = self.actor.bind(jnp, weights)
            policy = self.policy(jnp, actor, batch.observation)
            surrogate = self.actions.log_prob(jnp, policy, batch.action) * batch.advantage
            value_loss = self.value_loss(actor, batch)
            loss = self.config.value_weight * value_loss
            loss -= surrogate.mean() + self.entropy_bonus(policy, batch)
            diagnostics = self.policy_diagnostics(batch, policy, policy_loss=-surrogate)
            return loss, loss, diagnostics | {"value_loss": value_loss}

        return self.optimiser.gradient_step(networks, loss_fn, self.learning_rates(learning_rate))


class A2C(PolicyGradient, name="a2c"):
    """Advantage actor-critic: one policy gradient step after each short rollout."""

    learner = A2CLearner

    def defaults(self, task: DeepTask) -> Settings:
        values = super().defaults(task) | dict(
            copies=16,
            round_steps=128,
            batch_size=2**24,  # the whole rollout
            step_size=Schedule(2e-3, 2e-4, 500_000, "geometric"),
            entropy_bonus=0.01,
            normalise_advantages=False,
        )
        if task.encoder.images:
            values |= dict(step_size=Schedule(7e-4, 7e-5, 10_000_000))
        elif not self.shared:
            # With one step for each rollout, the critic lags a faster actor and misleads it.
            values |= dict(
                step_size=Schedule(5e-3, 5e-4, 500_000, "geometric"),
                actor_pace=0.2 if self.step_size is None else 1,
                normalise_advantages=True,
            )
        return values

    def paper_settings(self, task: DeepTask) -> Settings:
        return dict(
            copies=16,
            round_steps=80,
            trace_decay=1,
            optimiser="rmsprop",
            step_size=7e-4,
            actor_pace=1,
            normalise_advantages=False,
            entropy_bonus=0.01 if isinstance(task.actions, DiscreteActions) else 1e-4,
            initial_deviation=1,
            clip_rewards=task.encoder.has_screen,
        )
