"""The network with its weights, as the searches call it."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats
from bellmark.core.game.rules import Planes
from bellmark.deep.alpha_zero.network import ResNet, Weights
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.backend.programs import Program, device

_SMALLEST_BATCH, _LARGEST_BATCH = 8, 512
_CACHED_ACTIVATIONS = 150_000  # On a CPU, a batch with larger layers falls out of the cache.


@dataclass(frozen=True, eq=False)
class ResNetEvaluator:
    """A `BatchEvaluator`, callable on NumPy arrays."""

    resnet: ResNet
    weights: Weights

    def __call__(self, planes: Planes) -> tuple[NDArray[np.float32], Floats]:
        count, outputs = len(planes), [np.empty((0, 1 + self.resnet.policy_size), np.float32)]
        while len(planes):
            size = self._batch_size(len(planes))
            part, planes = planes[:size], planes[size:]
            if len(part) < size:
                padding = np.zeros((size - len(part), *part.shape[1:]), np.float32)
                part = np.concatenate([part, padding])
            outputs.append(_program(self.resnet, size)(np, self._on_device, part))
        both = np.concatenate([np.asarray(output) for output in outputs])[:count]
        return np.ascontiguousarray(both[:, 1:]), both[:, 0].astype(float)

    def _batch_size(self, count: int) -> int:
        """Return a power of two, since each size is compiled. Little of it is padding on a CPU."""
        resnet, largest = self.resnet, _LARGEST_BATCH
        if device().platform == "cpu":
            largest = _CACHED_ACTIVATIONS // (resnet.rows * resnet.columns * resnet.channels)
            largest = min(largest, _LARGEST_BATCH, count + count // 4 + 4)
        return max(1 << min(largest, 2 * count - 1).bit_length() >> 1, _SMALLEST_BATCH)

    @cached_property
    def _on_device(self) -> Array:
        return jax.device_put(self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return ResNetEvaluator, (self.resnet, self.weights)


@cache
def _program(resnet: ResNet, size: int) -> Program:
    def network(weights: Array, planes: Array) -> Array:
        logits, values = resnet.apply(weights, planes)
        return jnp.concatenate([values[:, None], logits], 1)

    return Program(network)
