"""Networks whose weights are one flat vector, and their optimiser.

An optimiser step is then a few operations on one array, which is fast to compile and to run.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.simulator import Namespace
from bellmark.deep.backend.libraries import jax, jnp, optax
from bellmark.deep.backend.portable import Array, Tree, is_zero, split, tree_map
from bellmark.deep.backend.programs import Program
from bellmark.deep.networks.architectures import Layers, Network
from bellmark.deep.networks.observation_parts import features_of, locate_parts
from bellmark.deep.networks.observations import Encoder, Features, Observation
from bellmark.envs.spaces import nest

_MAX_NUMPY_WEIGHTS = 500_000  # Larger networks act through a compiled program.


class FlatModule:
    """A group of independent networks with one architecture, one for each entry of `outputs`.

    `free_params` are trainable scalars outside the networks, such as a Gaussian's log std.
    """

    def __init__(
        self,
        network: Network,
        encoder: Encoder,
        outputs: Sequence[int],
        action_size: int = 0,
        free_params: Sequence[float] = (),
        example_images: tuple[Array, ...] = (),
    ) -> None:
        self.network, self.encoder = network, encoder
        self.outputs, self._free_params = outputs, np.array(free_params, float)
        action = np.zeros((1, action_size), np.float32) if action_size else None
        self._parts = list(locate_parts(encoder).values())
        blank = encoder.blank(1)
        example = blank._replace(images=example_images or blank.images)
        self._example = self._features(np, example, action)
        self._leaves: list[Any] = []
        self._structure: Any = None
        self._places: dict[int, Array] = {}
        self._programs: dict[tuple[Any, ...], Program] = {}

    def init(self, rng: np.random.Generator) -> Array:
        trees = [self.network.init(rng, self._example, size) for size in self.outputs]
        leaves, self._structure = jax.tree.flatten((trees, self._free_params))
        self._leaves = [_Trainable(leaf.shape) if _is_trainable(leaf) else leaf for leaf in leaves]
        trainable = [np.asarray(leaf, np.float32).ravel() for leaf in leaves if _is_trainable(leaf)]
        self._offsets = np.cumsum([len(leaf) for leaf in trainable]).tolist()
        sizes = [sum(it.size for it in jax.tree.leaves(one) if _is_trainable(it)) for one in trees]
        self._starts = np.cumsum([0, *sizes]).tolist()  # of each network
        return np.concatenate(trainable)

    @property
    def free_count(self) -> int:
        return len(self._free_params)

    def places(self, outputs: int) -> Array:
        """Return the positions of the weights behind the first network's first `outputs`."""
        if outputs not in self._places:
            self._places[outputs] = self._find_places(outputs)
        return self._places[outputs]

    def _find_places(self, outputs: int) -> Array:
        narrow = jax.tree.leaves(
            self.network.init(np.random.default_rng(0), self._example, outputs)
        )
        own = jax.tree.leaves(self._unflatten(np, np.arange(self._offsets[-1]))[0][0])
        pairs = zip(own, narrow, strict=True)
        return np.concatenate(
            [it[*map(slice, part.shape)].ravel() for it, part in pairs if _is_trainable(part)]
        )

    def other_biases(self, outputs: int) -> Array:
        """Return the positions of the biases of the first network's other outputs."""
        leaves = jax.tree.leaves(self._unflatten(np, np.arange(self._offsets[-1]))[0][0])
        vectors = [it for it in leaves if isinstance(it, np.ndarray) and it.ndim == 1]
        return np.setdiff1d(np.concatenate([np.arange(0), *vectors]), self.places(outputs))

    def belongs_to(self, index: int) -> Array:
        """Return, in JAX, whether each weight is part of one of the networks."""
        positions = jnp.arange(self._offsets[-1])
        return (self._starts[index] <= positions) & (positions < self._starts[index + 1])

    @property
    def runs_in_numpy(self) -> bool:
        return self.network.runs_in_numpy and self._offsets[-1] <= _MAX_NUMPY_WEIGHTS

    def bind(self, xp: Namespace, weights: Array) -> "BoundModule":
        """Return the networks with these weights, ready to call."""
        if xp is not np or self.runs_in_numpy:
            trees, free_params = self._unflatten(xp, xp.asarray(weights))
            return BoundModule(partial(self._apply, xp, trees), free_params)
        free_params = (
            np.asarray(weights)[-len(self._free_params) :]
            if len(self._free_params)
            else self._free_params
        )
        return BoundModule(partial(self._apply_compiled, jax.device_put(weights)), free_params)

    def _features(self, xp: Namespace, observation: Observation, action: Array) -> Features:
        if type(self.network) is Layers:  # It reads no part by key, so it need not pay for them.
            readers = [encoder.read for encoder in self.network.image_encoders]
            return self.encoder.features(xp, observation, action, readers)
        features = self.encoder.features(xp, observation, action)
        parts = nest(self.encoder.space, (features_of(part, features) for part in self._parts))
        return features._replace(parts=parts, action=action)

    def _unflatten(self, xp: Namespace, weights: Array) -> Tree:
        pieces = iter(split(xp, weights, self._offsets[:-1]))
        return self._structure.unflatten(
            next(pieces).reshape(leaf.shape) if isinstance(leaf, _Trainable) else leaf
            for leaf in self._leaves
        )

    def _apply(
        self,
        xp: Namespace,
        trees: Tree,
        observation: Observation,
        action: Array = None,
        index: int = 0,
    ) -> Array:
        features = self._features(xp, observation, action)
        outputs = self.network.apply(xp, trees[index], features)
        if outputs.shape != (len(features.vector), self.outputs[index]):
            raise BellmarkError(
                f"The network returned the shape {outputs.shape}. It must be [batch, outputs], "
                f"here {len(features.vector), self.outputs[index]}."
            )
        return outputs

    def _apply_compiled(
        self, weights: Array, observation: Observation, action: Array = None, index: int = 0
    ) -> Array:
        inputs = observation._replace(mask=None), action
        count = len(jax.tree.leaves(inputs)[0])
        padded = 1 << (count - 1).bit_length()  # Each batch size is compiled separately.
        key = index, padded, jax.default_matmul_precision.value
        if key not in self._programs:
            self._programs[key] = Program(
                lambda weights, inputs: self.bind(jnp, weights).apply(*inputs, index=index)
            )
        if padded > count:
            inputs = tree_map(lambda array: np.resize(array, (padded, *array.shape[1:])), inputs)
        return np.asarray(self._programs[key](np, weights, inputs))[:count]


