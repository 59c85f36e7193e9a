"""Networks of folder format 1, which had no global pooling, and fewer Go planes.

What they lack is filled with zeros, so they give the same outputs, and can learn the rest.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.core.game.training_examples import Examples
from bellmark.core.learning.snapshot import Arrays, named_arrays, require
from bellmark.deep.alpha_zero.network import ResNet, Weights, flattened, layers_of, weight_count


def upgraded_weights(weights: Weights, inputs: int, resnet: ResNet) -> Weights:
    """Return the weights of a network that had `inputs` planes, laid out for `resnet`."""
    shapes = resnet._replace(inputs=inputs).shapes()
    shapes = {name: shape for name, shape in shapes.items() if not name.startswith("pooled")}
    fits = inputs <= resnet.inputs and weights.shape == (weight_count(shapes),)
    require(fits, "network's weights")
    blank = np.zeros(weight_count(resnet.shapes()), weights.dtype)
    layers = layers_of(np, resnet.shapes(), blank)
    for name, parts in layers_of(np, shapes, weights).items():
        for old, new in zip(parts, layers[name], strict=True):
            new[tuple(map(slice, old.shape))] = old
    return np.asarray(flattened(np, layers))


def upgraded_arrays(arrays: Mapping[str, Any], resnet: ResNet) -> Arrays:
    """Return the arrays of a run in today's form."""
    if "replay.cell_targets" in arrays:
        return dict(arrays)
    planes, *targets = (arrays[f"replay.{it}"] for it in ("planes", "slots", "shares", "values"))
    inputs = planes.shape[-1]
    networks = {
        name: upgraded_weights(array, inputs, resnet)
        for name, array in arrays.items()
        if name.startswith("pupil.") and array.ndim
    }
    planes = np.pad(planes, ((0, 0), (0, 0), (0, resnet.inputs - inputs)))
    replay = Examples.without_extra_targets(planes, *targets)
    return {**arrays, **networks, **named_arrays(replay, "replay")}
