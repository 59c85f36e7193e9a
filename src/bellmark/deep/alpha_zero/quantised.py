"""The network with 8-bit convolutions, which makes self-play on a CPU three or four times as fast.

Each kernel has a scale for each output channel, and each position's features have their own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Integers, Singles
from bellmark.core.game.rules import BatchEvaluator, Planes
from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
from bellmark.deep.alpha_zero.network import Layers, layers_of
from bellmark.deep.backend.programs import device
from bellmark.jit.decorators import compiled, vectorised
from bellmark.jit.integer_products import GROUP, LARGEST, WIDEST_TILE, rectified_tile, tile

_ACTIVATIONS_AT_ONCE = 170_000  # More would fall out of the processor's cache.
_TRIAL_POSITIONS = 32
# The mean errors that self-play tolerates, in a logit and in a value before its transformation.
_MAX_LOGIT_ERROR, _MAX_VALUE_ERROR = 0.2, 0.1
_TINY = 1e-12


def for_self_play(exact: ResNetEvaluator, planes: NDArray[Any]) -> BatchEvaluator:
    """Return the quantised network if it can run here, and agrees on a sample of these planes."""
    resnet, quantised = exact.resnet, _where_possible(exact)
    if quantised is exact or not len(planes):
        return exact
    sample = planes[np.linspace(0, len(planes) - 1, _TRIAL_POSITIONS, dtype=int)].astype(np.float32)
    (logits, values), (true_logits, true_values) = quantised(sample), exact(sample)
    spread = np.hypot(resnet.value_scale, true_values - resnet.value_centre)
    value_errors = np.abs(values - true_values) / (spread if resnet.value_scale else 1)
    is_close = np.abs(logits - true_logits).mean() <= _MAX_LOGIT_ERROR
    return quantised if is_close and value_errors.mean() <= _MAX_VALUE_ERROR else exact


class _Convolution(NamedTuple):
    """A 3 × 3 convolution. It reads an image with a border, whose channels fill whole groups."""

    columns: int
    depth: int  # the image's channels
    starts: Integers  # [cells]: where each cell's window starts in the image
    offsets: Integers  # [groups]: of each group of channels in a window
    weights: NDArray[np.int8]  # [groups, outputs, GROUP]
    constants: Singles  # [3, outputs]: the weights' scale, the bias, and the weights' sum
    tile_rows: int
    tile_columns: int

    @classmethod
    def of(cls, kernel: Singles, bias: Singles, rows: int, columns: int) -> "_Convolution":
        kernel = np.pad(kernel, ((0, 0), (0, 0), (0, -kernel.shape[2] % GROUP), (0, 0)))
        depth, outputs = kernel.shape[2:]
        scale = np.abs(kernel).max(axis=(0, 1, 2)) / LARGEST + _TINY
        weights = np.rint(kernel / scale).astype(np.int8).reshape(-1, GROUP, outputs)
        places = np.arange((rows + 2) * (columns + 2) * depth).reshape(rows + 2, columns + 2, depth)
        tile_size = tile()
        assert tile_size is not None
        return cls(
            columns,
            depth,
            places[:rows, :columns, 0].flatten(),
            places[:3, :3, ::GROUP].flatten(),
            np.ascontiguousarray(weights.swapaxes(1, 2)),
            np.array([scale, bias, weights.sum(axis=(0, 1))], np.float32),
            *tile_size[:2],
        )


@dataclass(frozen=True, eq=False)
class QuantisedEvaluator:
    """A `BatchEvaluator` that runs in NumPy and Numba, on the caller's thread."""

    exact: ResNetEvaluator

    def __call__(self, planes: Planes) -> tuple[NDArray[np.float32], Floats]:
        resnet = self.exact.resnet
        logits = np.empty((len(planes), resnet.policy_size), np.float32)
        values = np.empty(len(planes))
        size = max(_ACTIVATIONS_AT_ONCE // (resnet.rows * resnet.columns * resnet.channels), 1)
        for first in range(0, len(planes), size):
            part = slice(first, first + size)
            logits[part], values[part], *_ = resnet.forward(
                np, self._layers, planes[part], self._convolve
            )
        return logits, resnet.to_value(np, values)

    def _convolve(self, name: str, features: Singles, added: Singles) -> Singles:
        return _convolve(self._convolutions[name], features, added)

    @cached_property
    def _layers(self) -> Layers:
        return layers_of(np, self.exact.resnet.shapes(), self.exact.weights)

    @cached_property
    def _convolutions(self) -> dict[str, _Convolution]:
        return {
            name: _Convolution.of(kernel, bias, *self.exact.resnet[:2])
            for name, (kernel, bias) in self._layers.items()
            if kernel.ndim == 4
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine may have another processor."""
        return _where_possible, (self.exact,)


def _where_possible(exact: ResNetEvaluator) -> BatchEvaluator:
    resnet = exact.resnet
    fits = min(resnet.rows, resnet.columns) > 1 and not resnet.channels % WIDEST_TILE
    return QuantisedEvaluator(exact) if fits and tile() and device().platform == "cpu" else exact


@compiled
def _convolve(layer: _Convolution, features: Singles, added: Singles) -> Singles:
    """Return the ReLU of a convolution plus `added`, which is [n or 1, cells or 1, outputs]."""
    count, cells, channels = features.shape
    width = layer.weights.shape[1]
    outputs, affine = np.empty((count, cells, width), np.float32), np.empty((2, width), np.float32)
    image = np.empty(layer.starts[-1] + layer.offsets[-1] + GROUP, np.uint8)
    # Cells that have no padding between them are converted in one run.
    run = layer.columns if channels == layer.depth else 1
    for position in range(count):
        numbers = features[position].reshape(cells * channels)
        step, zero = _step_and_zero(numbers)
        image[:] = zero
        for cell in range(0, cells, run):
            start = layer.starts[cell] + (layer.columns + 3) * layer.depth
            _quantise(numbers, cell * channels, image, start, run * channels, step, zero)
        for column in range(width):
            affine[0, column] = scale = step * layer.constants[0, column]
            affine[1, column] = (
                layer.constants[1, column] - zero * scale * layer.constants[2, column]
            )
        extra, result = added[min(position, len(added) - 1)], outputs[position]
        for column in range(0, width, layer.tile_columns):
            for cell in range(0, cells, layer.tile_rows):
                rectified_tile(
                    image,
                    layer.starts,
                    layer.offsets,
                    layer.weights,
                    affine,
                    extra,
                    result,
                    cell,
                    column,
                )
    return outputs


@vectorised
def _step_and_zero(numbers: Singles) -> tuple[np.float32, int]:
    """Return the size of one integer step, and the integer that stands for 0."""
    # The bits of a float's size order as it does, and a maximum of integers is vectorised.
    bits, largest, signs = numbers.view(np.int32), np.int32(0), np.int32(0)
    for index in range(len(bits)):
        largest = max(largest, np.int32(bits[index] & 0x7FFFFFFF))
        signs = min(signs, bits[index])
    zero = LARGEST // 2 if signs < 0 else 0
    size = np.int32(largest).view(np.float32)
    return np.float32(size / (zero or LARGEST) + _TINY), zero


@vectorised
def _quantise(
    numbers: Singles,
    first: int,
    image: NDArray[np.uint8],
    start: int,
    count: int,
    step: np.float32,
    zero: int,
) -> None:
    source, target = numbers[first : first + count], image[start : start + count]
    inverse, offset = np.float32(1) / step, np.float32(zero + 0.5)
    for index in range(count):
        target[index] = np.int32(source[index] * inverse + offset)
