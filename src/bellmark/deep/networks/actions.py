"""Action spaces, and the policy distributions over them.

A batch of actions is [batch, size]: indices from 0, or floats scaled to between -1 and 1. The parts
of a Dict or Tuple are side by side, with the discrete ones first.
"""

import math
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.observations import leaf_spaces, part_at
from bellmark.envs import spaces
from bellmark.envs.spaces import Space

_MASKED_LOGIT = -1e30  # Finite, so that 0 times it is 0.
_DISCRETE_SPACES = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
_SATURATED = 2.5  # Beyond this, the gradient of tanh is too small for an actor to recover.
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class DiscreteActions:
    """One or more categorical choices. A distribution is logits, [batch, size, max options]."""

    dtype = np.int32
    continuous_size = 0

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        counts, starts = (
            np.concatenate(column).astype(np.int64)
            for column in zip(*map(spaces.choices_of, _leaves(space)), strict=True)
        )
        self.size, self.outputs = len(counts), int(counts.sum())
        self._starts = starts
        self._exists = np.arange(counts.max()) < counts[:, None]
        self._places = (np.cumsum(self._exists) - 1).reshape(self._exists.shape)
        self._is_ragged = not self._exists.all()
        self.noise_shape = self._exists.shape

    @property
    def mask_size(self) -> int:
        return self.outputs

    def to_space(self, xp: Namespace, actions: Array) -> Array:
        return _cast(xp, actions + self._starts, self.space)

    def features(self, xp: Namespace, actions: Array) -> Array:
        """Return actions as a network's input, [batch, outputs]: one-hot for each choice."""
        choices, options = np.array(np.nonzero(self._exists), np.int32)
        return (actions[:, choices] == options).astype(xp.float32)

    def from_batch(self, batch: Any, count: int) -> Array:
        """Return the inverse of `to_space`."""
        return (_side_by_side(self.space, batch, count) - self._starts).astype(np.int32)

    def check_mask(self, mask: Array) -> None:
        if mask.shape[-1] != self.outputs:
            raise BellmarkError(
                f"An action mask has {mask.shape[-1]} entries. {self.space} needs {self.outputs}."
            )
        if self.allows_nothing(np, mask).any():
            raise BellmarkError("An action mask allows no action. Allow one, or end the episode.")

    def allows_nothing(self, xp: Namespace, mask: Array) -> Array:
        """Return which masks leave some choice with no allowed action."""
        return ~self._group(xp, mask, False).any(axis=-1).all(axis=-1)

    def distribution(
        self, xp: Namespace, outputs: Array, mask: Array, log_std: Array = None
    ) -> Array:
        allowed = outputs if mask is None else xp.where(mask, outputs, _MASKED_LOGIT)
        return self._group(xp, allowed, _MASKED_LOGIT)

    def noise(self, xp: Namespace, rng: Random, shape: tuple[int, ...]) -> Array:
        """Sample Gumbel noise, for the Gumbel-max trick."""
        return -xp.log(rng.exponential(size=shape + self.noise_shape) + 1e-30).astype(xp.float32)

    def sample(self, xp: Namespace, logits: Array, noise: Array) -> Array:
        return self.mode(xp, logits + noise)

    def mode(self, xp: Namespace, logits: Array) -> Array:
        return logits.argmax(axis=-1).astype(xp.int32)

    def log_prob(self, xp: Namespace, logits: Array, actions: Array) -> Array:
        is_chosen = actions[..., None] == xp.arange(logits.shape[-1], dtype=xp.int32)
        return xp.where(is_chosen, log_softmax(xp, logits), 0.0).sum(axis=(1, 2))

    def entropy(self, xp: Namespace, logits: Array) -> Array:
        log_probs = log_softmax(xp, logits)
        return -(xp.exp(log_probs) * log_probs).sum(axis=(1, 2))

    def kl_divergence(self, xp: Namespace, old: Array, new: Array) -> Array:
        log_probs = log_softmax(xp, old)
        return (xp.exp(log_probs) * (log_probs - log_softmax(xp, new))).sum(axis=(1, 2))

    def _group(self, xp: Namespace, flat: Array, filler: Any) -> Array:
        if self._is_ragged:
            return xp.where(self._exists, flat[:, self._places], filler)
        return flat.reshape(-1, *self._exists.shape)


