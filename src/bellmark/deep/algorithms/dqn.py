"""Deep Q-learning (Mnih et al., 2015).

Its options are double Q-learning (van Hasselt et al., 2016), duelling networks (Wang et al., 2016),
n-step returns and prioritised replay (Schaul et al., 2016).
"""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import LearnerState, Settings
from bellmark.deep.algorithms.off_policy import OffPolicy, OffPolicyLearner, UpdateContext
from bellmark.deep.backend.libraries import jnp, optax
from bellmark.deep.backend.portable import Array, linear_scan
from bellmark.deep.networks.actions import Actions, DiscreteActions
from bellmark.deep.networks.model import BoundModule, TrainableWeights
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.replay.transitions import Transition
from bellmark.deep.task import DeepTask


class Networks(NamedTuple):
    critic: TrainableWeights
    updates: Array  # since the last target network update


class DQNLearner(OffPolicyLearner):
    records_exploration = True

    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task)
        self.actor = self.make_module([self.actions.outputs + config.duelling], config.layer_norm)

    def init_networks(self, rng: np.random.Generator) -> Networks:
        return Networks(self.optimiser.start(self.actor.init(rng), has_target=True), np.int32(0))

    def actor_weights(self, networks: Networks) -> Array:
        return networks.critic.weights

    def greedy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        # The duelling head's state value does not change the argmax.
        outputs = actor.apply(observation)[:, : self.actions.outputs]
        return self._argmax(xp, outputs, observation)

    def noise(self, xp: Namespace, rng: Random, last: Array) -> Array:
        """Sample epsilon-greedy noise: a score for each action, and a number to compare to epsilon.

        A sample is repeated with probability `noise_persistence`, which gives temporally extended
        exploration (Dabney et al., 2021).
        """
        draws = rng.uniform(size=(self.rollout_length, *last.shape)).astype(xp.float32)
        is_repeated = (
            rng.uniform(size=(self.rollout_length, self.copies, 1)) < self.config.noise_persistence
        )
        return linear_scan(xp, draws * ~is_repeated, is_repeated, last)

    def noise_shape(self) -> tuple[int, ...]:
        return (self.actions.outputs + 1,)

    def act(
        self, xp: Namespace, actor: BoundModule, observation: Observation, noise: Array, step: Array
    ) -> tuple[Array, Array]:
        epsilon = xp.where(step < self.random_steps, 1, xp.float32(self.config.exploration_rate))
        greedy = self.greedy(xp, actor, observation)
        random_action = self._argmax(xp, noise[:, :-1], observation)
        action = xp.where(noise[:, -1:] < epsilon, random_action, greedy)
        return action, (action != greedy)[:, 0]

    def preprocess(
        self, xp: Namespace, state: LearnerState, rollout: Transition
    ) -> tuple[LearnerState, Transition]:
        if self.config.terminal_on_life_loss and rollout.lost_life is not None:
            rollout = rollout._replace(terminated=rollout.terminated | rollout.lost_life)
        return super().preprocess(xp, state, rollout)

    def update(
        self, networks: Networks, batch: Sample, context: UpdateContext
    ) -> tuple[Networks, Array]:
        config, next_observation = self.config, batch.next_observation
        critic, updates = networks
        next_q = self._action_values(jnp, critic.target, next_observation)
        selector_q = next_q
        if config.double:
            selector_q = self._action_values(jnp, critic.weights, next_observation)
        next_action = self._argmax(jnp, selector_q, next_observation)
        targets = batch.reward + batch.discount * _select(next_q, next_action)

        def loss_fn(weights: Array) -> tuple[Array, Array, dict[str, Array]]:
            q = _select(self._action_values(jnp, weights, batch.observation), batch.action)
            td_errors = q - targets
            loss = jnp.mean(batch.weight * optax.huber_loss(td_errors, delta=config.huber))
            return loss, td_errors, {"value_loss": loss, "mean_q": context.value_scale * q.mean()}

        critic, td_errors = self.optimiser.gradient_step(critic, loss_fn, context.learning_rate)
        updates = (updates + 1) * (updates + 1 < config.target_interval)
        critic = critic.polyak_update(config.target_rate * (updates == 0))
        return Networks(critic, updates), td_errors

    def values(self, state: LearnerState, observation: Observation, action: Array) -> Array:
        values = self._action_values(np, state.networks.critic.weights, observation)
        return self.value_scale(np, state.return_stats) * values

    def _action_values(self, xp: Namespace, weights: Array, observation: Observation) -> Array:
        outputs = self.actor.bind(xp, weights).apply(observation)
        if not self.config.duelling:
            return outputs
        advantages, value = outputs[:, :-1], outputs[:, -1:]
        return value + advantages - advantages.mean(axis=1, keepdims=True)

    def _argmax(self, xp: Namespace, values: Array, observation: Observation) -> Array:
        return self.actions.mode(xp, self.actions.distribution(xp, values, observation.mask))


