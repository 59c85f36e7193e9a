"""A trained policy as an ONNX model: from raw observations to the environment's own actions."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from onnx import checker, helper

from bellmark.core.errors import BellmarkError
from bellmark.core.system.extras import from_extra
from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
from bellmark.deep.backend.libraries import jax
from bellmark.deep.backend.portable import Array
from bellmark.deep.backend.programs import Program
from bellmark.deep.labelled_policy import LabelledPolicy
from bellmark.deep.networks.input_scaling import Compressed, Scaling
from bellmark.deep.networks.observations import Path, leaf_spaces, part_at
from bellmark.deep.onnx.graph import OPSET, Port, to_graph
from bellmark.deep.policy import NetworkPolicy
from bellmark.envs import spaces
from bellmark.envs.masks import MASK_KEY
from bellmark.envs.spaces import Space

_TEST_INPUTS = 128
_MAX_NEAR_TIES = 2  # test inputs on which rounding may change the argmax
_TOLERANCE = 1e-4  # for floats, relative to the largest value in each dimension
_MIN_TOLERANCE = 1e-6  # relative to a dimension's range, for values near 0
_LOGIT_RANGE, _MEMORY_RANGE = 20.0, 100.0
_MAX_INPUT_ROUNDING = 1e-3  # in stds. A float64 input with more rounding stays float64.


def policy_model(policy: NetworkPolicy) -> bytes:
    """Return the serialised model, after checking in onnxruntime that it matches the policy."""
    parts, action_space = dict(leaf_spaces(policy.encoder.space)), policy.actions.space
    action_parts = dict(leaf_spaces(action_space))
    output_names = [".".join(map(str, ("action", *path))) for path in action_parts]
    input_names = [*map(_input_name, parts), *["mask"] * policy.needs_mask]
    names = _make_unique([*input_names, *output_names, "memory", "next_memory"])
    ports, scaling = _centre_inputs(
        policy, dict(zip(parts, map(_port, names, parts.values()), strict=True))
    )
    inputs = list(ports.values())
    if policy.needs_mask:
        inputs.append(Port(names[len(parts)], (policy.actions.mask_size,), bool))
    act = policy.traceable(scaling)

    def choose(*values: Array) -> list[Array]:
        carry = values[-1] if policy.has_memory else None
        action, carry = act(*_arguments(list(parts), values[: len(input_names)]), carry)
        chosen = [_clip_to_bounds(it, part_at(action, path)) for path, it in action_parts.items()]
        return chosen + [carry] * policy.has_memory

    examples = _sample_inputs(policy, parts, inputs)
    with _full_precision():
        step = partial(policy.actions_for, *_arguments(list(parts), examples), _TEST_INPUTS)
        carry = _sample_carries(policy, step)
        actions, next_carry = step(carry)
    expected = [_Expected(part_at(actions, path), _ranges(it)) for path, it in action_parts.items()]
    outputs = list(map(_port, names[len(inputs) :], action_parts.values()))
    if carry is not None:
        inputs.append(Port(names[-2], carry.shape[1:], "f4"))
        outputs.append(Port(names[-1], carry.shape[1:], "f4"))
        examples.append(carry)
        expected.append(_Expected(next_carry, _MEMORY_RANGE, holds_argmax=True))
    metadata = {"observation_space": str(policy.encoder.space), "action_space": str(action_space)}
    if isinstance(policy, LabelledPolicy):
        metadata |= {
            f"{kind}_columns": json.dumps(getattr(policy.schema, kind).listed(), default=str)
            for kind in ("observation", "action")
        }
    return _build_and_verify(choose, inputs, outputs, metadata, examples, expected)


def game_model(network: ResNetEvaluator, game: str) -> bytes:
    """Return AlphaZero's network: from a position's planes to its moves' logits and its value."""
    resnet = network.resnet
    planes = Port("planes", (resnet.rows, resnet.columns, resnet.inputs), "f4")
    outputs = [Port("logits", (resnet.policy_size,), "f4"), Port("value", (), "f4")]
    examples = np.random.default_rng(0).integers(2, size=(_TEST_INPUTS, *planes.shape)).astype("f4")
    with _full_precision():
        logits, values = map(np.asarray, Program(resnet.apply)(np, network.weights, examples))
    value_range = 2 * max(np.abs(values).max(), 1.0)  # Points have no bounds.
    expected = [_Expected(logits, _LOGIT_RANGE), _Expected(values, value_range)]

    def predict(position: Array) -> list[Array]:
        return [part[0] for part in resnet.apply(network.weights, position[None])]

    return _build_and_verify(predict, [planes], outputs, {"game": game}, [examples], expected)


