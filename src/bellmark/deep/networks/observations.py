"""Encodes any observation space as one record of arrays."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.simulator import Namespace
from bellmark.deep.backend.portable import Array
from bellmark.envs import spaces
from bellmark.envs.masks import MASK_KEY
from bellmark.envs.spaces import Space

MAX_ONE_HOT_SIZE = 2**16
_SMALLEST_IMAGE = 8
_SMALLEST_SCREEN = 36  # the Nature CNN's minimum input size
_CONVERSION_ERRORS = TypeError, ValueError, LookupError

Path = tuple[Any, ...]  # The keys and positions that lead to a part of a Dict or Tuple.


class Observation(NamedTuple):
    """A batch of encoded observations. A field that the space lacks is None or empty."""

    continuous: Array  # [batch, n]: every Box and MultiBinary that is not an image
    discrete: Array  # [batch, k] int32: each discrete part's index in one joint one-hot vector
    images: tuple[Array, ...]  # [batch, ...] each, in the space's own shape and type
    mask: Array  # [batch, actions] bool


class Features(NamedTuple):
    """A batch of observations as a network sees them, all float32.

    Attributes:
        vector: Normalised continuous parts, one-hot parts and a critic's action, as [batch, n].
        images: Each image as [batch, height, width, channels], scaled to at most 1.
        parts: The same observations by key, in the dicts and tuples of their space.
        action: For a critic of continuous actions, the action as [batch, size].
    """

    vector: Array
    images: tuple[Array, ...]
    parts: Any = None
    action: Array = None


class Image(NamedTuple):
    """An image in the observation. Its `layout` is [frames, height, width, channels]."""

    path: Path
    space: spaces.Box
    layout: tuple[int, int, int, int]
    scale: float

    @property
    def is_screen(self) -> bool:
        return min(self.layout[1:3]) >= _SMALLEST_SCREEN

    def to_array(self, xp: Namespace, batch: Any, count: int) -> Array:
        given, shape = part_at(batch, self.path), self.space.shape
        image = xp.array(given, _stored_type(self.space))
        is_cut = isinstance(given, np.ndarray) and given.dtype.kind == "f" != image.dtype.kind
        if is_cut and given.max() <= 1 and (given != image).any():
            raise ValueError("an image scaled from 0 to 1, which would be read as black")
        if image.squeeze().shape[-2:] != tuple(side for side in shape if side > 1)[-2:]:
            raise ValueError(f"an image of shape {image.shape}")  # Reshaping would scramble it.
        return image.reshape(count, *shape)

    def pixels(self, xp: Namespace, stored: Array) -> Array:
        frames, height, width, channels = self.layout
        ordered = stored.reshape(-1, *self.layout).transpose(0, 2, 3, 1, 4)
        return ordered.reshape(-1, height, width, frames * channels).astype(xp.float32) * self.scale


class Encoder:
    """Converts raw observations into `Observation`s, and those into `Features`."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.images: list[Image] = []
        self._continuous_parts: list[tuple[Path, int]] = []
        self._discrete_parts: list[tuple[Path, int]] = []
        self._sizes, self._starts = np.zeros((2, 0), np.int64)
        self.float_type: Any = np.float32  # or float64, if some part needs it
        for path, part in leaf_spaces(space):
            self._add(path, part)
        self.continuous_size = sum(size for _, size in self._continuous_parts)
        self.one_hot_size = int(self._sizes.sum())
        self._shifts = np.cumsum(self._sizes) - self._sizes - self._starts
        if self.one_hot_size > MAX_ONE_HOT_SIZE:
            raise BellmarkError(
                f"The observations take {self.one_hot_size:,} discrete values, but one-hot "
                f"encoding allows at most {MAX_ONE_HOT_SIZE:,}. Describe the state by numbers, "
                "in a Box."
            )

    @property
    def has_screen(self) -> bool:
        return any(image.is_screen for image in self.images)

    @property
    def holds_mask(self) -> bool:
        return isinstance(self.space, spaces.Dict) and MASK_KEY in self.space.spaces

    def encode(self, xp: Namespace, batch: Any, count: int, mask: Array = None) -> Observation:
        """Encode a copy of `count` observations, batched as by a vector environment."""
        dtype = self.float_type if xp is np else xp.float32
        try:
            continuous = [
                xp.array(part_at(batch, path), dtype).reshape(count, size)
                for path, size in self._continuous_parts
            ]
            discrete = [
                xp.asarray(part_at(batch, path)).reshape(count, size)
                for path, size in self._discrete_parts
            ]
            images = [image.to_array(xp, batch, count) for image in self.images]
            indices = self._one_hot_indices(xp, _concatenate(xp, discrete)) if discrete else None
        except _CONVERSION_ERRORS as error:
            raise self._space_error(error) from error
        if mask is None and self.holds_mask:
            parts = leaf_spaces(self.space[MASK_KEY], (MASK_KEY,))  # type: ignore[index]
            mask = _concatenate(xp, [_mask(xp, part_at(batch, path), count) for path, _ in parts])
        elif mask is not None:
            mask = _mask(xp, mask, count)
        return Observation(
            _concatenate(xp, continuous) if continuous else None, indices, tuple(images), mask
        )

    def encode_each(self, observations: Sequence[Any], masks: Array = None) -> Observation:
        return self.encode(np, self._checked_transpose(observations), len(observations), masks)

    def batched(self, observations: Any) -> tuple[Any, int]:
        """Return a list of observations, or a batch, in the form for `encode`, and their number."""
        if isinstance(self.space, spaces.Tuple):
            is_batch = isinstance(observations, tuple) and any(
                isinstance(part, np.ndarray) for part in observations
            )
        else:
            is_batch = isinstance(observations, Mapping | np.ndarray)
        try:
            batch = observations if is_batch else _transpose(self.space, list(observations))
            return batch, len(part_at(batch, next(leaf_spaces(self.space))[0]))
        except _CONVERSION_ERRORS as error:
            raise self._space_error(error) from error

    def features(
        self,
        xp: Namespace,
        observation: Observation,
        action: Array = None,
        readers: Sequence[Callable[[Image, Namespace, Array], Array]] = (),
    ) -> Features:
        """`readers` take the place of `Image.pixels`, one for each image."""
        continuous, discrete, images, _ = observation
        to_read = zip(readers or [Image.pixels] * len(images), self.images, images, strict=True)
        parts = [
            part for part in (continuous, self._one_hot(xp, discrete), action) if part is not None
        ]
        return Features(
            _concatenate(xp, parts) if parts else xp.zeros((len(images[0]), 0), xp.float32),
            tuple([read(image, xp, stored) for read, image, stored in to_read]),
        )

    def blank(
        self, count: int, mask_size: int | None = None, float_type: Any = np.float32
    ) -> Observation:
        """Return zeroed observations. Their memory is not committed until it is written."""
        return Observation(
            np.zeros((count, self.continuous_size), float_type) if self._continuous_parts else None,
            np.zeros((count, len(self._sizes)), np.int32) if self._discrete_parts else None,
            tuple(
                np.zeros((count, *one.space.shape), _stored_type(one.space)) for one in self.images
            ),
            np.zeros((count, mask_size), bool) if mask_size else None,
        )

    def slices(self) -> dict[Path, slice]:
        """Return each continuous part's columns in `Observation.continuous`."""
        ends = accumulate(size for _, size in self._continuous_parts)
        return {
            path: slice(end - size, end)
            for (path, size), end in zip(self._continuous_parts, ends, strict=True)
        }

    def _add(self, path: Path, space: Space[Any]) -> None:
        if isinstance(space, spaces.Box) and (layout := _image_layout(space)):
            largest = float(max(space.high.max(), -float(space.low.min())))
            self.images.append(
                Image(path, space, layout, 1 / largest if 0 < largest < 1e6 else 1.0)
            )
        elif isinstance(space, spaces.Box | spaces.MultiBinary):
            self._continuous_parts.append((path, math.prod(space.shape)))
            if not np.can_cast(space.dtype, np.float32):
                self.float_type = np.float64
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes, starts = spaces.choices_of(space)
            self._discrete_parts.append((path, len(sizes)))
            self._sizes = np.append(self._sizes, sizes.astype(np.int64))
            self._starts = np.append(self._starts, starts.astype(np.int64))
        else:
            where = f" at {list(path)}" if path else ""
            raise BellmarkError(
                f"The observations hold a {type(space).__name__}{where}, which has no fixed size. "
                "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or in a Tuple or Dict."
            )

    def _checked_transpose(self, observations: Sequence[Any]) -> Any:
        try:
            return _transpose(self.space, observations)
        except _CONVERSION_ERRORS as error:
            raise self._space_error(error) from error

    def _space_error(self, error: Exception) -> BellmarkError:
        return BellmarkError(
            f"Observations must be in {self.space}, and this is not one ({error!r})."
        )

    def _one_hot_indices(self, xp: Namespace, discrete: Array) -> Array:
        """A compiled loop cannot raise, so there a value outside its space is marked with -1."""
        is_outside = (discrete < self._starts) | (discrete >= self._starts + self._sizes)
        if xp is np and is_outside.any():
            raise BellmarkError(f"An observation is outside its space, {self.space}.")
        return xp.where(is_outside, -1, discrete + self._shifts).astype(xp.int32)

    def _one_hot(self, xp: Namespace, discrete: Array) -> Array:
        if discrete is None:
            return None
        positions = xp.arange(self.one_hot_size, dtype=xp.int32)
        return (discrete[:, :, None] == positions).any(axis=1).astype(xp.float32)