def _select(values: Array, actions: Array) -> Array:
    return jnp.where(actions == jnp.arange(values.shape[1]), values, 0).sum(axis=1)


class DQN(OffPolicy, name="dqn"):
    """Deep Q-network: Q-learning with a replay buffer and a target network."""

    learner = DQNLearner

    exploration_rate: float | Schedule | None = setting(
        None,
        "Epsilon: the probability of a random action (SB3: exploration_initial_eps, "
        "exploration_final_eps and exploration_fraction).",
        at_least=0,
        at_most=1,
    )
    double: bool | None = setting(None, "Double DQN: the online network selects the next action.")
    duelling: bool | None = setting(
        None, "Duelling (dueling) network: separate value and advantage outputs."
    )
    target_interval: int | Schedule | None = setting(
        None,
        "Gradient steps between target network updates (SB3: target_update_interval, which counts "
        "environment steps).",
        at_least=1,
        at_most=2**30,
    )
    huber: float | Schedule | None = setting(
        None, "Delta of the Huber loss: the TD error beyond which it is linear.", above=0
    )
    terminal_on_life_loss: bool | None = setting(
        None,
        "In Atari, treat a lost life as terminal for learning. Scores are still of whole games "
        "(SB3: terminal_on_life_loss).",
    )

    def check_actions(self, actions: Actions) -> None:
        if not isinstance(actions, DiscreteActions) or actions.size > 1:
            self.reject_actions(actions, "one Discrete action")

    def defaults(self, task: DeepTask) -> Settings:
        values = super().defaults(task) | dict(
            copies=8,
            round_steps=128,
            batch_size=128,
            hidden=(64, 64),
            step_size=Schedule(2e-3, 2e-4, 100_000, "geometric"),
            warm_up=1000,
            updates_per_step=0.25,
            lookahead=5,
            target_rate=0.05,
            target_interval=1,
            layer_norm=False,
            exploration_rate=Schedule(1, 0.1, 10_000, "geometric"),
            noise_persistence=0.9,
            double=True,
            duelling=True,
            huber=20,  # Above any scaled return, so that means are learnt and not medians.
            terminal_on_life_loss=False,
        )
        if self.hindsight:  # Long random actions seldom lead anywhere that is worth aiming for.
            values |= dict(warm_up=500, lookahead=1, noise_persistence=0)
        if task.encoder.images:
            values |= dict(
                batch_size=64,
                hidden=(128,),
                step_size=Schedule(1e-3, 1e-4, 1_000_000, "geometric"),
                warm_up=5000,
                updates_per_step=0.125,
                lookahead=3,
                target_rate=0.01,
                exploration_rate=Schedule(1, 0.02, 100_000, "geometric"),
                noise_persistence=0,
            )
        if task.encoder.has_screen:
            values |= dict(
                copies=16,
                round_steps=256,
                double=False,  # It would take a third pass through the network.
                hidden=self.screen_layers(task),
                layer_norm=True,
                step_size=Schedule(7e-4, 1e-4, 1_000_000),
                optimiser_epsilon=1e-5,
                warm_up=10_000,
                updates_per_step=1 / 16,
                lookahead=8,
                priority_exponent=0.5,
                target_rate=0.005,
                exploration_rate=Schedule(0.5, 0.005, 200_000, "geometric"),
                terminal_on_life_loss=True,
            )
        return values

    def paper_settings(self, task: DeepTask) -> Settings:
        return dict(  # Extended Data Table 1
            copies=1,
            round_steps=4,
            batch_size=32,
            hidden=(512,),
            optimiser="centred-rmsprop",
            optimiser_epsilon=0.01 / 32**2,  # The paper's 0.01 is for the batch's summed gradient.
            step_size=2.5e-4,
            capacity=1_000_000,
            warm_up=50_000,
            updates_per_step=0.25,
            lookahead=1,
            priority_exponent=0,
            target_rate=1,
            target_interval=2500,  # updates, or 10,000 steps, as in DeepMind's DQN Zoo
            layer_norm=False,
            exploration_rate=Schedule(1, 0.1, 1_000_000),
            noise_persistence=0,
            double=False,
            duelling=False,
            huber=1,
            clip_rewards=True,
            terminal_on_life_loss=True,
        )
