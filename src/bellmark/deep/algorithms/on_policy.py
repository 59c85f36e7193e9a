"""The base of A2C, PPO and TRPO: an actor and a critic trained on each rollout in turn."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import Deep, DeepLearner, LearnerState, Settings
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array, fori_loop, is_zero, linear_scan, permutations
from bellmark.deep.networks.input_scaling import normalise
from bellmark.deep.networks.model import BoundModule, TrainableWeights
from bellmark.deep.networks.observations import Observation
from bellmark.deep.networks.running_statistics import RunningMeanStd
from bellmark.deep.replay.transitions import Transition, flatten_batch, take_rows
from bellmark.deep.task import DeepTask

_RETURN_WINDOW = 4096


class OnPolicy(Deep):
    trace_decay: float | Schedule | None = setting(
        None, "GAE lambda (SB3: gae_lambda).", at_least=0, at_most=1
    )
    entropy_bonus: float | Schedule | None = setting(
        None, "Entropy coefficient (SB3: ent_coef).", at_least=0
    )
    initial_deviation: float | None = setting(
        None,
        "Initial standard deviation of continuous actions, as a fraction of half their range "
        "(SB3: the exponential of log_std_init).",
        above=0,
    )
    squash_mean: bool | None = setting(
        None, "Pass the mean of a Box's actions through tanh, as SAC's and TD3's actors do."
    )
    normalise_advantages: bool | None = setting(
        None, "Normalise each rollout's advantages (SB3: normalize_advantage)."
    )
    min_advantage_std: float | Schedule | None = setting(
        None,
        "Lower bound on the standard deviation that normalises advantages, as a fraction of the "
        "returns' standard deviation.",
        at_least=0,
    )

    def defaults(self, task: DeepTask) -> Settings:
        images, screen = task.encoder.images, task.encoder.has_screen
        return super().defaults(task) | dict(
            hidden=self.screen_layers(task) if screen else (128,) if images else (64, 64),
            activation="relu" if images else "tanh",
            optimiser_epsilon=1e-5,
            trace_decay=0.95,
            entropy_bonus=0.01 if images else 0.0,
            initial_deviation=0.7,
            squash_mean=False,
            normalise_advantages=True,
            min_advantage_std=0.1,
        )


class PolicyGradient(OnPolicy):
    value_weight: float | Schedule | None = setting(
        None, "Value loss coefficient (SB3: vf_coef).", at_least=0
    )
    shared: bool | None = setting(
        None,
        "Share one network between the actor and the critic (SB3: like share_features_extractor).",
    )
    actor_pace: float | Schedule | None = setting(
        None, "The actor's learning rate, as a multiple of the critic's.", above=0
    )

    def defaults(self, task: DeepTask) -> Settings:
        return super().defaults(task) | dict(
            value_weight=0.5, shared=bool(task.encoder.images), largest_gradient=0.5, actor_pace=1
        )

    def resolve(self, task: DeepTask) -> Self:
        resolved = super().resolve(task)
        if resolved.shared and resolved.actor_pace != 1:
            raise BellmarkError(
                "A shared network has one learning rate. Leave out actor_pace, or set shared=False."
            )
        return resolved


class Batch(NamedTuple):
    observation: Observation
    action: Array
    logits: Array  # of the rollout's policy, or None for continuous actions
    log_prob: Array  # of the action under the rollout's policy
    advantage: Array
    target: Array  # the normalised return
    weight: Array  # 0 for an autoreset step, and otherwise 1
    carry: Array = None  # of a policy with memory, before the step


Trained = tuple[TrainableWeights, Array]  # the networks, and the losses of their last epoch
Epoch = Callable[[Array, TrainableWeights], Trained]  # from an epoch's number and the networks


class OnPolicyLearner(DeepLearner):
    diagnostics: tuple[str, ...] = (
        "policy_loss",
        "value_loss",
        "entropy",
        "explained_variance",
        "gradient_norm",
    )
    has_action_values = False
    unoptimised_steps, quick_compile_steps = 100_000, 500_000
    is_stochastic = True

    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task)
        self._is_shared = isinstance(config, PolicyGradient) and config.shared
        self._is_gaussian = self.actions.continuous_size > 0
        outputs = self.actions.outputs
        self.actor = self.make_module(
            [outputs + 1] if self._is_shared else [outputs, 1],
            free_params=[math.log(config.initial_deviation)] * self.actions.continuous_size,
        )

    @property
    def epochs(self) -> int:
        return int(self.config.epochs)

    def init(self, rng: np.random.Generator) -> LearnerState:
        # With a std of 0, the untrained critic predicts 0 whatever the scale of the rewards.
        returns = RunningMeanStd.start((), 0 if self.config.normalise_returns else 1)
        return self.initial_state(self.optimiser.start(self.actor.init(rng)), returns)

    def actor_weights(self, networks: TrainableWeights) -> Array:
        return networks.weights

    def policy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        outputs = actor.apply(observation)
        outputs = outputs[:, :-1] if self._is_shared else outputs
        if self.config.squash_mean and not self.actions.mask_size:
            outputs = xp.tanh(outputs)
        return self.actions.distribution(xp, outputs, observation.mask, actor.free_params)

    def critic(self, actor: BoundModule, observation: Observation) -> Array:
        return actor.apply(observation, index=0 if self._is_shared else 1)[:, -1]

    def act(
        self, xp: Namespace, actor: BoundModule, observation: Observation, noise: Array, step: Array
    ) -> tuple[Array, None]:
        return self.actions.sample(xp, self.policy(xp, actor, observation), noise), None

    def greedy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        return self.actions.mode(xp, self.policy(xp, actor, observation))

    def values(self, state: LearnerState, observation: Observation, action: Array) -> Array:
        values = self.critic(self.actor.bind(np, state.networks.weights), observation)
        return (state.return_stats.mean + state.return_stats.std * values)[:, None]

    def learn(
        self,
        xp: Namespace,
        state: LearnerState,
        rollout: Transition,
        rng: Random,
        iterations: Array,
    ) -> LearnerState:
        rollout_state = state  # Its normaliser is the one that the rollout was collected with.
        state, rollout = self.preprocess(xp, state, rollout)
        policy, advantages, returns = self._estimate_advantages(xp, rollout_state, rollout)
        actions = flatten_batch(rollout.action)
        weights = rollout.valid.reshape(-1).astype(xp.float32)
        return_stats = state.return_stats
        if self.config.normalise_returns:
            return_stats = return_stats.update(xp, returns, _RETURN_WINDOW)
        batch = Batch(
            normalise(xp, state.normaliser, flatten_batch(rollout.observation)),
            actions,
            None if self._is_gaussian else policy,
            self.actions.log_prob(xp, policy, actions),
            self._normalise_advantages(xp, advantages, weights, return_stats) * weights,
            return_stats.standardise(returns),
            weights,
            flatten_batch(rollout.carry),
        )
        batch = self.memory.to_sequences(batch)
        explained = _explained_variance(xp, returns, advantages, weights)
        networks = self.optimiser.record(xp, state.networks, explained_variance=explained)
        learning_rate = xp.float32(self.config.step_size)
        networks, loss = self.hold_policy(
            xp, networks, iterations, lambda it: self.optimise(xp, it, batch, rng, learning_rate)
        )
        return state._replace(networks=networks, return_stats=return_stats, loss=loss)

    def optimise(
        self,
        xp: Namespace,
        networks: TrainableWeights,
        batch: Batch,
        rng: Random,
        learning_rate: Array,
    ) -> tuple[TrainableWeights, Array]:
        """Run `epochs` passes over the batch, in shuffled minibatches of equal size."""
        epochs, total = self.epochs, len(batch.weight)
        count = min(-(-batch.weight.size // self.config.batch_size), total)
        minibatches = permutations(xp, rng, epochs, total)
        minibatches = minibatches[:, : total - total % count].reshape(epochs, count, -1)

        def epoch(number: Array, networks: TrainableWeights) -> Any:
            rows = take_rows(batch, minibatches[number])
            return self.run_updates(xp, networks, rows, learning_rate)

        networks, losses = self.run_epochs(
            xp, epoch, (networks, xp.zeros(count, xp.float32)), batch
        )
        return networks, xp.asarray(losses).mean()

    def run_epochs(self, xp: Namespace, epoch: Epoch, start: Trained, batch: Batch) -> Trained:
        return fori_loop(xp, self.epochs, lambda number, last: epoch(number, last[0]), start)

    def bind(self, weights: Array, batch: Batch) -> tuple[BoundModule, Batch]:
        """Return the networks in JAX, and a batch of single steps that has passed any memory."""
        actor, steps = self.actor.bind(jnp, weights), self.memory.to_steps(batch)
        observation, _ = actor.recall(steps.observation, steps.carry, self.memory.sequence_length)
        return actor, steps._replace(observation=observation)

    def learning_rates(self, critic_rate: Array) -> Array:
        """Return the learning rate of each weight, or one for all."""
        pace = self.config.actor_pace
        if pace is None or is_zero(pace - 1):
            return critic_rate
        return jnp.where(self.actor.belongs_to(1), critic_rate, pace * critic_rate)

    def policy_diagnostics(self, batch: Batch, policy: Array, **each: Array) -> dict[str, Array]:
        """Return the means of the entropy and of `each`, over the batch's valid steps."""
        each["entropy"] = self.actions.entropy(jnp, policy)
        weighted = jnp.stack([it * batch.weight for it in each.values()])
        return dict(zip(each, weighted.sum(axis=1) / batch.weight.sum(), strict=True))

    def value_loss(self, actor: BoundModule, batch: Batch) -> Array:
        return jnp.mean(batch.weight * (self.critic(actor, batch.observation) - batch.target) ** 2)

    def entropy_bonus(self, policy: Array, batch: Batch) -> Array:
        if is_zero(self.config.entropy_bonus):
            return 0.0
        return self.config.entropy_bonus * jnp.mean(
            batch.weight * self.actions.entropy(jnp, policy)
        )

    def _estimate_advantages(
        self, xp: Namespace, state: LearnerState, rollout: Transition
    ) -> tuple[Array, Array, Array]:
        """Return the rollout's policy, GAE advantages (Schulman et al., 2016) and returns."""
        actor, discount = self.actor.bind(xp, state.networks.weights), self.task.discount
        observations, next_observations = (
            normalise(xp, state.normaliser, flatten_batch(observation))
            for observation in (rollout.observation, rollout.next_observation)
        )
        flat: Transition = flatten_batch(rollout)
        observations, hidden = actor.recall(observations, flat.carry)
        # This carry is never cleared, so a time limit is bootstrapped with its episode's memory.
        next_carry = self.memory.write(xp, hidden, flat.action)
        next_observations, _ = actor.recall(next_observations, next_carry)
        values, next_values = (
            state.return_stats.mean + state.return_stats.std * self.critic(actor, observation)
            for observation in (observations, next_observations)
        )
        td_errors = flat.reward + discount * next_values * ~flat.terminated - values
        td_errors = (td_errors * flat.valid).reshape(rollout.reward.shape)
        decay = ~(rollout.terminated | rollout.truncated) * xp.float32(
            discount * self.config.trace_decay
        )
        advantages = linear_scan(xp, td_errors[::-1], decay[::-1], xp.zeros_like(td_errors[0]))
        advantages = advantages[::-1].reshape(-1)
        return self.policy(xp, actor, observations), advantages, advantages + values

    def _normalise_advantages(
        self, xp: Namespace, advantages: Array, weights: Array, returns: RunningMeanStd
    ) -> Array:
        if not self.config.normalise_advantages:
            return advantages / returns.std
        total = xp.maximum(weights.sum(), 1)
        centred = advantages - (advantages * weights).sum() / total
        std = xp.sqrt((centred**2 * weights).sum() / total) + 1e-4 * returns.std
        # Once a task is solved, advantages are only the critic's noise. Do not scale that up.
        fraction = self.config.min_advantage_std
        return centred / xp.maximum(std, 0 if is_zero(fraction) else fraction * returns.std)


def _explained_variance(xp: Namespace, returns: Array, errors: Array, weights: Array) -> Array:
    """Return 1 - Var(errors) / Var(returns) over the valid steps, or NaN if returns are equal."""
    both = xp.array([errors, returns]) * weights
    centred = both - both.sum(axis=1, keepdims=True) / weights.sum()
    unexplained, total = (centred**2 * weights).sum(axis=1)
    return 1 - unexplained / total
