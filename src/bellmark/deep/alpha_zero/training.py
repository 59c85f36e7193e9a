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
from bellmark.deep.alpha_zero.network import (
    Layers,
    ResNet,
    Weights,
    flattened,
    layers_of,
    weight_count,
)
from bellmark.deep.backend.libraries import jax, jnp, optax
from bellmark.deep.backend.portable import Array, schedule_value
from bellmark.deep.backend.programs import Program

_AVERAGED_UPDATES = 100  # at first. Later the average covers a share of all updates.
_AVERAGED_SHARE = 0.02
_CELL_WEIGHT, _GLOBAL_WEIGHT = 3.0, 1.0  # of the extra targets' squared errors
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Jordan et al. (2024)
_ORTHOGONAL_STEP = 0.4  # The root mean square of Muon's direction, a little above Adam's.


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
    weights = weight_count(resnet.shapes())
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
    state = NetworkState(*map(np.array, state))
    if not (np.isfinite(losses).all() and np.isfinite(state.weights).all()):
        raise BellmarkError("The network's losses are no longer finite. Lower the step_size.")
    return state, losses / max(updates, 1)


def augment(examples: Examples, encoding: Encoding, rng: np.random.Generator) -> Examples:
    """Apply a random symmetry of the game to each example."""
    if encoding.cell_orders is None or encoding.policy_orders is None:
        return examples
    count, policy_indices = len(examples.values), examples.policy_indices
    chosen = rng.integers(len(encoding.cell_orders), size=count)
    cells = encoding.cell_orders[chosen] + encoding.cell_orders.shape[1] * np.arange(count)[:, None]
    images = np.argsort(encoding.policy_orders).astype(np.int32)[chosen[:, None], policy_indices]

    def transformed(boards: Array) -> Array:
        return boards.reshape(cells.size, boards.shape[2]).take(cells, axis=0)

    return examples._replace(
        planes=transformed(examples.planes),
        policy_indices=np.where(policy_indices == NO_INDEX, policy_indices, images),
        cell_targets=transformed(examples.cell_targets),
    )


def loss(resnet: ResNet, weights: Array, batch: Examples) -> tuple[Array, Array]:
    """Return the loss and, for the curve, the policy cross-entropy and the squared value error."""
    outputs = resnet.outputs(weights, batch.planes.astype(jnp.float32))
    legal = jnp.take_along_axis(outputs.logits, jnp.maximum(batch.policy_indices, 0), axis=1)
    log_probabilities = jax.nn.log_softmax(jnp.where(batch.policy_indices == NO_INDEX, -1e9, legal))
    policy_loss = -(batch.policy_targets * log_probabilities).sum(1).mean()
    errors = _errors(jax.lax.stop_gradient(resnet.to_value(jnp, outputs.value)), batch.values)
    if resnet.value_scale:
        errors /= resnet.value_scale * jnp.cosh(jax.lax.stop_gradient(outputs.value))
    # The error is the gradient itself. Under tanh that is the gradient of a cross-entropy, which
    # does not vanish where the value saturates.
    value_loss = 2 * (errors * outputs.value).mean()
    by_cell = (_errors(outputs.cell_targets, batch.cell_targets) ** 2).sum(-1).mean()
    overall = (_errors(outputs.global_targets, batch.global_targets) ** 2).sum(-1).mean()
    total = policy_loss + value_loss + _CELL_WEIGHT * by_cell + _GLOBAL_WEIGHT * overall
    return total, jnp.stack([policy_loss, (errors**2).mean()])


def _errors(predictions: Array, targets: Array) -> Array:
    return jnp.where(jnp.isnan(targets), 0, predictions - jnp.nan_to_num(targets))


def _orthogonalised(kernels: Array) -> Array:
    """Set the singular values of [layers, inputs, outputs] matrices to about 1, and rescale."""
    kernels /= jnp.linalg.norm(kernels, axis=(1, 2), keepdims=True) + 1e-12
    for _ in range(5):
        gram = kernels.mT @ kernels
        first, third, fifth = _NEWTON_SCHULZ
        kernels = first * kernels + kernels @ (third * gram + fifth * gram @ gram)
    return _ORTHOGONAL_STEP * math.sqrt(kernels.shape[1]) * kernels


def _with_muon(direction: Layers, momentum: Layers) -> Layers:
    """Replace Adam's direction with Muon's, in the residual blocks."""
    names = [name for name in direction if name.startswith(("inner", "outer"))]
    if not names:
        return direction
    kernels = jnp.stack([momentum[name][0] for name in names])
    steps = _orthogonalised(kernels.reshape(len(names), -1, kernels.shape[-1]))
    return direction | {
        name: (it, direction[name][1]) for name, it in zip(names, steps, strict=True)
    }


@cache
def _program(resnet: ResNet, *batch_shape: int) -> Program:
    def update(
        state: NetworkState, batch: Examples, step_size: Array, decay: Array
    ) -> tuple[NetworkState, Array]:
        gradient, losses = jax.grad(partial(loss, resnet), has_aux=True)(state.weights, batch)
        adam = optax.scale_by_adam(b2=0.99)
        direction, moments = adam.update(gradient, optax.ScaleByAdamState(*state[2:]))
        each = (layers_of(jnp, resnet.shapes(), it) for it in (direction, moments.mu))
        direction = flattened(jnp, _with_muon(*each))
        weights = state.weights - step_size * (direction + decay * state.weights)
        span = jnp.maximum(_AVERAGED_UPDATES, _AVERAGED_SHARE * moments.count)
        rate = jnp.maximum(10 / (9 + moments.count), 1 / span)
        average = state.average + rate * (weights - state.average)
        return NetworkState(weights, average, *moments), losses

    return Program(update)
