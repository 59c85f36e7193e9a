"""Teaching the network the search's moves and values."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.examples import NO_SLOT, Examples
from bellmark.core.game_rules import Encoding
from bellmark.deep.alpha_zero.config import AlphaZero
from bellmark.deep.alpha_zero.network import Tower, Weights
from bellmark.deep.libraries import jax, jnp, optax
from bellmark.deep.portable import Array, scheduled
from bellmark.deep.programs import Program

_AVERAGED_UPDATES = 100


class Pupil(NamedTuple):
    weights: Weights
    average: Weights  # of recent weights. It plays, being free of the last few batches' noise.
    updates: Array  # Adam's count and moments
    first_moment: Weights
    second_moment: Weights

    @classmethod
    def new(cls, tower: Tower, random: np.random.Generator) -> "Pupil":
        weights = tower.first_weights(random)
        return cls(weights, weights.copy(), np.zeros((), np.int32), weights * 0, weights * 0)


def taught(
    pupil: Pupil,
    tower: Tower,
    encoding: Encoding,
    config: AlphaZero,
    examples: Examples,
    updates: int,
    step: int,
    random: np.random.Generator,
) -> tuple[Pupil, Floats]:
    """Return the pupil after so many updates, and its mean policy and value losses in them."""
    update = _program(tower, config.batch_size, examples.slots.shape[1])
    rates = scheduled(np, config.step_size, step), np.float32(config.weight_decay)
    slot_images = None if encoding.slot_orders is None else np.argsort(encoding.slot_orders)
    losses = np.zeros(2)
    for _ in range(updates):
        rows = random.integers(len(examples.values), size=config.batch_size)
        planes, slots, shares, values = examples.rows(rows)
        if encoding.cell_orders is not None and slot_images is not None:
            turns = random.integers(len(slot_images), size=config.batch_size)
            planes = planes[np.arange(len(rows))[:, None], encoding.cell_orders[turns]]
            slots = np.where(slots == NO_SLOT, slots, slot_images[turns[:, None], slots])
        batch = Examples(planes, slots.astype(np.int32), shares, values)
        pupil, latest = update(np, pupil, batch, *rates)
        losses += np.asarray(latest)
    if not np.isfinite(losses).all():
        raise BellmarkError("The network's losses are no longer finite. Lower the step_size.")
    return Pupil(*map(np.array, pupil)), losses / updates


def losses_of(tower: Tower, weights: Array, batch: Examples) -> Array:
    """Return the cross-entropy over the legal moves, and the squared error of the known values."""
    logits, values = tower.apply(weights, batch.planes.astype(jnp.float32))
    legal = jnp.take_along_axis(logits, jnp.maximum(batch.slots, 0), axis=1)
    log_chances = jax.nn.log_softmax(jnp.where(batch.slots == NO_SLOT, -1e9, legal))
    errors = (values - jnp.nan_to_num(batch.values)) * jnp.isfinite(batch.values)
    return jnp.stack([-(batch.shares * log_chances).sum(1).mean(), (errors**2).mean()])


@cache
def _program(tower: Tower, *batch_shape: int) -> Program:
    def update(
        pupil: Pupil, batch: Examples, step_size: Array, decay: Array
    ) -> tuple[Pupil, Array]:
        def total(weights: Array) -> tuple[Array, Array]:
            losses = losses_of(tower, weights, batch)
            return losses.sum(), losses

        gradient, losses = jax.grad(total, has_aux=True)(pupil.weights)
        adam = optax.scale_by_adam(b2=0.99)
        direction, moments = adam.update(gradient, optax.ScaleByAdamState(*pupil[2:]))
        weights = pupil.weights - step_size * (direction + decay * pupil.weights)
        share = jnp.maximum(10 / (9 + moments.count), 1 / _AVERAGED_UPDATES)
        return Pupil(weights, pupil.average + share * (weights - pupil.average), *moments), losses

    return Program(update)