def _without_memory(observation: Observation, carry: None, steps: int = 1) -> tuple[Any, None]:
    return observation, None


class BoundModule(NamedTuple):
    apply: Callable[..., Array]  # (observation, action=None, index=0) -> [batch, outputs[index]]
    free_params: Array
    recall: Callable[..., tuple[Observation, Array]] = _without_memory  # see `RecurrentModule`


class TrainableWeights(NamedTuple):
    """A module's weights, with their optimiser state and any target network's weights."""

    weights: Array
    opt_state: Tree
    target: Array = None
    diagnostics: Array = None  # [mean and count, diagnostics], only during an iteration
    initial: Array = None  # The weights that the run started with, if an actor is kept near them.
    step_scale: Array = None  # of each weight, only during an iteration with a `critic_warm_up`

    def scaled(self, step: Array) -> Array:
        return step if self.step_scale is None else self.step_scale * step

    def polyak_update(self, rate: Array) -> "TrainableWeights":
        """Move the target network's weights this fraction of the way to the online weights."""
        return self._replace(target=optax.incremental_update(self.weights, self.target, rate))


def is_weights(part: object) -> bool:
    return isinstance(part, TrainableWeights)


def map_trainable(function: Callable[..., Any], networks: Tree, *others: Tree) -> Tree:
    """Apply a function to each `TrainableWeights` in a tree, and leave the rest as it is."""

    def apply(part: Any, *matching: Any) -> Any:
        return function(part, *matching) if is_weights(part) else part

    return jax.tree.map(apply, networks, *others, is_leaf=is_weights)


class Optimiser:
    def __init__(
        self, kind: str, epsilon: float, max_grad_norm: float, diagnostics: Sequence[str] = ()
    ) -> None:
        self._settings, self._diagnostics = (kind, epsilon, max_grad_norm), diagnostics

    @property
    def _chain(self) -> Any:
        kind, epsilon, max_grad_norm = self._settings
        scaling = {
            "adam": optax.scale_by_adam(eps=epsilon),
            "rmsprop": optax.scale_by_rms(0.99, epsilon),
            "centred-rmsprop": optax.scale_by_stddev(0.95, epsilon),
        }[kind]
        if is_zero(max_grad_norm):
            return optax.chain(scaling)
        if isinstance(max_grad_norm, jax.Array):  # A schedule may reach 0, which turns it off.
            max_grad_norm = jnp.where(max_grad_norm > 0, max_grad_norm, np.inf)
        return optax.chain(optax.clip_by_global_norm(max_grad_norm), scaling)

    def start(self, weights: Array, has_target: bool = False) -> TrainableWeights:
        # The state is all zeros, and making those in JAX would compile a program for each.
        shapes = jax.eval_shape(self._chain.init, weights)
        opt_state = tree_map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
        return TrainableWeights(weights, opt_state, weights.copy() if has_target else None)

    def gradient_step(
        self,
        state: TrainableWeights,
        loss: Callable[[Array], tuple[Any, ...]],
        learning_rate: Array,
        norm: str = "gradient_norm",
    ) -> tuple[TrainableWeights, Any]:
        """Take one optimiser step, and record the gradient's norm under the name `norm`.

        `loss` returns the loss, a value that is passed on, and optionally a dict of diagnostics.
        """

        def with_aux(weights: Array) -> tuple[Array, Any]:
            value, aux, *diagnostics = loss(weights)
            return value, (aux, dict(*diagnostics))

        gradient, (aux, diagnostics) = jax.grad(with_aux, has_aux=True)(state.weights)
        if norm in self._diagnostics:
            diagnostics[norm] = jnp.sqrt(jnp.sum(gradient * gradient))
        direction, opt_state = self._chain.update(gradient, state.opt_state)
        weights = state.weights - learning_rate * state.scaled(direction)
        return self.record(
            jnp, state._replace(weights=weights, opt_state=opt_state), **diagnostics
        ), aux

    def record(self, xp: Namespace, state: TrainableWeights, **scalars: Array) -> TrainableWeights:
        """Add scalars to the means of the diagnostics that the learner lists. NaN is left out."""
        if state.diagnostics is None or not scalars.keys() & self._diagnostics:
            return state
        values = xp.array([scalars.get(name, np.nan) for name in self._diagnostics], xp.float32)
        mean, count = xp.asarray(state.diagnostics)
        is_given = xp.isfinite(values)
        # A sum in 32 bits would stop growing in a long run. A mean only stops improving.
        mean = mean + xp.where(is_given, values - mean, 0) / (count + 1)
        return state._replace(diagnostics=xp.array([mean, count + is_given]))


class _Trainable(NamedTuple):
    shape: tuple[int, ...]


def _is_trainable(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)
