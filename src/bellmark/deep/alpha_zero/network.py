"""A residual network with a policy head and a value head. Its weights are one flat vector."""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.simulator import Namespace
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array

Weights = NDArray[np.float32]
Shapes = Mapping[str, tuple[int, ...]]
Layers = dict[str, tuple[Array, Array]]  # each layer's kernel and bias
# From a layer's name, features [n, cells, channels] and a term to add, to the ReLU of the sum.
Convolve = Callable[[str, Array, Array], Array]

_SUMMARY_CHANNELS = 8
_HIDDEN = 64
_SMALL_START = 0.05
_MAX_VALUE_OUTPUT = 30


class Outputs(NamedTuple):
    logits: Array  # [n, policy_size]
    value: Array  # [n], before `to_value`
    cell_targets: Array  # [n, cells, cell_targets]
    global_targets: Array  # [n, global_targets]


class ResNet(NamedTuple):
    """The network's architecture. The first five fields are those of the game's `Encoding`."""

    rows: int
    columns: int
    inputs: int
    policy_size: int
    outputs_per_cell: int
    channels: int
    blocks: int
    cell_targets: int = 0
    global_targets: int = 0
    # In a game with points, the mean and the spread of random play's values. Otherwise 0.
    value_centre: float = 0.0
    value_scale: float = 0.0

    def shapes(self) -> Shapes:
        """Return the shape of each layer's kernel. It also has a bias for each output."""
        cells, width = self.rows * self.columns, self.channels
        kernel_size = min(self.rows, 2) * 2 - 1, min(self.columns, 2) * 2 - 1
        blocks = {
            f"{part} {block}": (*kernel_size, width, width)
            for block in range(self.blocks)
            for part in ("inner", "outer")
        }
        summary = max(_SUMMARY_CHANNELS, _HIDDEN // cells)
        others = 1 + self.policy_size - cells * self.outputs_per_cell
        return {
            "stem": (*kernel_size, self.inputs, width),
            **blocks,
            "cells": (width, summary + self.outputs_per_cell + self.cell_targets),
            "hidden": (cells * summary, _HIDDEN),
            "last": (_HIDDEN, others + self.global_targets),
            **{f"pooled {block}": (width, width) for block in range(1, self.blocks, 2)},
            "pooled hidden": (width, _HIDDEN),
        }

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """He initialisation. Residual branches start near zero, in place of batch normalisation."""
        layers = {}
        for name, shape in self.shapes().items():
            kernel = rng.normal(0, math.sqrt(2 / math.prod(shape[:-1])), shape)
            if name.startswith(("outer", "last", "pooled")):
                kernel *= _SMALL_START
            if name == "cells":
                kernel[:, shape[1] - self.outputs_per_cell - self.cell_targets :] *= _SMALL_START
            layers[name] = kernel, np.zeros(shape[-1])
        return np.asarray(flattened(np, layers), np.float32)

    def apply(self, weights: Array, planes: Array) -> tuple[Array, Array]:
        """Return logits [n, policy_size] and values [n], from planes [n, cells, inputs]."""
        outputs = self.outputs(weights, planes)
        return outputs.logits, self.to_value(jnp, outputs.value)

    def outputs(self, weights: Array, planes: Array) -> Outputs:
        layers = layers_of(jnp, self.shapes(), weights)

        def convolve(name: str, features: Array, added: Array) -> Array:
            (kernel, bias), layout = layers[name], ("NHWC", "HWIO", "NHWC")
            boards = features.reshape(len(features), self.rows, self.columns, -1)
            sums = jax.lax.conv_general_dilated(boards, kernel, (1, 1), "SAME", None, None, layout)
            return jax.nn.relu(sums.reshape(len(features), -1, self.channels) + bias + added)

        return self.forward(jnp, layers, planes, convolve)

    def forward(self, xp: Namespace, layers: Layers, planes: Array, convolve: Convolve) -> Outputs:
        def dense(name: str, features: Array) -> Array:
            return features @ layers[name][0] + layers[name][1]

        count, cells = len(planes), self.rows * self.columns
        nothing = np.zeros((1, 1, self.channels), np.float32)
        mean = np.full(cells, 1 / cells, np.float32)  # A product is quicker than NumPy's mean.
        features = convolve("stem", planes, nothing)
        for block in range(self.blocks):
            name = f"pooled {block}"  # Global pooling shows every cell the whole board.
            pooled = dense(name, mean @ features)[:, None] if name in layers else nothing
            inner = convolve(f"inner {block}", features, pooled)
            features = convolve(f"outer {block}", inner, features)
        by_cell = dense("cells", features)
        own_end = by_cell.shape[-1] - self.cell_targets
        own_start = own_end - self.outputs_per_cell
        hidden = dense("hidden", xp.maximum(by_cell[..., :own_start].reshape(count, -1), 0))
        last = dense("last", xp.maximum(hidden + dense("pooled hidden", mean @ features), 0))
        others_end = last.shape[1] - self.global_targets
        logits = [by_cell[..., own_start:own_end].reshape(count, -1), last[:, 1:others_end]]
        return Outputs(
            xp.concatenate(logits, 1), last[:, 0], by_cell[..., own_end:], last[:, others_end:]
        )

    def to_value(self, xp: Namespace, output: Array) -> Array:
        if not self.value_scale:
            return xp.tanh(output)
        # A sinh, since a good player's scores may be hundreds of times those of random play.
        grown = xp.exp(xp.clip(output, -_MAX_VALUE_OUTPUT, _MAX_VALUE_OUTPUT))
        return self.value_centre + self.value_scale * (grown - 1 / grown) / 2


def weight_count(shapes: Shapes) -> int:
    return sum(math.prod(shape) + shape[-1] for shape in shapes.values())


def layers_of(xp: Namespace, shapes: Shapes, weights: Array) -> Layers:
    sizes = [size for shape in shapes.values() for size in (math.prod(shape), shape[-1])]
    parts = iter(xp.split(weights, list(accumulate(sizes[:-1]))))
    return {name: (next(parts).reshape(shape), next(parts)) for name, shape in shapes.items()}


def flattened(xp: Namespace, layers: Layers) -> Array:
    return xp.concatenate([part.ravel() for layer in layers.values() for part in layer])
