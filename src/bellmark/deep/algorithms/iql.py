"""Implicit Q-learning (Kostrikov et al., 2022), changed so that one setting suits any log.

Q(s, a) is V(s) plus a residual network, which learns the TD errors of V. One action's effect is a
tiny part of a value, but a large part of a TD error.

An advantage compares two outputs of the residual network: for the logged action, and for the
policy's regression. Q - V would also hold the errors of two separate fits, and the expectile would
add those up as if better actions could earn them.

Advantage-weighted regression is safe on a narrow log, but stays near the middle on a broad
one. So the policy is another head of the actor. It moves from the regression toward higher
Q-values, as far as the spread of the logged actions in that state allows.
"""

import logging
import math
from functools import reduce
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace
from bellmark.deep.algorithms.base import LearnerState, Settings
from bellmark.deep.algorithms.offline import Offline, OfflineLearner, OfflineNetworks
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array, is_zero
from bellmark.deep.networks.actions import Actions, DiscreteActions, log_softmax, saturation
from bellmark.deep.networks.model import BoundModule, TrainableWeights
from bellmark.deep.networks.observations import Observation
from bellmark.deep.networks.running_statistics import RunningMeanStd
from bellmark.deep.replay.breadth import action_breadth
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.replay.transitions import Transition
from bellmark.deep.task import DeepTask

_RESIDUAL_SCALE = 0.1  # TD errors are about this size, when values are standardised.
_BREADTHS = 0.05, 0.45  # the `action_breadth` at which advantages start to count, and count fully
_LARGEST_WEIGHT = 100.0
_UNIFORM_ERROR = 0.5  # the mean absolute error of actions that are uniform from -1 to 1
_SMALLEST_SCALE = 0.05
_SHARPNESS = 10.0  # A Q-value that is lower by one typical advantage costs this many nats.
_TINY = 1e-12