class _Expected(NamedTuple):
    values: Array  # [test inputs, ...]
    ranges: Array  # The width of each dimension, which is infinite if it has no bounds.
    holds_argmax: bool = False  # These floats include a discrete action.

    def matches(self, found: Array) -> bool:
        if found.dtype.kind != "f":
            return _count_rows(found != self.values) <= _MAX_NEAR_TIES
        sizes = np.abs(self.values).max(axis=0)
        allowed = (
            _TOLERANCE * np.minimum(sizes, self.ranges)
            + _MIN_TOLERANCE * np.where(np.isfinite(self.ranges), self.ranges, 1)
            + 4 * np.finfo(np.float32).eps * sizes  # for a narrow range far from 0
        )
        is_close = np.abs(found - self.values) <= allowed
        return _count_rows(~is_close) <= _MAX_NEAR_TIES * self.holds_argmax


def _count_rows(flags: Array) -> int:
    return int(np.count_nonzero(flags.reshape(len(flags), -1).any(axis=1)))


def _build_and_verify(
    function: Callable[..., Array],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    metadata: dict[str, str],
    examples: Sequence[Array],
    expected: Sequence[_Expected],
) -> bytes:
    """Convert a JAX function of one example. Raise an error unless the model gives `expected`."""
    model = helper.make_model_gen_version(
        to_graph(function, inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="bellmark",
    )
    helper.set_model_props(model, metadata)
    checker.check_model(model)
    content: bytes = model.SerializeToString()
    found = _run(
        content, {port.name: values for port, values in zip(inputs, examples, strict=True)}
    )
    if not all(map(_Expected.matches, expected, found)):
        raise BellmarkError(
            "In onnxruntime the model chose differently from the policy, so nothing was written. "
            "A network must treat each row of a batch by itself, and compute the same in NumPy "
            "as in JAX."
        )
    return content


def _full_precision() -> Any:
    """A GPU multiplies in TF32 by default, whose rounding is coarser than the check allows."""
    return jax.default_matmul_precision("highest")


def _ranges(space: Space[Any]) -> Array:
    if not isinstance(space, spaces.Box):
        return np.inf
    is_bounded = (space.low > np.float64(-1e30)) & (space.high < np.float64(1e30))
    return np.where(is_bounded, space.high.astype(float), np.inf) - np.where(
        is_bounded, space.low, 0
    )


def _centre_inputs(
    policy: NetworkPolicy, ports: dict[Path, Port]
) -> tuple[dict[Path, Port], Scaling | None]:
    """JAX works in float32, so where the policy scales in float64 the ports centre the inputs."""
    scaling, parts = policy.parts()[1].normaliser, dict(leaf_spaces(policy.encoder.space))
    if not (isinstance(scaling, Compressed) and scaling.mean.dtype == np.float64):
        return ports, scaling
    ports, origin = dict(ports), np.zeros_like(scaling.mean)
    centres, slopes = scaling.origin_and_slope()
    rounding = np.abs(centres) * np.finfo(np.float32).eps * slopes
    for path, columns in _feature_slices(policy).items():
        port = ports[path]
        if parts[path].dtype == np.float64 and (rounding[columns] > _MAX_INPUT_ROUNDING).any():
            port = port._replace(dtype="f8")
        origin[columns] = centre = centres[columns].astype(np.promote_types(port.dtype, "f4"))
        ports[path] = port._replace(origin=centre.reshape(port.shape))
    return ports, scaling.shifted(origin)


def _feature_slices(policy: NetworkPolicy) -> dict[Path, slice]:
    """Return the columns of each continuous part, except a mask."""
    return {path: it for path, it in policy.encoder.slices().items() if path[:1] != (MASK_KEY,)}


def _run(model: bytes, inputs: Mapping[str, Array]) -> Array:
    with _without_telemetry():
        runtime = from_extra("onnx", "onnxruntime", "Exporting a network")
        try:
            session = runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
            return session.run(None, inputs)
        except Exception as error:  # Its errors have no base class of their own.
            raise BellmarkError(
                f"onnxruntime cannot run this network, so nothing was written: {error}"
            ) from error


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """Turn off onnxruntime's telemetry, which it configures when it starts."""
    name = "ORT_DISABLE_TELEMETRY"
    was_set = name in os.environ
    os.environ.setdefault(name, "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[name]


def _input_name(path: Path) -> str:
    keys = path if path and isinstance(path[0], str) and path[0] else ("observation", *path)
    return ".".join(map(str, keys))


def _make_unique(names: list[str]) -> list[str]:
    """A Dict may have a key `mask` or `action` of its own."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct


def _port(name: str, space: Any) -> Port:
    return Port(
        name, tuple(map(int, space.shape)), "f4" if space.dtype.kind == "f" else space.dtype
    )


def _arguments(paths: list[Path], values: Sequence[Array]) -> tuple[Any, Array]:
    """Return the observation that holds these values at these paths, and any mask after them."""
    top: dict[Any, Any] = {}
    for path, value in zip(paths, values, strict=False):
        holder, (*keys, last) = top, ("observation", *path)
        for key in keys:
            holder = holder.setdefault(key, {})
        holder[last] = value
    return top["observation"], values[-1] if len(values) > len(paths) else None


def _clip_to_bounds(space: Space[Any], action: Array) -> Array:
    """Keep a 32-bit action inside 64-bit bounds, which rounding may have moved outward."""
    if not (isinstance(space, spaces.Box) and space.dtype == np.float64):
        return action
    low, high = np.clip([space.low, space.high], -3e38, 3e38).astype(np.float32)
    low = np.where(low < space.low, np.nextafter(low, high), low)
    high = np.where(high > space.high, np.nextafter(high, low), high)
    return action.clip(low, high)


def _sample_inputs(
    policy: NetworkPolicy, parts: dict[Path, Any], inputs: list[Port]
) -> list[Array]:
    """Sample a batch for each input: half from its space, half from the training statistics."""
    rng, batches = np.random.default_rng(0), []
    scaling, slices = policy.parts()[1].normaliser, _feature_slices(policy)
    for path, space in deepcopy(parts).items():
        space.seed(int(rng.integers(2**31)))
        draws = np.array([space.sample() for _ in range(_TEST_INPUTS)])
        if path == (MASK_KEY,):
            draws = _sample_masks(policy, rng).reshape(draws.shape)
        draws = draws.clip(-1e4, 1e4) if abs(draws).max() > np.float64(1e30) else draws
        if scaling is not None and isinstance(space, spaces.Box) and path in slices:
            mean, std = scaling.mean[slices[path]], scaling.std[slices[path]]
            typical = rng.normal(mean, std, (_TEST_INPUTS // 2, len(mean)))
            draws[::2] = typical.reshape(-1, *space.shape).clip(space.low, space.high)
        batches.append(draws)
    if policy.needs_mask:
        batches.append(_sample_masks(policy, rng))
    return [batch.astype(port.dtype) for batch, port in zip(batches, inputs, strict=True)]


def _sample_carries(policy: NetworkPolicy, step: Callable[[Array], tuple[Array, Array]]) -> Array:
    """Return carries as the policy makes them, from 0 to 3 steps into an episode."""
    carry = policy.initial_state(_TEST_INPUTS)
    for number in range(3 * policy.has_memory):
        carry = np.roll(step(carry)[1], 4, axis=0)  # So that each step sees another observation.
        carry[number::4] = 0
    return carry


def _sample_masks(policy: NetworkPolicy, rng: np.random.Generator) -> Array:
    actions: Any = policy.actions
    masks = rng.uniform(size=(_TEST_INPUTS, actions.mask_size)) < 0.7
    for row in masks:
        try:
            actions.check_mask(row[None])
        except BellmarkError:
            row[:] = True
    return masks
