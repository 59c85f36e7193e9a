"""Training the network on policy and value targets."""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.game.rules import Encoding
from bellmark.core.game.training_examples import NO_INDEX, Examples
from bellmark.deep.alpha_zero.config import AlphaZero
from bellmark.deep.alpha_zero.network import ResNet, Weights
from bellmark.deep.backend.libraries import jax, jnp, optax
from bellmark.deep.backend.portable import Array, schedule_value
from bellmark.deep.backend.programs import Program

_AVERAGED_UPDATES = 100


class NetworkState(NamedTuple):
    weights: Weights
    average: Weights  # An exponential moving average of the weights, used for play.
    updates: Array  # Adam's count and moments
    first_moment: Weights
    second_moment: Weights

    @classmethod
    def new(cls, resnet: ResNet, rng: np.random.Generator) -> "NetworkState":
        weights = resnet.initial_weights(rng)
        return cls(weights, weights.copy(), np.zeros((), np.int32), weights * 0, weights * 0)


def training_bytes(resnet: ResNet, batch_size: int) -> int:
    """Estimate an update's peak memory: two network states, a gradient and the activations."""
    weights = sum(math.prod(shape) for shape in resnet.layers().values())
    activations = (
        resnet.rows * resnet.columns * resnet.channels * (2 * resnet.blocks + 1)
        + resnet.policy_size
    )
    return 4 * (9 * weights + 2 * batch_size * activations)


def train_network(
    state: NetworkState,
    resnet: ResNet,
    encoding: Encoding,
    config: AlphaZero,
    examples: Examples,
    updates: int,
    step: int,
    rng: np.random.Generator,
) -> tuple[NetworkState, Floats]:
    """Return the state after `updates` gradient steps, and the mean policy and value losses."""
    update = _program(resnet, config.batch_size, examples.policy_indices.shape[1])
    rates = schedule_value(np, config.step_size, step), np.float32(config.weight_decay)
    each = []  # They are read at the end, so that a batch is prepared during the previous update.
    for _ in range(updates):
        batch = examples.take(rng.integers(len(examples.values), size=config.batch_size))
        state, latest = update(np, state, augment(batch, encoding, rng), *rates)
        each.append(latest)
    losses = np.array(jax.device_get(each), float).reshape(-1, 2).sum(axis=0)
    if not np.isfinite(losses).all():
        raise BellmarkError("The network's losses are no longer finite. Lower the step_size.")
    return NetworkState(*map(np.array, state)), losses / updates


def augment(examples: Examples, encoding: Encoding, rng: np.random.Generator) -> Examples:
    """Apply a random symmetry of the game to each example."""
    if encoding.cell_orders is None or encoding.policy_orders is None:
        return examples
    planes, policy_indices, policy_targets, values = examples
    chosen = rng.integers(len(encoding.cell_orders), size=len(values))
    planes = planes[np.arange(len(values))[:, None], encoding.cell_orders[chosen]]
    images = np.argsort(encoding.policy_orders).astype(np.int32)[chosen[:, None], policy_indices]
    return Examples(
        planes, np.where(policy_indices == NO_INDEX, policy_indices, images), policy_targets, values
    )


def loss(resnet: ResNet, weights: Array, batch: Examples) -> tuple[Array, Array]:
    """Return the loss and, for the curve, the policy cross-entropy and the squared value error."""
    logits, value_logits = resnet.forward(weights, batch.planes.astype(jnp.float32))
    legal = jnp.take_along_axis(logits, jnp.maximum(batch.policy_indices, 0), axis=1)
    log_probabilities = jax.nn.log_softmax(jnp.where(batch.policy_indices == NO_INDEX, -1e9, legal))
    policy_loss = -(batch.policy_targets * log_probabilities).sum(1).mean()
    targets, is_known = jnp.nan_to_num(batch.values), jnp.isfinite(batch.values)
    # Cross-entropy again, since the gradient of a squared error vanishes where tanh saturates.
    value_loss = optax.sigmoid_binary_cross_entropy(2 * value_logits, (1 + targets) / 2) * is_known
    errors = (jnp.tanh(value_logits) - targets) * is_known
    return policy_loss + 2 * value_loss.mean(), jnp.stack([policy_loss, (errors**2).mean()])


@cache
def _program(resnet: ResNet, *batch_shape: int) -> Program:
    def update(
        state: NetworkState, batch: Examples, step_size: Array, decay: Array
    ) -> tuple[NetworkState, Array]:
        gradient, losses = jax.grad(partial(loss, resnet), has_aux=True)(state.weights, batch)
        adam = optax.scale_by_adam(b2=0.99)
        direction, moments = adam.update(gradient, optax.ScaleByAdamState(*state[2:]))
        weights = state.weights - step_size * (direction + decay * state.weights)
        rate = jnp.maximum(10 / (9 + moments.count), 1 / _AVERAGED_UPDATES)
        return NetworkState(
            weights, state.average + rate * (weights - state.average), *moments
        ), losses

    return Program(update)
