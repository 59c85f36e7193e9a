"""The base classes of the deep algorithms: a config, and the learner that a driver calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.registry import Algorithm
from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.backend.libraries import jax
from bellmark.deep.backend.portable import Array, Tree, schedule_value
from bellmark.deep.backend.programs import Optimisation, Program, device
from bellmark.deep.memory import Memory
from bellmark.deep.networks.actions import Actions, BoxActions, DiscreteActions
from bellmark.deep.networks.architectures import Layers
from bellmark.deep.networks.image_encoders import image_encoder
from bellmark.deep.networks.input_scaling import Clipped, Compressed, Scaling
from bellmark.deep.networks.model import (
    BoundModule,
    FlatModule,
    Optimiser,
    map_trainable,
)
from bellmark.deep.networks.observations import Observation
from bellmark.deep.networks.running_statistics import RunningMeanStd
from bellmark.deep.replay.transitions import Transition, flatten_batch, take_rows
from bellmark.deep.task import DeepTask

Settings = dict[str, Any]  # settings by name

_MAX_SMALL_WIDTH = 128


class Deep(Algorithm):
    """The settings of every deep algorithm. Those left at None come from the preset."""

    family = "deep"

    learner: ClassVar[type["DeepLearner"]]

    preset: Literal["auto", "paper"] = setting(
        "auto", "Where unset settings come from: defaults chosen from the spaces, or the paper."
    )
    copies: int | None = setting(
        None, "Number of parallel environments (SB3: n_envs).", at_least=1, at_most=2**16
    )
    round_steps: int | None = setting(
        None,
        "Rollout length: steps between updates, summed over all environments (SB3: n_steps or "
        "train_freq, times n_envs).",
        at_least=1,
        at_most=2**24,
    )
    batch_size: int | None = setting(
        None, "Minibatch size (SB3: batch_size).", at_least=1, at_most=2**24
    )
    step_size: float | Schedule | None = setting(
        None, "Learning rate (SB3: learning_rate).", at_least=0
    )
    optimiser: Literal["adam", "rmsprop", "centred-rmsprop", None] = setting(
        None, "The optimiser (SB3: optimizer_class)."
    )
    optimiser_epsilon: float | Schedule | None = setting(
        None, "The epsilon of Adam or RMSprop (SB3: eps in optimizer_kwargs).", above=0
    )
    largest_gradient: float | Schedule | None = setting(
        None, "Clip gradients to this norm, or 0 for no clipping (SB3: max_grad_norm).", at_least=0
    )
    hidden: tuple[int, ...] | None = setting(
        None, "Hidden layer sizes, such as 64x64 (SB3: net_arch).", at_least=1, at_most=2**14
    )
    activation: Literal["relu", "tanh", None] = setting(
        None, "Activation function of the hidden layers (SB3: activation_fn)."
    )
    image_encoder: Literal["patches", "nature", None] = setting(
        None,
        "The network for images of at least 36 x 36: two light layers over patches, which suit a "
        "CPU, or the Nature CNN (SB3: features_extractor_class).",
    )
    normalise_observations: bool | None = setting(
        None,
        "Normalise observations by their running mean and standard deviation (SB3: VecNormalize's "
        "norm_obs).",
    )
    observation_scaling: Literal["compressed", "clipped", None] = setting(
        None,
        "Whether outliers in normalised observations are compressed logarithmically or clipped at "
        "6 standard deviations (SB3: VecNormalize's clip_obs).",
    )
    normalise_returns: bool | None = setting(
        None, "Normalise the critic's targets (SB3: like VecNormalize's norm_reward)."
    )
    clip_rewards: bool | None = setting(
        None, "Clip rewards to between -1 and 1 for learning (SB3: like ClipRewardEnv)."
    )
    critic_warm_up: int | None = setting(
        None,
        "Steps in which only the critic learns. The policy's updates are then phased in over as "
        "many again. By default 0, unless the run has an initial policy.",
        at_least=0,
        at_most=2**30,
    )

    def check_actions(self, actions: Actions) -> None:
        """Raise an error if the algorithm does not support this action space."""

    def defaults(self, task: DeepTask) -> Settings:
        """Return a default for every setting, chosen from the spaces."""
        return dict(
            optimiser="adam",
            optimiser_epsilon=1e-8,
            largest_gradient=0,
            image_encoder=self._image_encoder(task),
            normalise_observations=True,
            observation_scaling="compressed",
            normalise_returns=True,
            clip_rewards=False,
            critic_warm_up=0,
        )

    def paper_settings(self, task: DeepTask) -> Settings:
        """Return the settings that the paper gives."""
        raise NotImplementedError

    def resolve(self, task: DeepTask) -> Self:
        """Return the config with every unset setting filled in from the preset."""
        self.check_actions(task.actions)
        values = self.defaults(task)
        if self.preset == "paper":
            values |= dict(
                normalise_observations=False, normalise_returns=False
            ) | self.paper_settings(task)
        unset = {member.name for member in fields(self) if getattr(self, member.name) is None}
        return replace(self, **{name: values[name] for name in unset & values.keys()})

    def screen_layers(self, task: DeepTask) -> tuple[int, ...]:
        """Return the hidden layers that suit the image encoder."""
        return (256,) if self._image_encoder(task) == "patches" else (512,)

    def _image_encoder(self, task: DeepTask) -> str | None:
        if self.image_encoder or not task.encoder.has_screen:
            return self.image_encoder
        return "patches" if self.preset == "auto" and device().platform == "cpu" else "nature"

    def reject_actions(self, actions: Actions, wanted: str) -> None:
        others = "PPO, A2C or TRPO"
        if isinstance(actions, BoxActions) and actions.is_bounded:
            others = "SAC, TD3, DDPG, D4PG or PPO"
        elif isinstance(actions, DiscreteActions) and actions.size == 1:
            others = "DQN, " + others
        raise BellmarkError(
            f"{type(self).__name__} takes {wanted}, but the actions are {actions.space}. "
            f"Use {others}."
        )


class LearnerState(NamedTuple):
    """Everything that changes as a learner trains."""

    networks: Tree  # weights, target networks and optimiser states
    normaliser: Scaling | None
    return_stats: Tree  # running statistics of returns, which set the critic's scale
    noise: Array  # [copies, ...]: the last exploration noise
    loss: Array  # of the last iteration
    replay_state: Tree = None


class DeepLearner(ABC):
    """An algorithm set up for one task.

    Each iteration, a driver collects a rollout with `act` and passes it to `learn`, which calls
    `update` for each minibatch. The methods are pure, and those that take `xp` run in both NumPy
    and JAX. `act`, `greedy` and `values` receive normalised observations. `step` is the number of
    environment steps before the current iteration.

    A driver calls them on the result of `at`, whose config holds numbers in place of schedules.
    """

    actor: FlatModule
    memory = Memory()
    diagnostics: tuple[str, ...] = ()  # columns of the curve: see `Optimiser.record`
    has_action_values = True  # The critic gives Q-values, not only state values.
    allows_stale_weights = False  # The next rollout may be collected while updates are running.
    # The steps by which each lesser optimisation has cost as much time as compiling again would.
    unoptimised_steps: float = 0
    quick_compile_steps = 50_000
    is_stochastic = False  # It learns a distribution over actions, which `policy` returns.
    squashes_actions = False  # An action is the tanh of the actor's output, or of a sample.
    transfer: Callable[[LearnerState], LearnerState] | None = None  # copies in an initial policy

    def __init__(self, config: Any, task: DeepTask) -> None:
        self.config, self.task = config, task
        self.actions: Any = task.actions
        self.copies: int = config.copies
        self.rollout_length: int = -(-config.round_steps // self.copies)
        self.round_steps = self.rollout_length * self.copies
        self._schedules = {key: it for key, it in vars(config).items() if isinstance(it, Schedule)}
        self._scheduled: Settings = {}  # their current values
        self._optimisation: Optimisation = "full"
        self._programs: dict[Any, Program] = {}
        self.loops: dict[int, Program] = {}  # compiled training loops, by number of seeds

    @cached_property
    def optimiser(self) -> Optimiser:
        config = self.config
        return Optimiser(
            config.optimiser, config.optimiser_epsilon, config.largest_gradient, self.diagnostics
        )

    def at(self, xp: Namespace, step: Array) -> Self:
        """Return the learner with each schedule in its config replaced by its value at a step."""
        learner = self._with_settings(
            {name: schedule_value(xp, it, step) for name, it in self._schedules.items()}
        )
        learner._optimisation = "full"
        if xp is np and step < self.quick_compile_steps and self._has_small_network():
            learner._optimisation = "none" if step < self.unoptimised_steps else "quick"
        return learner

    def compiled(self, xp: Namespace, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call `method(self, *arguments)` in JAX. The values of schedules are inputs too.

        A small network is compiled quickly at first, and again once the run is long enough to gain
        from it. The programs round differently, so the step alone decides between them.
        """
        if (key := (method, self._optimisation)) not in self._programs:
            self._programs[key] = Program(
                lambda settings, *inputs: method(self._with_settings(settings), *inputs),
                optimisation=self._optimisation,
            )
        return self._programs[key](xp, self._scheduled, *arguments)

    @abstractmethod
    def init(self, rng: np.random.Generator) -> LearnerState:
        """Return the initial state, as NumPy arrays."""

    @abstractmethod
    def actor_weights(self, networks: Tree) -> Array: ...

    @abstractmethod
    def act(
        self, xp: Namespace, actor: BoundModule, observation: Observation, noise: Array, step: Array
    ) -> tuple[Array, Array]:
        """Return an action for each environment, and `Transition.exploratory`."""

    @abstractmethod
    def greedy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array: ...

    @abstractmethod
    def learn(
        self,
        xp: Namespace,
        state: LearnerState,
        rollout: Transition,
        rng: Random,
        iterations: Array,
    ) -> LearnerState:
        """Learn from a rollout. `iterations` is the number of earlier rollouts."""

    @abstractmethod
    def update(self, networks: Tree, batch: Any, context: Any) -> tuple[Tree, Array]:
        """Take one gradient step in JAX. Return the networks, and the loss or the TD errors."""

    @abstractmethod
    def values(self, state: LearnerState, observation: Observation, action: Array) -> Array:
        """Return the critic's values: [batch, actions] for DQN, and otherwise [batch, 1]."""

    def policy(self, xp: Namespace, actor: BoundModule, observation: Observation) -> Array:
        """Return the distribution over actions, if the learner `is_stochastic`."""
        raise NotImplementedError

    def start(self, rng: np.random.Generator) -> LearnerState:
        """Return the state that a run starts from."""
        state = self.init(rng)
        return state if self.transfer is None else self.transfer(state)

    def policy_mask(self, size: int) -> Array:
        """Return which of the actor's weights affect its actions, as the critic's do not."""
        mask = np.arange(size) >= size - self.actor.free_count
        mask[self.actor.places(self.actions.outputs)] = True
        return mask

    def map_actor(self, function: Callable[[Any], Any], networks: Tree) -> Tree:
        """Apply a function to the `TrainableWeights` that act."""
        weights = self.actor_weights(networks)
        return map_trainable(lambda it: function(it) if it.weights is weights else it, networks)

    def hold_policy(
        self, xp: Namespace, networks: Tree, iterations: Array, train: Callable[[Tree], Any]
    ) -> Any:
        """Return `train(networks)`, with the policy's steps scaled down while the critic warms up.

        `train` returns a tuple that starts with the networks.
        """
        if not (steps := self.config.critic_warm_up):
            return train(networks)
        share = xp.clip(self.steps_after(xp, iterations) / steps - 1, 0, 1)
        is_held = self.policy_mask(len(self.actor_weights(networks)))
        scale = xp.where(is_held, share, 1).astype(xp.float32)
        networks, *rest = train(self.map_actor(lambda it: it._replace(step_scale=scale), networks))
        return self.map_actor(lambda it: it._replace(step_scale=None), networks), *rest

    def noise(self, xp: Namespace, rng: Random, last: Array) -> Array:
        """Sample the exploration noise for a whole rollout, [time, copies, ...]."""
        return self.actions.noise(xp, rng, (self.rollout_length, self.copies))

    def noise_shape(self) -> tuple[int, ...]:
        return tuple(self.actions.noise_shape)

    def steps_after(self, xp: Namespace, iterations: Array) -> Array:
        return xp.float32(iterations) * self.round_steps

    def make_module(
        self, outputs: list[int], layer_norm: bool = False, **others: Any
    ) -> FlatModule:
        config, task = self.config, self.task
        encoders = tuple(
            image_encoder(image, config.image_encoder, config.activation)
            for image in task.encoder.images
        )
        network = task.network or Layers(config.hidden, config.activation, layer_norm, encoders)
        return FlatModule(
            network, task.encoder, outputs, example_images=task.first_images, **others
        )

    def initial_state(
        self, networks: Tree, returns: Tree, replay_state: Tree = None
    ) -> LearnerState:
        noise = np.zeros((self.copies, *self.noise_shape()), np.float32)
        return LearnerState(
            networks, self._initial_normaliser(), returns, noise, np.float32(0), replay_state
        )

    def preprocess(
        self, xp: Namespace, state: LearnerState, rollout: Transition
    ) -> tuple[LearnerState, Transition]:
        """Update the observation statistics, and clip the rewards if the config says so."""
        if state.normaliser is not None:
            observations = flatten_batch(rollout.observation)
            state = state._replace(normaliser=state.normaliser.update(xp, observations))
        if self.config.clip_rewards:
            rollout = rollout._replace(reward=xp.clip(rollout.reward, -1, 1))
        return state, rollout

    def run_updates(self, xp: Namespace, networks: Tree, batches: Any, context: Any) -> Any:
        """Call `update` on each of a stack of minibatches. Return the networks and the losses."""
        if xp is not np or not (self.task.network and self.task.encoder.images):
            return self.compiled(xp, type(self)._scan_updates, networks, batches, context)
        # A custom network's convolutions are slow inside a compiled loop: see convolution.py.
        losses = []
        for number in range(len(batches.weight)):
            batch = take_rows(batches, number)
            networks, loss = self.compiled(np, type(self).update, networks, batch, context)
            losses.append(loss)
        return networks, np.stack(losses)

    def _with_settings(self, settings: Settings) -> Self:
        learner = copy(self)
        learner.config, learner._scheduled = copy(self.config), settings
        vars(learner.config).update(settings)  # `replace` would refuse JAX's traced numbers.
        if settings.keys() & {"optimiser_epsilon", "largest_gradient"}:
            vars(learner).pop("optimiser", None)
        return learner

    def _has_small_network(self) -> bool:
        is_mlp = not (self.task.network or self.task.encoder.images)
        widths = *self.config.hidden, getattr(self.config, "memory_size", None) or 0
        return is_mlp and max(widths) <= _MAX_SMALL_WIDTH

    def _initial_normaliser(self) -> Scaling | None:
        continuous, discrete, _, _ = self.task.encoder.blank(1)
        counts = [0 if part is None else part.size for part in (continuous, discrete)]
        if not (self.config.normalise_observations and any(counts)):
            return None
        if self.config.observation_scaling == "compressed":
            return Compressed.start(counts[0], counts[1], self.task.float_type)
        # Older folders lack `observation_scaling`, and were trained with clipping.
        return Clipped(*RunningMeanStd.start((counts[0],), 1)) if counts[0] else None

    def _scan_updates(self, networks: Tree, batches: Any, context: Any) -> tuple[Tree, Array]:
        return jax.lax.scan(
            lambda current, batch: self.update(current, batch, context), networks, batches
        )