class BoxActions:
    """One Box or more. A distribution is a Gaussian's mean and log std, each [batch, size]."""

    dtype = np.float32
    mask_size = 0

    def __init__(self, space: Space[Any]) -> None:
        self.space, boxes = space, _leaves(space)
        self.size = self.outputs = sum(math.prod(box.shape) for box in boxes)
        self.noise_shape = (self.size,)
        self._low = np.concatenate([box.low.ravel() for box in boxes])
        self._high = np.concatenate([box.high.ravel() for box in boxes])
        # Some environments write the largest float for infinity.
        low, high = np.clip([self._low.astype(float), self._high.astype(float)], -1e30, 1e30)
        bounded = (low > -1e30) & (high < 1e30)
        self.is_bounded = bool(bounded.all())
        self._centre = np.where(bounded, (low + high) / 2, np.clip(0, low + 1, high - 1))
        self._radius = np.where(bounded, (high - low) / 2, 1.0)

    @property
    def continuous_size(self) -> int:
        return self.size

    def to_space(self, xp: Namespace, actions: Array) -> Array:
        scaled = xp.minimum(
            xp.maximum(self._centre + self._radius * actions, self._low), self._high
        )
        return _cast(xp, scaled, self.space)

    def from_space(self, action: Any) -> Array:
        try:
            return self.from_batch(action, 1)
        except (TypeError, ValueError, LookupError) as error:
            raise BellmarkError(f"The action {action!r} is not in {self.space}.") from error

    def from_batch(self, batch: Any, count: int) -> Array:
        """Return the inverse of `to_space`."""
        offsets = _side_by_side(self.space, batch, count).reshape(count, self.size) - self._centre
        return (offsets / np.where(self._radius > 0, self._radius, 1)).astype(np.float32)

    def features(self, xp: Namespace, actions: Array) -> Array:
        return xp.minimum(xp.maximum(actions, -1), 1) if self.is_bounded else actions

    def check_mask(self, mask: Array) -> None:
        raise BellmarkError(f"An action mask is given, but {self.space} cannot be masked.")

    def distribution(self, xp: Namespace, outputs: Array, mask: Array, log_std: Array) -> Array:
        return outputs, log_std

    def noise(self, xp: Namespace, rng: Random, shape: tuple[int, ...]) -> Array:
        return rng.normal(size=shape + self.noise_shape).astype(xp.float32)

    def sample(self, xp: Namespace, gaussian: Array, noise: Array) -> Array:
        mean, log_std = gaussian
        return mean + xp.exp(log_std) * noise

    def mode(self, xp: Namespace, gaussian: Array) -> Array:
        return gaussian[0]

    def log_prob(self, xp: Namespace, gaussian: Array, actions: Array) -> Array:
        mean, log_std = gaussian
        return log_density((actions - mean) * xp.exp(-log_std), log_std).sum(axis=-1)

    def entropy(self, xp: Namespace, gaussian: Array) -> Array:
        return (gaussian[1] + _LOG_ROOT_TWO_PI + 0.5).sum(axis=-1)

    def kl_divergence(self, xp: Namespace, old: Array, new: Array) -> Array:
        spread = (xp.exp(2 * old[1]) + (old[0] - new[0]) ** 2) * xp.exp(-2 * new[1])
        return (new[1] - old[1] + 0.5 * (spread - 1)).sum(axis=-1)


