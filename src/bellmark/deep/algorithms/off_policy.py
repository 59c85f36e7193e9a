"""The base of DQN, DDPG, TD3, D4PG and SAC: store each rollout, and learn from a replay buffer."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import Deep, DeepLearner, LearnerState, Settings
from bellmark.deep.backend.portable import Array, Tree, cond
from bellmark.deep.networks.input_scaling import normalise
from bellmark.deep.replay.buffer import ReplayBuffer, Sample, capacity_for
from bellmark.deep.replay.hindsight import HindsightBuffer
from bellmark.deep.replay.return_range import ReturnRange
from bellmark.deep.replay.transitions import Transition
from bellmark.deep.task import DeepTask

_DEFAULT_REPLAY_BYTES = 2**32
_UNOPTIMISED_UPDATES = 5000


class OffPolicy(Deep):
    capacity: int | None = setting(
        None, "Replay buffer size, in transitions (SB3: buffer_size).", at_least=1, at_most=2**29
    )
    warm_up: int | None = setting(
        None,
        "Steps of random actions before learning starts (SB3: learning_starts).",
        at_least=0,
        at_most=2**30,
    )
    random_warm_up: bool | None = setting(
        None, "Whether the warm-up's actions are random. With an initial policy they are its own."
    )
    updates_per_step: float | None = setting(
        None,
        "Update-to-data ratio: gradient steps per environment step (SB3: gradient_steps / "
        "(train_freq * n_envs)).",
        above=0,
        at_most=1000,
    )
    lookahead: int | None = setting(
        None, "The n of n-step returns (SB3: n_steps).", at_least=1, at_most=100
    )
    target_rate: float | Schedule | None = setting(
        None, "Polyak coefficient of target network updates (SB3: tau).", above=0, at_most=1
    )
    noise_persistence: float | Schedule | None = setting(
        None,
        "Correlation of exploration noise from step to step (SB3: like 1 - theta * dt in "
        "OrnsteinUhlenbeckActionNoise).",
        at_least=0,
        below=1,
    )
    layer_norm: bool | None = setting(
        None, "Use layer normalisation (RMSNorm) in the critic's hidden layers."
    )
    priority_exponent: float | Schedule | None = setting(
        None, "Alpha of prioritised replay, or 0 for uniform sampling.", at_least=0, at_most=1
    )
    priority_correction: float | Schedule | None = setting(
        None, "Beta of prioritised replay: the importance sampling exponent.", at_least=0, at_most=1
    )
    hindsight: bool = setting(
        False, "Hindsight experience replay (HER), for a goal environment (SB3: HerReplayBuffer)."
    )
    hindsight_probability: float | Schedule | None = setting(
        None,
        "Probability that a sampled transition gets a goal that its episode achieved later (SB3: "
        "n_sampled_goal / (n_sampled_goal + 1)).",
        at_least=0,
        at_most=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hindsight_probability is not None and not self.hindsight:
            raise BellmarkError(
                "hindsight_probability is for hindsight replay. Add hindsight=True."
            )

    def resolve(self, task: DeepTask) -> Self:
        if self.hindsight and task.goals is None:
            raise BellmarkError(
                "hindsight=True needs a Gymnasium goal environment, not a model or a simulator."
            )
        return super().resolve(task)

    def defaults(self, task: DeepTask) -> Settings:
        images, screen = task.encoder.images, task.encoder.has_screen
        capacity = 500_000 if screen else 100_000 if images else 1_000_000
        return super().defaults(task) | dict(
            activation="relu",
            capacity=min(capacity, capacity_for(_DEFAULT_REPLAY_BYTES, task)),
            random_warm_up=True,
            hindsight_probability=0.8 if self.hindsight else None,
            priority_exponent=0,
            priority_correction=Schedule(0.4, 1, 10_000_000 if screen else 200_000),
        )


class UpdateContext(NamedTuple):
    """The inputs of `update` that change between iterations and are not learnt."""

    learning_rate: Array
    low: Array  # the range of returns, at the critic's scale
    high: Array
    value_scale: Array = 1.0  # from the critic's outputs to the units of the rewards


class OffPolicyLearner(DeepLearner):
    diagnostics: tuple[str, ...] = ("value_loss", "mean_q", "gradient_norm")
    allows_stale_weights = True
    records_exploration = False

    def __init__(self, config: Any, task: DeepTask) -> None:
        super().__init__(config, task)
        updates = max(round(config.updates_per_step * self.round_steps), 1)
        self.unoptimised_steps = config.warm_up + _UNOPTIMISED_UPDATES / config.updates_per_step
        self.random_steps = 0 if config.random_warm_up is False else config.warm_up
        self.logged_rounds = -(-task.logged_rows // self.round_steps)
        buffer = ReplayBuffer if task.goals is None else HindsightBuffer
        self.replay = buffer(config, task, self.round_steps, (updates, config.batch_size))

    @abstractmethod
    def init_networks(self, rng: np.random.Generator) -> Tree: ...

    def add_update_noise(self, xp: Namespace, sample: Sample, rng: Random) -> Sample:
        """Sample the updates' noise in advance, because JAX's generator is slow to compile."""
        return sample

    def init(self, rng: np.random.Generator) -> LearnerState:
        try:
            replay_state = self.replay.start(self.records_exploration)
        except MemoryError as error:
            raise BellmarkError(
                f"A replay buffer of {self.config.capacity:,} transitions does not fit in memory. "
                "Give a smaller capacity."
            ) from error
        return self.initial_state(
            self.init_networks(rng), ReturnRange.start(self.copies), replay_state
        )

    def value_scale(self, xp: Namespace, returns: ReturnRange) -> Array:
        """Return the factor that converts the critic's outputs to the units of the rewards."""
        return returns.value_scale(xp) if self.config.normalise_returns else xp.float32(1)

    def update_context(self, xp: Namespace, returns: ReturnRange) -> UpdateContext:
        value_scale = self.value_scale(xp, returns)
        return UpdateContext(
            xp.float32(self.config.step_size),
            returns.low / value_scale,
            returns.high / value_scale,
            value_scale,
        )

    def learn(
        self,
        xp: Namespace,
        state: LearnerState,
        rollout: Transition,
        rng: Random,
        iterations: Array,
    ) -> LearnerState:
        state, rollout = self.preprocess(xp, state, rollout)
        returns = state.return_stats.update(xp, rollout, self.task.discount)
        stored = iterations + self.logged_rounds if self.logged_rounds else iterations
        replay_state = self.replay.store(xp, state.replay_state, rollout, stored)
        if isinstance(self.replay, HindsightBuffer):
            normaliser, returns = self.replay.cover_goals(
                replay_state, state.normaliser, returns, rollout
            )
            state = state._replace(normaliser=normaliser)

        def replay(last: tuple[Tree, Array, Array]) -> tuple[Tree, Array, Array]:
            rows, sample = self.replay.sample(xp, replay_state, rng, stored)
            sample = self.add_update_noise(xp, sample, rng)._replace(
                observation=normalise(xp, state.normaliser, sample.observation),
                reward=sample.reward / self.value_scale(xp, returns),
                next_observation=normalise(xp, state.normaliser, sample.next_observation),
            )
            context = self.update_context(xp, returns)
            return *self.run_updates(xp, last[0], sample, context), rows

        is_warm = self.steps_after(xp, iterations + 1) >= self.config.warm_up
        last = replay_state.errors, replay_state.rows
        networks, td_errors, rows = self.hold_policy(
            xp, state.networks, iterations, lambda it: cond(xp, is_warm, replay, (it, *last))
        )
        replay_state = replay_state._replace(rows=rows, errors=td_errors)
        return state._replace(
            networks=networks, return_stats=returns, loss=td_errors, replay_state=replay_state
        )

    def initial_state(
        self, networks: Tree, returns: Tree, replay_state: Tree = None
    ) -> LearnerState:
        return (
            super()
            .initial_state(networks, returns, replay_state)
            ._replace(loss=replay_state.errors.copy())
        )

    def _with_settings(self, settings: Settings) -> Self:
        learner = super()._with_settings(settings)
        learner.replay = self.replay.with_config(learner.config)
        return learner
