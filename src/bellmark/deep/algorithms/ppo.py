"""Proximal policy optimisation (Schulman et al., 2017), with the clipped objective."""

from typing import Any

from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace
from bellmark.deep.algorithms.base import Settings
from bellmark.deep.algorithms.on_policy import (
    Batch,
    Epoch,
    OnPolicyLearner,
    PolicyGradient,
    Trained,
)
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array, is_zero, while_loop
from bellmark.deep.networks.model import TrainableWeights
from bellmark.deep.task import DeepTask


class PPOLearner(OnPolicyLearner):
    diagnostics = (*OnPolicyLearner.diagnostics, "kl", "clip_fraction")

    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task)
        if not is_zero(config.target_kl):
            self.diagnostics += ("epochs",)

    def update(
        self, networks: TrainableWeights, batch: Batch, learning_rate: Array
    ) -> tuple[TrainableWeights, Array]:
        clip = self.config.clip

        def loss_fn(weights: Array) -> tuple[Array, Array, dict[str, Array]]:
            actor = self.actor.bind(jnp, weights)
            policy = self.policy(jnp, actor, batch.observation)
            log_prob = self.actions.log_prob(jnp, policy, batch.action)
            ratio = jnp.exp(log_prob - batch.log_prob)
            surrogate = jnp.minimum(
                ratio * batch.advantage, ratio.clip(1 - clip, 1 + clip) * batch.advantage
            )
            value_loss = self.value_loss(actor, batch)
            loss = self.config.value_weight * value_loss
            loss -= surrogate.mean() + self.entropy_bonus(policy, batch)
            loss += self._kl_penalty(policy, batch)
            diagnostics = self.policy_diagnostics(
                batch,
                policy,
                policy_loss=-surrogate,
                kl=_approximate_kl(log_prob - batch.log_prob),
                clip_fraction=jnp.abs(ratio - 1) > clip,
            )
            return loss, loss, diagnostics | {"value_loss": value_loss}

        return self.optimiser.gradient_step(networks, loss_fn, learning_rate)

    def run_epochs(self, xp: Namespace, epoch: Epoch, start: Trained, batch: Batch) -> Trained:
        """Stop after the epoch that takes the policy more than `target_kl` from the rollout's."""
        if is_zero(target := self.config.target_kl):
            return super().run_epochs(xp, epoch, start, batch)

        def next_epoch(last: tuple[Array, Trained, Array]) -> tuple[Array, Trained, Array]:
            trained = epoch(last[0], last[1][0])
            kl = self.compiled(xp, type(self)._rollout_kl, trained[0].weights, batch)
            return last[0] + 1, trained, xp.asarray(kl)

        epochs, (networks, losses), _ = while_loop(
            xp,
            lambda last: (last[0] < self.epochs) & ((last[2] <= target) | (target == 0)),
            next_epoch,
            (0, start, xp.float32(0)),
        )
        return self.optimiser.record(xp, networks, epochs=epochs), losses

    def _rollout_kl(self, weights: Array, batch: Batch) -> Array:
        policy = self.policy(jnp, self.actor.bind(jnp, weights), batch.observation)
        log_ratio = self.actions.log_prob(jnp, policy, batch.action) - batch.log_prob
        return self.policy_diagnostics(batch, policy, kl=_approximate_kl(log_ratio))["kl"]

    def _kl_penalty(self, policy: Array, batch: Batch) -> Array:
        """Penalise each state whose KL divergence exceeds `max_state_kl` (Wang et al., 2019).

        The clipped objective has no gradient there, so nothing else would undo a change caused by
        other states' gradients. KL(new, old) is largest for actions that were rarely sampled.
        """
        if batch.logits is None or is_zero(self.config.max_state_kl):
            return 0.0
        kl = self.actions.kl_divergence(jnp, policy, batch.logits) / self.actions.size
        excess = kl - self.config.max_state_kl
        return jnp.mean(
            batch.weight * jnp.where((excess > 0) & (self.config.max_state_kl > 0), excess, 0)
        )


def _approximate_kl(log_ratio: Array) -> Array:
    """Return an unbiased estimate of KL(old, new) from each sampled action, never below 0."""
    return jnp.maximum(jnp.exp(log_ratio) - 1 - log_ratio, 0)


class PPO(PolicyGradient, name="ppo"):
    """Proximal policy optimisation: several epochs of a clipped objective on each rollout."""

    learner = PPOLearner

    epochs: int | None = setting(
        None, "Epochs over each rollout (SB3: n_epochs).", at_least=1, at_most=1000
    )
    clip: float | Schedule | None = setting(
        None, "Clip range of the probability ratio (SB3: clip_range).", above=0
    )
    max_state_kl: float | Schedule | None = setting(
        None,
        "With discrete actions, penalise any state's KL divergence above this. 0 turns it off.",
        at_least=0,
    )
    target_kl: float | Schedule | None = setting(
        None,
        "Skip a rollout's remaining epochs once the policy's mean KL divergence is above this. 0 "
        "turns it off (SB3: like target_kl).",
        at_least=0,
    )

    def defaults(self, task: DeepTask) -> Settings:
        values = super().defaults(task) | dict(
            copies=16,
            round_steps=1024,
            batch_size=128,
            epochs=8,
            clip=0.2,
            max_state_kl=0.2,
            target_kl=0,
            step_size=Schedule(2e-3, 2e-4, 500_000, "geometric"),
        )
        if task.encoder.images:
            values |= dict(batch_size=256, epochs=4, step_size=Schedule(1e-3, 1e-4, 5_000_000))
        if task.encoder.has_screen:
            values |= dict(copies=8, clip=0.1, step_size=Schedule(2.5e-4, 2.5e-5, 10_000_000))
        return values

    def paper_settings(self, task: DeepTask) -> Settings:
        if task.encoder.has_screen:  # Table 5, for Atari
            return dict(
                copies=8,
                round_steps=1024,
                batch_size=256,
                epochs=3,
                clip=0.1,
                max_state_kl=0,
                min_advantage_std=0,
                step_size=Schedule(2.5e-4, 0, 10_000_000),
                value_weight=1,
                entropy_bonus=0.01,
                clip_rewards=True,
            )
        return dict(  # Table 3, for MuJoCo
            copies=1,
            round_steps=2048,
            batch_size=64,
            epochs=10,
            max_state_kl=0,
            min_advantage_std=0,
            step_size=3e-4,
            entropy_bonus=0,
            initial_deviation=1,
        )
