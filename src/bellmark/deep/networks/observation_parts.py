"""Where each part of a Dict or Tuple observation is, once it is encoded."""

from typing import Any, Literal, NamedTuple

import numpy as np

from bellmark.deep.networks.observations import Encoder, Features, Observation, Path, leaf_spaces
from bellmark.envs import spaces


class Part(NamedTuple):
    space: Any
    field: Literal["continuous", "discrete", "images"]  # of `Observation`
    stored: slice  # its columns there, or its position among the images
    seen: slice  # its columns in `Features.vector`


def locate_parts(encoder: Encoder) -> dict[Path, Part]:
    continuous, images = encoder.slices(), [image.path for image in encoder.images]
    parts, column, one_hot = {}, 0, encoder.continuous_size
    for path, space in leaf_spaces(encoder.space):
        if path in continuous:
            parts[path] = Part(space, "continuous", continuous[path], continuous[path])
        elif path in images:
            position = images.index(path)
            parts[path] = Part(space, "images", slice(position, position + 1), slice(0))
        else:
            counts, _ = spaces.choices_of(space)
            stored = slice(column, column + len(counts))
            seen = slice(one_hot, one_hot + int(np.sum(counts)))
            parts[path] = Part(space, "discrete", stored, seen)
            column, one_hot = stored.stop, seen.stop
    return parts


def features_of(part: Part, features: Features) -> Any:
    """Return one part as a network sees it. A Box keeps its shape."""
    if part.field == "images":
        return features.images[part.stored.start]
    columns = features.vector[:, part.seen]
    has_shape = part.field == "continuous" and len(part.space.shape) > 1
    return columns.reshape(len(columns), *part.space.shape) if has_shape else columns


def values_of(part: Part, encoder: Encoder, observation: Observation) -> Any:
    """Return one part of a batch as the environment gave it."""
    if part.field == "images":
        values = observation.images[part.stored.start]
    elif part.field == "continuous":
        values = observation.continuous[:, part.stored]
    else:
        counts, starts = spaces.choices_of(part.space)
        firsts = part.seen.start - encoder.continuous_size + np.cumsum(counts) - counts
        values = observation.discrete[:, part.stored] - firsts + starts
    return values.reshape(-1, *part.space.shape).astype(part.space.dtype)