class HybridActions:
    """Discrete and Box parts, which are independent given the observation.

    A distribution is the pair of theirs, and a mask covers the discrete parts.
    """

    dtype = np.float32

    def __init__(self, space: Space[Any]) -> None:
        self.space, leaves = space, _leaves(space)
        self._is_box = tuple(isinstance(leaf, spaces.Box) for leaf in leaves)
        self.box = BoxActions(spaces.Tuple(it for it in leaves if isinstance(it, spaces.Box)))
        self.discrete = DiscreteActions(
            spaces.Tuple(it for it in leaves if not isinstance(it, spaces.Box))
        )
        self.size = self.discrete.size + self.box.size
        self.mask_size, self.continuous_size = self.discrete.outputs, self.box.size
        self.outputs = self.mask_size + self.continuous_size
        self.noise_shape = (math.prod(self.discrete.noise_shape) + self.box.size,)

    def to_space(self, xp: Namespace, actions: Array) -> Array:
        indices, numbers = self._split(xp, actions)
        choices = iter(self.discrete.to_space(xp, indices))
        boxes = iter(self.box.to_space(xp, numbers))
        return spaces.nest(self.space, (next(boxes if it else choices) for it in self._is_box))

    def features(self, xp: Namespace, actions: Array) -> Array:
        indices, numbers = self._split(xp, actions)
        parts = self.discrete.features(xp, indices), self.box.features(xp, numbers)
        return xp.concatenate(parts, axis=1)

    def check_mask(self, mask: Array) -> None:
        self.discrete.check_mask(mask)

    def allows_nothing(self, xp: Namespace, mask: Array) -> Array:
        return self.discrete.allows_nothing(xp, mask)

    def distribution(self, xp: Namespace, outputs: Array, mask: Array, log_std: Array) -> Array:
        logits = self.discrete.distribution(xp, outputs[:, : self.mask_size], mask)
        return logits, (outputs[:, self.mask_size :], log_std)

    def noise(self, xp: Namespace, rng: Random, shape: tuple[int, ...]) -> Array:
        gumbel = self.discrete.noise(xp, rng, shape).reshape(*shape, -1)
        return xp.concatenate([gumbel, self.box.noise(xp, rng, shape)], axis=-1)

    def sample(self, xp: Namespace, pair: Array, noise: Array) -> Array:
        logits, gaussian = pair
        gumbel, normal = noise[:, : -self.box.size], noise[:, -self.box.size :]
        indices = self.discrete.sample(xp, logits, gumbel.reshape(logits.shape))
        return self._join(xp, indices, self.box.sample(xp, gaussian, normal))

    def mode(self, xp: Namespace, pair: Array) -> Array:
        return self._join(xp, self.discrete.mode(xp, pair[0]), self.box.mode(xp, pair[1]))

    def log_prob(self, xp: Namespace, pair: Array, actions: Array) -> Array:
        indices, numbers = self._split(xp, actions)
        discrete = self.discrete.log_prob(xp, pair[0], indices)
        return discrete + self.box.log_prob(xp, pair[1], numbers)

    def entropy(self, xp: Namespace, pair: Array) -> Array:
        return self.discrete.entropy(xp, pair[0]) + self.box.entropy(xp, pair[1])

    def kl_divergence(self, xp: Namespace, old: Array, new: Array) -> Array:
        discrete = self.discrete.kl_divergence(xp, old[0], new[0])
        return discrete + self.box.kl_divergence(xp, old[1], new[1])

    def _join(self, xp: Namespace, indices: Array, numbers: Array) -> Array:
        return xp.concatenate([indices.astype(xp.float32), numbers], axis=1)

    def _split(self, xp: Namespace, actions: Array) -> tuple[Array, Array]:
        return actions[:, : self.discrete.size].astype(xp.int32), actions[:, self.discrete.size :]


Actions = DiscreteActions | BoxActions | HybridActions


def make_actions(space: Space[Any]) -> Actions:
    leaves = _leaves(space)
    if not (leaves and all(isinstance(leaf, (spaces.Box, *_DISCRETE_SPACES)) for leaf in leaves)):
        raise BellmarkError(
            f"The actions are {space}, and no algorithm takes those. Make them Discrete, "
            "MultiDiscrete or a Box, alone or in a Dict or Tuple, for instance with "
            "gymnasium.wrappers.TransformAction."
        )
    boxes = sum(isinstance(leaf, spaces.Box) for leaf in leaves)
    if 0 < boxes < len(leaves):
        return HybridActions(space)
    return BoxActions(space) if boxes else DiscreteActions(space)


def log_softmax(xp: Namespace, logits: Array) -> Array:
    if xp is np:
        shifted = logits - logits.max(axis=-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return jax.nn.log_softmax(logits)


def saturation(outputs: Array) -> Array:
    """Return the squared distance by which each input of a tanh is in its flat part, in JAX."""
    return jnp.where(jnp.abs(outputs) > _SATURATED, jnp.abs(outputs) - _SATURATED, 0) ** 2


def log_density(noise: Array, log_std: Array) -> Array:
    """Return a Gaussian's log density at `noise` standard deviations from its mean."""
    return -0.5 * noise**2 - log_std - _LOG_ROOT_TWO_PI


def _leaves(space: Space[Any]) -> list[Any]:
    return [leaf for _, leaf in leaf_spaces(space)]


def _side_by_side(space: Space[Any], batch: Any, count: int) -> Array:
    parts = (np.asarray(part_at(batch, path), float) for path, _ in leaf_spaces(space))
    return np.concatenate([part.reshape(count, -1) for part in parts], axis=1)


def _cast(xp: Namespace, actions: Array, space: Any) -> Array:
    """Return [batch, size] as a vector environment takes it: a Dict is a dict of batches."""
    if space.shape is None:
        leaves = _leaves(space)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
        parts = zip(xp.split(actions, ends[:-1], axis=1), leaves, strict=True)
        return spaces.nest(space, (_cast(xp, *part) for part in parts))
    shaped = actions.reshape(len(actions), *space.shape)
    if shaped.dtype.kind == "f" and space.dtype.kind != "f":
        shaped = xp.round(shaped)
    return shaped.astype(space.dtype if xp is np else jax.dtypes.canonicalize_dtype(space.dtype))