def leaf_spaces(space: Space[Any], path: Path = ()) -> Iterator[tuple[Path, Space[Any]]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaf_spaces(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for position, part in enumerate(space.spaces):
            yield from leaf_spaces(part, (*path, position))
    else:
        yield path, space


def part_at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def _transpose(space: Space[Any], observations: Sequence[Any]) -> Any:
    """Turn a list of Dicts or Tuples into one that holds lists."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return observations
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return {
        key: _transpose(part, [observation[key] for observation in observations])
        for key, part in parts
    }


def _concatenate(xp: Namespace, parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)


def _mask(xp: Namespace, mask: Any, count: int) -> Array:
    try:
        return xp.array(mask, bool).reshape(count, -1)
    except _CONVERSION_ERRORS as error:
        raise BellmarkError(
            f"An action mask must be true or false for each action, in each of {count} "
            f"observations ({error})."
        ) from error


def _stored_type(space: spaces.Box) -> Any:
    return space.dtype if np.dtype(space.dtype).itemsize < 4 else np.float32


def _has_channels_first(shape: tuple[int, ...]) -> bool:
    """Two equal sides are the height and width. Otherwise the shorter end is the channels."""
    first, middle, last = shape
    return first != middle and (middle == last or first < last)


def _image_layout(space: spaces.Box) -> tuple[int, int, int, int] | None:
    match space.shape:
        case (height, width) if space.dtype == np.uint8 and min(height, width) >= _SMALLEST_SCREEN:
            layout = 1, height, width, 1
        case (frames, height, width) if _has_channels_first(space.shape):
            layout = frames, height, width, 1
        case (height, width, channels):
            layout = 1, height, width, channels
        case (frames, height, width, channels):
            layout = frames, height, width, channels
        case _:
            return None
    return layout if min(layout[1:3]) >= _SMALLEST_IMAGE else None
