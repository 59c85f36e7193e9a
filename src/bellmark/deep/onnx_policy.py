"""A trained policy as an ONNX model: from raw observations to the environment's own actions."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from onnx import checker, helper

from bellmark.core.errors import BellmarkError
from bellmark.core.extras import from_extra
from bellmark.deep.alpha_zero.network import TowerJudge
from bellmark.deep.observations import MASK_KEY, Path, parts_of
from bellmark.deep.onnx_graph import OPSET, Port, translated
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.portable import Array

_TRIALS = 128
_MOST_NEAR_TIES = 2  # trials in which rounding may put another action first
_TOLERANCE = 1e-4  # of real numbers, as a share of the largest


def policy_model(policy: NetworkPolicy) -> bytes:
    """Return the model, once onnxruntime has been seen to choose as the policy does."""
    parts, action_space = dict(parts_of(policy.encoder.space)), policy.actions.space
    names = _distinct([*map(_input_name, parts), *["mask"] * policy.needs_mask, "action"])
    inputs = list(map(_port, names, parts.values()))
    if policy.needs_mask:
        inputs.append(Port(names[-2], (policy.actions.outputs,), bool))
    act = policy.traceable()

    def choose(*values: Array) -> Array:
        return _within(action_space, act(*_arguments(list(parts), values)))

    trials = _trials(policy, parts, inputs)
    expected = policy.actions_for(*_arguments(list(parts), trials), _TRIALS)
    about = {"observation_space": str(policy.encoder.space), "action_space": str(action_space)}
    return _checked(choose, inputs, [_port(names[-1], action_space)], about, trials, [expected])


def game_model(judge: TowerJudge, game: str) -> bytes:
    """Return AlphaZero's network: from a position's planes to its moves' logits and its value."""
    tower = judge.tower
    planes = Port("planes", (tower.rows, tower.columns, tower.inputs), "f4")
    outputs = [Port("logits", (tower.slots,), "f4"), Port("value", (), "f4")]
    trials = np.random.default_rng(0).integers(2, size=(_TRIALS, *planes.shape)).astype("f4")
    expected = judge(trials.reshape(_TRIALS, -1, tower.inputs))

    def opinion(position: Array) -> list[Array]:
        return [part[0] for part in tower.apply(judge.weights, position[None])]

    return _checked(opinion, [planes], outputs, {"game": game}, [trials], expected)


def _checked(
    function: Callable[..., Array],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    about: dict[str, str],
    trials: Sequence[Array],
    expected: Sequence[Array],
) -> bytes:
    """Write a JAX function of one example as a model, and refuse it unless it gives `expected`."""
    model = helper.make_model_gen_version(
        translated(function, inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="bellmark",
    )
    helper.set_model_props(model, about)
    checker.check_model(model)
    content: bytes = model.SerializeToString()
    found = _run(content, {port.name: values for port, values in zip(inputs, trials, strict=True)})
    if not all(map(_agree, found, expected)):
        raise BellmarkError(
            "In onnxruntime the model chose differently from the policy, so nothing was written. "
            "A network must treat each row of a batch by itself, and compute the same in NumPy "
            "as in JAX."
        )
    return content


def _agree(found: Array, expected: Array) -> bool:
    if found.dtype.kind == "f":
        size = np.abs(expected).max()
        return bool((np.abs(found - expected) <= _TOLERANCE * size + 1e-6).all())
    wrong = (found != expected).reshape(len(found), -1).any(axis=1)
    return bool(np.count_nonzero(wrong) <= _MOST_NEAR_TIES)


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
    """onnxruntime reports its use to its makers, unless this is set when it starts."""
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


def _distinct(names: list[str]) -> list[str]:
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


def _within(space: Space[Any], action: Array) -> Array:
    """Keep a 32-bit action inside 64-bit bounds, which rounding may have moved outward."""
    if not (isinstance(space, spaces.Box) and space.dtype == np.float64):
        return action
    low, high = np.clip([space.low, space.high], -3e38, 3e38).astype(np.float32)
    low = np.where(low < space.low, np.nextafter(low, high), low)
    high = np.where(high > space.high, np.nextafter(high, low), high)
    return action.clip(low, high)


def _trials(policy: NetworkPolicy, parts: dict[Path, Any], inputs: list[Port]) -> list[Array]:
    """Draw a batch for each input."""
    random, batches = np.random.default_rng(0), []
    for path, space in deepcopy(parts).items():
        space.seed(int(random.integers(2**31)))
        draws = np.array([space.sample() for _ in range(_TRIALS)])
        if path == (MASK_KEY,):
            draws = _masks(policy, random).reshape(draws.shape)
        batches.append(draws.clip(-1e4, 1e4) if abs(draws).max() > np.float64(1e30) else draws)
    if policy.needs_mask:
        batches.append(_masks(policy, random))
    return [batch.astype(port.dtype) for batch, port in zip(batches, inputs, strict=True)]


def _masks(policy: NetworkPolicy, random: np.random.Generator) -> Array:
    actions: Any = policy.actions
    masks = random.uniform(size=(_TRIALS, actions.outputs)) < 0.7
    for row in masks:
        try:
            actions.check_mask(row[None])
        except BellmarkError:
            row[:] = True
    return masks
