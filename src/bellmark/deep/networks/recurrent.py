"""A recurrent network: an encoder, a gated linear recurrence, and heads on the outputs of both.

Pairs of units rotate, as in the LRU (Orvieto et al., 2023), and so can tell when something was
seen. A gate chooses how much each unit keeps, as in the RG-LRU (De et al., 2024). The gate sees
only the current input, so every matrix product covers whole sequences, outside the loop over time.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.simulator import Namespace
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.architectures import Layers, orthogonal
from bellmark.deep.networks.model import BoundModule, FlatModule
from bellmark.deep.networks.observations import Encoder, Observation
from bellmark.envs.spaces import Box

_TIME_SCALES = 1.2, 32.0  # the steps for which the fastest and slowest units at first remember
_MAX_DECAY = 0.9999  # Below 1, so that the hidden state is bounded however long an episode is.


class _Cell(NamedTuple):
    previous: Array  # [inputs from the previous step, size]
    inputs: Array  # [size, 2 * size]: to the gates, and then to the values that are written
    bias: Array
    angles: Array  # [size / 2]: of each pair's rotation in one step


class RecurrentModule(FlatModule):
    """Its `apply` runs the heads, on the observations that its `recall` returns.

    A carry is [batch, size + previous]: the hidden state, and then what the previous step adds to
    the input. Its last column is 1, except that the whole row is 0 at the start of an episode.
    """

    runs_in_numpy = True

    def __init__(
        self, encoder: FlatModule, previous: int, heads: Layers, outputs: list[int], **others: Any
    ) -> None:
        self._encoder, self._previous, (self._size,) = encoder, previous, encoder.outputs
        features = Encoder(Box(-np.inf, np.inf, (2 * self._size,)))
        super().__init__(heads, features, outputs, **others)

    def init(self, rng: np.random.Generator) -> Array:
        size, scales = self._size, np.geomspace(*_TIME_SCALES, self._size // 2)
        cell = _Cell(
            orthogonal(rng, self._previous, size),
            np.hstack([orthogonal(rng, size, size) for _ in range(2)]),
            np.append(np.tile(np.log(scales - 1), 2), np.zeros(size)),
            np.pi * rng.uniform(size=size // 2) ** 2 * np.minimum(4 / scales, 1),
        )
        parts = self._encoder.init(rng), *cell, super().init(rng)
        self._shapes = [part.shape for part in parts]
        self._ends = np.cumsum([part.size for part in parts[:-1]]).tolist()
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)

    def places(self, outputs: int) -> Array:
        first_head = self._ends[-1]
        return np.append(np.arange(first_head), first_head + super().places(outputs))

    def belongs_to(self, index: int) -> Array:
        """The encoder and the recurrence are part of every network."""
        return jnp.concatenate([np.ones(self._ends[-1], bool), super().belongs_to(index)])

    def bind(self, xp: Namespace, weights: Array) -> BoundModule:
        parts = zip(xp.split(xp.asarray(weights), self._ends), self._shapes, strict=True)
        encoder, *cell, heads = (part.reshape(shape) for part, shape in parts)
        recall = partial(self._recall, xp, self._encoder.bind(xp, encoder), _Cell(*cell))
        return super().bind(xp, heads)._replace(recall=recall)

    def _recall(
        self,
        xp: Namespace,
        encoder: BoundModule,
        cell: _Cell,
        observation: Observation,
        carry: Array,
        steps: int = 1,
    ) -> tuple[Observation, Array]:
        """Return the heads' input and the new hidden state.

        In JAX the rows may be [steps, sequences], flattened. Only a sequence's first hidden state
        is then read from the carry, and the others are recomputed with these weights.
        """
        size = self._size
        hidden, previous = carry[:, :size], carry[:, size:]
        encoded = xp.tanh(encoder.apply(observation) + xp.dot(previous, cell.previous))
        projected = xp.dot(encoded, cell.inputs) + cell.bias
        decay = _MAX_DECAY / 2 * (1 + xp.tanh(projected[:, :size] / 2))  # a scaled sigmoid
        written = xp.sqrt(1 - decay * decay) * projected[:, size:]
        advance = partial(_advance, xp, xp.cos(cell.angles), xp.sin(cell.angles))
        if steps == 1:
            hidden = advance(hidden, decay, written)
        else:
            rows = [it.reshape(steps, -1, size) for it in (decay * previous[:, -1:], written)]
            first = hidden[: len(hidden) // steps]
            _, hidden = jax.lax.scan(lambda last, row: (advance(last, *row),) * 2, first, rows)
            hidden = hidden.reshape(-1, size)
        features = xp.concatenate([hidden, encoded], axis=1)
        return Observation(features, None, (), observation.mask), hidden


def _advance(
    xp: Namespace, cos: Array, sin: Array, hidden: Array, decay: Array, written: Array
) -> Array:
    real, imaginary = hidden[:, : len(cos)], hidden[:, len(cos) :]
    rotated = xp.concatenate([cos * real - sin * imaginary, sin * real + cos * imaginary], axis=1)
    return decay * rotated + written