class IQLLearner(OfflineLearner):
    """The critic holds the residual networks, and last V.

    The actor's heads are the policy, the weighted regression, and for a Box the log of its spread.
    """

    diagnostics = "policy_loss", "value_loss", "q_loss"

    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task, heads=2 if isinstance(task.actions, DiscreteActions) else 3)
        outputs = self.actions.outputs + 1 if self.is_discrete else 1
        self.critic = self.make_module(
            [outputs] * config.critics + [1],
            config.layer_norm,
            action_size=self.actions.continuous_size,
        )
        self.has_action_values = not self.is_discrete or self.actions.size == 1
        self.lookahead = config.lookahead

    def init(self, rng: np.random.Generator) -> LearnerState:
        state = super().init(rng)
        critic = self.optimiser.start(self.critic.init(rng), has_target=True)
        return state._replace(
            networks=state.networks._replace(critic=critic, trust=np.float32(1)),
            return_stats=RunningMeanStd.start((), 1),
        )

    def prepare(self, state: LearnerState, log: Transition) -> tuple[LearnerState, Transition]:
        """Also change the rewards, so that the values that they add up to are standardised."""
        state, log = super().prepare(state, log)
        rewards = log.reward.clip(-1, 1) if self.config.clip_rewards else log.reward
        endings = np.where(log.terminated, 1, 1 - self.task.discount)
        if not endings.any():
            raise BellmarkError(
                "No episode in the dataset terminates, so its undiscounted returns are unknown. "
                "Give a discount below 1."
            )
        mean, std = 0.0, 1.0
        if self.config.normalise_returns:
            # The constant value with no mean TD error, and the spread that its errors add up to.
            mean = rewards.mean() / endings.mean()
            rewards = rewards - endings * mean
            std = max(rewards.std() / math.sqrt(endings.mean()), 1e-9 * abs(mean)) or 1.0
        returns = RunningMeanStd(np.float32(mean), np.float32(std), np.float32(len(rewards)))
        # Where the observation decides the action, no critic can tell their effects apart.
        trust = (
            np.interp(action_breadth(log), _BREADTHS, [0, 1])
            if self.config.normalise_advantages
            else 1
        )
        if trust == 0:
            logging.getLogger("bellmark").warning(
                "The log's actions hardly vary among similar observations, so it cannot show that "
                "another action is better. IQL imitates it. To improve on it, log some exploration."
            )
        networks = state.networks._replace(trust=np.float32(trust))
        return state._replace(networks=networks, return_stats=returns), log._replace(
            reward=rewards / std
        )

    def update(
        self, networks: OfflineNetworks, batch: Sample, context: Array
    ) -> tuple[OfflineNetworks, Array]:
        actor, critic = networks.online_actor, networks.critic
        current = self.critic.bind(jnp, critic.weights)
        _, regression, _ = self._heads(actor.weights, batch.observation)
        advantages = self._advantages(current, batch, regression)
        actor = self._update_actor(networks, batch, advantages, context)
        critic, loss = self._update_critic(critic, batch, advantages, context)
        critic = critic.polyak_update(self.config.target_rate)
        return self.with_actor(networks._replace(critic=critic), actor), loss

    def values(self, state: LearnerState, observation: Observation, action: Array) -> Array:
        critic = self.critic.bind(np, state.networks.critic.weights)
        values = self._state_value(np, critic, observation, action)[:, None]
        if self.has_action_values:
            values = values + self._residuals(critic, observation, action)
        return state.return_stats.mean + state.return_stats.std * values

    def _advantages(self, critic: BoundModule, batch: Sample, regression: Array) -> Array:
        if self.is_discrete:
            logits = self.actions.distribution(jnp, regression, batch.observation.mask)
            baseline = jax.nn.softmax(logits)
        else:
            baseline = jnp.tanh(regression)
        logged, usual = (
            self._residual(critic, batch.observation, it) for it in (self._logged(batch), baseline)
        )
        return logged - usual

    def _update_critic(
        self, critic: TrainableWeights, batch: Sample, advantages: Array, learning_rate: Array
    ) -> tuple[TrainableWeights, Array]:
        """Regress Q on the next state's value, and V on an expectile of the logged actions' Q."""
        observation, action, target = (
            batch.observation,
            batch.action,
            self.critic.bind(jnp, critic.target),
        )
        value = self._state_value(jnp, target, observation, action)
        next_value = self._state_value(jnp, target, batch.next_observation, action)
        td_errors = batch.reward + batch.discount * next_value - value
        asymmetry = jnp.abs(self.config.expectile - (advantages < 0))

        def loss_fn(weights: Array) -> tuple[Array, ...]:
            online = self.critic.bind(jnp, weights)
            residuals = [
                self._residual(online, observation, self._logged(batch), index)
                for index in range(self.config.critics)
            ]
            q_loss = sum(jnp.mean((it - td_errors) ** 2) for it in residuals)
            q_value = value + jax.lax.stop_gradient(reduce(jnp.minimum, residuals))
            errors = q_value - self._state_value(jnp, online, observation, action)
            value_loss = jnp.mean(asymmetry * errors**2)
            return value_loss + q_loss, q_loss, dict(value_loss=value_loss, q_loss=q_loss)

        return self.optimiser.gradient_step(critic, loss_fn, learning_rate)

    def _update_actor(
        self, networks: OfflineNetworks, batch: Sample, advantages: Array, learning_rate: Array
    ) -> TrainableWeights:
        config, trust, spread = self.config, networks.trust, advantages.std() + _TINY
        scaled = trust * advantages / (spread if config.normalise_advantages else 1)
        weights = jnp.exp(jnp.minimum(scaled / config.temperature, math.log(_LARGEST_WEIGHT)))
        weights = weights / (weights.mean() + _TINY)
        critic = self.critic.bind(jnp, networks.critic.weights)

        def loss_fn(actor_weights: Array) -> tuple[Array, ...]:
            policy, regression, log_scale = self._heads(actor_weights, batch.observation)
            loss, cloning = (
                jnp.mean(weights * self.cloning_losses(it, batch)) for it in (regression, policy)
            )
            regression = jax.lax.stop_gradient(regression)
            if is_zero(config.improvement):
                improving = cloning
            elif self.is_discrete:
                improving = self._discrete_loss(critic, batch, policy, regression, spread)
            else:
                scale = jnp.exp(log_scale) + _SMALLEST_SCALE  # of a Laplace distribution
                errors = jnp.abs(jnp.tanh(regression) - batch.action) / _UNIFORM_ERROR
                improving = 0.1 * jnp.mean(weights * (errors / scale + jnp.log(scale)).sum(axis=1))
                improving += self._continuous_loss(critic, batch, policy, regression, scale)
            return loss + trust * improving + (1 - trust) * cloning, None, dict(policy_loss=loss)

        return self.optimiser.gradient_step(networks.online_actor, loss_fn, learning_rate)[0]

    def _discrete_loss(
        self, critic: BoundModule, batch: Sample, policy: Array, regression: Array, spread: Array
    ) -> Array:
        """Prefer the best Q-value among the actions that are not much rarer than the usual one."""
        q_values, regression, policy = (
            self.actions.distribution(jnp, it, batch.observation.mask)
            for it in (self._residuals(critic, batch.observation, None), regression, policy)
        )
        limit = self.config.improvement
        is_covered = regression >= regression.max(axis=-1, keepdims=True) - limit
        best = jnp.where(is_covered, q_values, -jnp.inf).max(axis=-1, keepdims=True)
        penalties = (_SHARPNESS * (best - q_values) / spread).clip(0, limit)
        targets = jax.nn.softmax(regression - jnp.where(is_covered, penalties, limit))
        return -(targets * log_softmax(jnp, policy)).sum(axis=(1, 2)).mean()

    def _continuous_loss(
        self, critic: BoundModule, batch: Sample, policy: Array, regression: Array, scale: Array
    ) -> Array:
        """Follow the gradient of Q, against a pull that is 0 where the log covers every action.

        `scale` is the spread of the logged actions around the regression: 1 if they are uniform.
        """
        scale, action = jnp.minimum(jax.lax.stop_gradient(scale), 1), jnp.tanh(policy)
        slopes = scale * jax.grad(lambda it: self._residual(critic, batch.observation, it).sum())(
            jax.lax.stop_gradient(action)
        )
        # A bounded direction, so that a critic that extrapolates steeply moves the action no more.
        lengths = jnp.sqrt((slopes**2).sum(axis=1, keepdims=True))
        direction = slopes / (lengths + lengths.mean() + _TINY)
        step = self.config.improvement * scale.mean(axis=1, keepdims=True) / 2
        pull = (1 / scale - scale) * (action - jnp.tanh(regression)) ** 2 / 2
        return (pull - step * direction * action + 0.01 * saturation(policy)).sum(axis=1).mean()

    def _heads(self, weights: Array, observation: Observation) -> list[Array]:
        size = self.actions.outputs
        return jnp.split(self.actor.bind(jnp, weights).apply(observation), [size, 2 * size], axis=1)

    def _logged(self, batch: Sample) -> Array:
        """Return the logged actions as `_residual` takes them."""
        if not self.is_discrete:
            return batch.action
        return batch.action[..., None] == jnp.arange(self.actions.noise_shape[1])

    def _residual(
        self, critic: BoundModule, observation: Observation, action: Array, index: int = 0
    ) -> Array:
        """Return Q - V, [batch]. A discrete action is given by the probabilities of its options."""
        residuals = self._residuals(critic, observation, action, index)
        if not self.is_discrete:
            return residuals[:, 0]
        # The effects of several choices add up.
        by_choice = self.actions.distribution(jnp, residuals, None)
        return jnp.where(action > 0, action * by_choice, 0).sum(axis=(1, 2))

    def _residuals(
        self, critic: BoundModule, observation: Observation, action: Array, index: int = 0
    ) -> Array:
        """Return Q - V for every discrete option, [batch, options], or for a Box's action."""
        if not self.is_discrete:
            return _RESIDUAL_SCALE * critic.apply(observation, action, index)
        outputs = critic.apply(observation, None, index)
        return _RESIDUAL_SCALE * (outputs[:, :-1] + outputs[:, -1:])  # with a shared part

    def _state_value(
        self, xp: Namespace, critic: BoundModule, observation: Observation, action: Array
    ) -> Array:
        """Return V. For a Box its network has the inputs of the others, with the action at 0."""
        blank = None if self.is_discrete else xp.zeros_like(action)
        return critic.apply(observation, blank, self.config.critics)[:, 0]


