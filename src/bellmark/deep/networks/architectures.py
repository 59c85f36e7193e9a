"""The interface of a network, and the built-in one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.simulator import Namespace
from bellmark.deep.backend.portable import Array, Tree, relu
from bellmark.deep.networks.image_encoders import ImageEncoder
from bellmark.deep.networks.observations import Features


class Network(ABC):
    """The architecture of every actor and critic. Subclass it to use your own.

    A learner calls `init` once for each of its networks, with the number of outputs that it needs.

    Attributes:
        runs_in_numpy: Set it if `apply` also works with `xp=numpy`, and acting needs no compiling.
    """

    runs_in_numpy = False

    @abstractmethod
    def init(self, random: np.random.Generator, example: Features, outputs: int) -> Tree:
        """Return any JAX pytree. Its float arrays are trained, and the other leaves are fixed."""

    @abstractmethod
    def apply(self, xp: Namespace, parameters: Tree, features: Features) -> Array:
        """Return [batch, outputs]."""


def check_network(network: object) -> None:
    if not isinstance(network, Network | None):
        raise BellmarkError(
            f"The network is a {type(network).__name__}. Give an instance of a subclass of "
            "bellmark.Network, which can wrap any JAX library's module."
        )


@dataclass(frozen=True)
class Layers(Network):
    """An encoder for each image, followed by an MLP over their outputs and the feature vector."""

    hidden: tuple[int, ...]
    activation: str
    layer_norm: bool = False
    image_encoders: tuple[ImageEncoder, ...] = ()
    runs_in_numpy: bool = True
    has_small_outputs: bool = True

    def init(self, random: np.random.Generator, example: Features, outputs: int) -> Tree:
        inputs, image_layers = example.vector.shape[1], []
        for encoder, image in zip(self.image_encoders, example.images, strict=True):
            layers, size = encoder.init(partial(self._layer, random), image)
            image_layers.append(layers)
            inputs += size
        sizes = pairwise((inputs, *self.hidden, outputs))
        *dense, last = (self._layer(random, *size) for size in sizes)
        if not self.has_small_outputs:
            return image_layers, dense, last
        # Outputs start near 0: uniform probabilities, mid-range actions and zero values.
        output_gain = 0.01 if self.activation == "tanh" else 0.1
        return image_layers, dense, (last[0] * output_gain, last[1] * 0)

    def apply(self, xp: Namespace, parameters: Tree, features: Features) -> Array:
        image_layers, dense, (last_weights, last_bias) = parameters
        hidden = features.vector
        if image_layers:
            parts = zip(self.image_encoders, image_layers, features.images, strict=True)
            encoded = [encoder.apply(xp, layers, image) for encoder, layers, image in parts]
            hidden = xp.concatenate([hidden, *encoded], axis=1)
        for weights, bias in dense:
            hidden = xp.dot(hidden, weights) + bias
            if self.layer_norm:
                mean_square = (hidden * hidden).sum(axis=1, keepdims=True) * (1 / len(bias))
                hidden = hidden * (mean_square + 1e-6) ** -0.5
            hidden = xp.tanh(hidden) if self.activation == "tanh" else relu(xp, hidden)
        return xp.dot(hidden, last_weights) + last_bias

    def _layer(self, random: np.random.Generator, inputs: int, outputs: int) -> tuple[Any, Any]:
        if self.activation == "tanh":
            return orthogonal(random, inputs, outputs) * math.sqrt(2), np.zeros(outputs)
        limit = 1 / math.sqrt(inputs)
        weights = random.uniform(-limit, limit, (inputs, outputs))
        return weights, random.uniform(-limit, limit, outputs)


def orthogonal(random: np.random.Generator, inputs: int, outputs: int) -> Array:
    tall, triangle = np.linalg.qr(random.normal(size=(max(inputs, outputs), min(inputs, outputs))))
    tall *= np.sign(np.diag(triangle))
    return tall if inputs >= outputs else tall.T
