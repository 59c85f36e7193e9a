"""Proximal policy optimisation (Schulman et al., 2017), with the clipped objective."""

from dataclasses import replace
from typing import Any

from bellmark.core.errors import BellmarkError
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
from bellmark.deep.backend.portable import Array, is_zero, stop_gradient, while_loop
from bellmark.deep.memory import RecurrentMemory
from bellmark.deep.networks.architectures import Layers
from bellmark.deep.networks.model import FlatModule, TrainableWeights
from bellmark.deep.networks.recurrent import RecurrentModule
from bellmark.deep.task import DeepTask


class PPOLearner(OnPolicyLearner):
    diagnostics = (*OnPolicyLearner.diagnostics, "kl", "clip_fraction")

    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task)
        if not is_zero(config.target_kl):
            self.diagnostics += ("epochs",)
        if config.recurrent:  # Each environment's rollout is cut into sequences of equal length.
            sequences = -(-self.rollout_length // config.sequence_length)
            length = -(-self.rollout_length // sequences)
            self.rollout_length = sequences * length
            self.round_steps = self.rollout_length * self.copies
            self.memory = RecurrentMemory(config.memory_size, self.actions, length, self.copies)
            self.unoptimised_steps = 40_000  # The loop over time gains more from optimisation.

    def make_module(
        self, outputs: list[int], layer_norm: bool = False, **others: Any
    ) -> FlatModule:
        config = self.config
        if not config.recurrent:
            return super().make_module(outputs, layer_norm, **others)
        encoder = super().make_module([config.memory_size])
        if isinstance(encoder.network, Layers):
            encoder.network = replace(encoder.network, hidden=(), has_small_outputs=False)
        heads = Layers(config.hidden, config.activation, layer_norm)
        return RecurrentModule(encoder, self.actions.outputs + 1, heads, outputs, **others)

    def update(
        self, networks: TrainableWeights, minibatch: Batch, learning_rate: Array
    ) -> tuple[TrainableWeights, Array]:
        clip = self.config.clip

        def loss_fn(weights: Array) -> tuple[Array, Array, dict[str, Array]]:
            actor, batch = self.bind(weights, minibatch)
            policy = self.policy(jnp, actor, batch.observation)
            log_prob = self.actions.log_prob(jnp, policy, batch.action)
            ratio = jnp.exp(log_prob - batch.log_prob)
            unclipped = ratio * batch.advantage
            clipped = stop_gradient(jnp, ratio).clip(1 - clip, 1 + clip) * batch.advantage
            surrogate = jnp.where(clipped < unclipped, clipped, unclipped)  # quicker than `minimum`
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

        return self.optimiser.gradient_step(networks, loss_fn, self.learning_rates(learning_rate))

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
        actor, batch = self.bind(weights, batch)
        policy = self.policy(jnp, actor, batch.observation)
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
        None, "Clip range of the probability ratio (SB3: clip_range).", at_least=0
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
    recurrent: bool = setting(
        False, "Give the policy a memory of the episode so far (sb3-contrib: RecurrentPPO)."
    )
    memory_size: int | None = setting(
        None,
        "Size of a recurrent policy's hidden state, an even number (SB3: lstm_hidden_size).",
        at_least=2,
        at_most=2**12,
    )
    sequence_length: int | None = setting(
        None,
        "The most steps through which a recurrent policy's gradients flow back in time.",
        at_least=1,
        at_most=2**16,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("memory_size", "sequence_length"):
            if getattr(self, name) is not None and not self.recurrent:
                raise BellmarkError(
                    f"PPO's {name} is for a policy with memory. Add recurrent=True."
                )
        if self.memory_size is not None and self.memory_size % 2:
            raise BellmarkError(
                f"PPO's memory_size is {self.memory_size}, but its units work in pairs. Give an "
                "even number."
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
        return (values | self._recurrent_defaults(task, values)) if self.recurrent else values

    def _recurrent_defaults(self, task: DeepTask, usual: Settings) -> Settings:
        length, copies = self.sequence_length or 32, self.copies or usual["copies"]
        values: Settings = dict(
            memory_size=256 if task.encoder.has_screen else 64,
            sequence_length=length,
            round_steps=max(usual["round_steps"], length * copies),
            batch_size=max(256, 4 * length),
        )
        if not task.encoder.images:
            step_size = Schedule(4e-3, 2e-4, 500_000, "geometric")
            values |= dict(hidden=(64,), activation="relu", step_size=step_size, trace_decay=0.9)
        return values

    def paper_settings(self, task: DeepTask) -> Settings:
        if task.encoder.has_screen:  # Table 5, for Atari
            return dict(
                copies=8,
                round_steps=1024,
                batch_size=256,
                epochs=3,
                clip=Schedule(0.1, 0, 10_000_000),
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