class IQL(Offline, name="iql"):
    """Implicit Q-learning: improve on a dataset's policy, using only the actions that it covers."""

    learner = IQLLearner

    expectile: float | Schedule | None = setting(
        None,
        "The expectile of Q that V learns: 0.5 evaluates the logged policy, and near 1 its best "
        "actions.",
        above=0,
        below=1,
    )
    temperature: float | Schedule | None = setting(
        None, "A logged action's weight is exp(advantage / temperature): 1 / beta.", above=0
    )
    normalise_advantages: bool | None = setting(
        None, "Divide advantages by their standard deviation in the minibatch."
    )
    improvement: float | Schedule | None = setting(
        None,
        "How far the policy may leave the weighted logged actions for a higher Q-value. With 0 it "
        "is the paper's advantage-weighted regression.",
        at_least=0,
    )
    critics: int | None = setting(
        None, "Number of Q-networks. V learns from their minimum.", at_least=1, at_most=10
    )
    lookahead: int | None = setting(None, "The n of n-step returns.", at_least=1, at_most=100)
    target_rate: float | Schedule | None = setting(
        None, "Polyak coefficient of target network updates (SB3: tau).", above=0, at_most=1
    )
    layer_norm: bool | None = setting(
        None, "Use layer normalisation (RMSNorm) in the critic's hidden layers."
    )

    def defaults(self, task: DeepTask) -> Settings:
        return super().defaults(task) | dict(
            expectile=_default_expectile(task.actions),
            temperature=1,
            normalise_advantages=True,
            improvement=3,
            critics=1,
            lookahead=1,
            target_rate=0.01,
            layer_norm=False,
        )

    def paper_settings(self, task: DeepTask) -> Settings:
        return dict(  # Appendix B, for locomotion
            hidden=(256, 256),
            batch_size=256,
            step_size=3e-4,
            expectile=0.7,
            temperature=1 / 3,
            normalise_advantages=False,
            improvement=0,
            critics=2,
            lookahead=1,
            target_rate=0.005,
            layer_norm=False,
            averaging_rate=1,
        )


def _default_expectile(actions: Actions) -> float:
    """Return the expectile at which the best of equally common actions has 70% of the weight in V.

    With more, all states that can be rescued have the same value. The policy then keeps no margin,
    and drifts out of what the log covers.
    """
    if not isinstance(actions, DiscreteActions):
        return 0.9
    others = max(actions.outputs - 1, 1)
    return min(round(0.7 * others / (0.7 * others + 0.3), 2), 0.9)
