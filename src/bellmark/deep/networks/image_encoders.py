"""The built-in networks that turn an image into a vector of features."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bellmark.core.simulator import Namespace
from bellmark.deep.backend.portable import Array, Tree, relu, stop_gradient
from bellmark.deep.networks.convolution import convolve
from bellmark.deep.networks.observations import Image

NewLayer = Callable[[int, int], tuple[Array, Array]]  # (inputs, outputs) -> (weights, bias)

_HE_GAIN = math.sqrt(6)  # From a uniform layer's scale to He's, so small objects' signals survive.
# Each layer's channels, kernel size and stride.
_NATURE_CNN = (32, 8, 4), (64, 4, 2), (64, 3, 1)  # Mnih et al. (2015)
_MINATAR_CNN = ((16, 3, 1),)  # Young and Tian (2019), for images too small for that


class ImageEncoder(ABC):
    def read(self, image: Image, xp: Namespace, stored: Array) -> Array:
        """Return a batch of stored images as floats, in the layout that `apply` takes."""
        return image.pixels(xp, stored)

    @abstractmethod
    def init(self, layer: NewLayer, example: Array) -> tuple[Tree, int]:
        """Return the parameters and the number of features, given one image from `read`."""

    @abstractmethod
    def apply(self, xp: Namespace, parameters: Tree, images: Array) -> Array:
        """Return [batch, features]."""


@dataclass(frozen=True)
class Convolutions(ImageEncoder):
    layers: tuple[tuple[int, int, int], ...]
    he_init: bool = False

    def init(self, layer: NewLayer, example: Array) -> tuple[Tree, int]:
        _, height, width, channels = self._pad(np, example).shape
        parameters = []
        for outputs, kernel_size, stride in self.layers:
            weights, bias = layer(kernel_size * kernel_size * channels, outputs)
            parameters.append((weights * _HE_GAIN, bias * 0) if self.he_init else (weights, bias))
            height, width = ((side - kernel_size) // stride + 1 for side in (height, width))
            channels = outputs
        return parameters, height * width * channels

    def apply(self, xp: Namespace, parameters: Tree, images: Array) -> Array:
        hidden = self._pad(xp, images)
        for (weights, bias), (_, kernel_size, stride) in zip(parameters, self.layers, strict=True):
            kernel = weights.reshape(kernel_size, kernel_size, hidden.shape[-1], -1)
            hidden = relu(xp, convolve(xp, hidden, kernel, stride) + bias)
        return hidden.reshape(len(hidden), -1)

    def _pad(self, xp: Namespace, images: Array) -> Array:
        """Pad with zeros until the strides fit exactly, so that every pixel is covered."""
        field = step = 1  # the pixels that one output sees, and those between two outputs
        for _, kernel_size, stride in self.layers:
            field, step = field + (kernel_size - 1) * step, step * stride
        for axis in 1, 2:
            images = _pad_axis(xp, images, axis, (field - images.shape[axis]) % step)
        return images


@dataclass(frozen=True)
class Patches(ImageEncoder):
    """Two layers over patches that do not overlap, so that each is one matrix product.

    The first takes 4 × 4 pixels, and the second a cell of 3 × 3 of those patches. On Atari that is
    a ninth of the Nature CNN's arithmetic. The example image is kept as a background and
    subtracted, because a few moving pixels are learnt far sooner where all the others are zero.
    """

    he_init: bool = False

    _PATCH, _CELL = 4, 3
    _CHANNELS = 16, 32
    _CONTRAST = 4.0  # Differences from the background are a small part of the range.

    def read(self, image: Image, xp: Namespace, stored: Array) -> Array:
        """Return [batch, cells, patches in a cell, values in a patch]."""
        frames, _, _, channels = image.layout
        side, pixels = self._PATCH * self._CELL, stored.reshape(-1, *image.layout)
        for axis in 2, 3:
            pixels = _pad_axis(xp, pixels, axis, -pixels.shape[axis] % side)
        rows, columns = pixels.shape[2] // side, pixels.shape[3] // side
        # A patch's row is moved as one word of four bytes, which is three times as fast.
        words = pixels.ravel().reshape(*pixels.shape[:3], -1)  # `view` needs contiguous bytes.
        words = words.view(xp.uint32) if stored.dtype == np.uint8 else words
        grid = words.reshape(
            len(words), frames, rows, self._CELL, self._PATCH, columns, self._CELL, -1
        )
        patches = grid.transpose(0, 2, 5, 3, 6, 1, 4, 7).flatten().view(stored.dtype)
        shape = -1, rows * columns, self._CELL**2, frames * self._PATCH**2 * channels
        return patches.reshape(shape).astype(xp.float32) * (image.scale * self._CONTRAST)

    def init(self, layer: NewLayer, example: Array) -> tuple[Tree, int]:
        _, cells, patches, values = example.shape
        narrow, wide = self._CHANNELS
        layers = [layer(values, narrow), layer(patches * narrow, wide)]
        if self.he_init:
            layers = [(weights * _HE_GAIN, bias * 0) for weights, bias in layers]
        # XLA finds a tall product's gradient three times as fast for [outputs, inputs] weights.
        return (example[0], [(weights.T, bias) for weights, bias in layers]), cells * wide

    def apply(self, xp: Namespace, parameters: Tree, images: Array) -> Array:
        background, ((weights, bias), (cell_weights, cell_bias)) = parameters
        patches = (images - stop_gradient(xp, background)).reshape(-1, weights.shape[1])
        hidden = relu(xp, xp.dot(patches, weights.T) + bias)
        cells = hidden.reshape(-1, cell_weights.shape[1])
        return relu(xp, xp.dot(cells, cell_weights.T) + cell_bias).reshape(len(images), -1)


def image_encoder(image: Image, kind: str | None, activation: str) -> ImageEncoder:
    """Older folders have no `kind`, and were trained with the Nature CNN."""
    if not image.is_screen:
        return Convolutions(_MINATAR_CNN)
    he_init = activation != "tanh"
    return Patches(he_init) if kind == "patches" else Convolutions(_NATURE_CNN, he_init)


def _pad_axis(xp: Namespace, array: Array, axis: int, extra: int) -> Array:
    if not extra:
        return array
    shape = (*array.shape[:axis], extra, *array.shape[axis + 1 :])
    return xp.concatenate([array, xp.zeros(shape, array.dtype)], axis=axis)
