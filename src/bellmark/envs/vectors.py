"""Gymnasium's vector environments: their autoreset modes, masks and final observations."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import deepcopy
from typing import Any, Protocol, TypeAlias, runtime_checkable

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector import AutoresetMode as AutoresetMode

from bellmark.core.arrays import Bools, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.rewards import checked_reward
from bellmark.envs.atari import is_atari, is_atari_id, make_atari_vector
from bellmark.envs.masks import MASK_KEY, MASK_METHOD, action_mask, join_mask
from bellmark.envs.opening import Environment, stacks_frames
from bellmark.envs.spaces import Space

VectorEnvironment: TypeAlias = VectorEnv[Any, Any, Any]
Info = dict[str, Any]


@runtime_checkable
class _HasMasks(Protocol):
    def action_masks(self) -> Any: ...


@runtime_checkable
class _CallsMembers(Protocol):
    def call(self, name: str, *arguments: Any) -> Any: ...


def is_vector(env: object) -> bool:
    return isinstance(env, VectorEnv)


def autoreset_mode(env: VectorEnvironment) -> AutoresetMode:
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def refuse_partial_batches(env: VectorEnvironment) -> None:
    """With a `batch_size`, ALE's vector returns whichever games finish their step first."""
    inner: Any = env.unwrapped
    if is_atari(inner) and inner.batch_size != env.num_envs:
        raise BellmarkError(
            f"The vector environment steps {inner.batch_size} of its {env.num_envs} games at a "
            "time, but learning needs them all at each step. Make it without batch_size."
        )


def vector_stacks_frames(env: VectorEnvironment) -> bool:
    """Tell whether each observation is a stack of the latest frames, unchanged by wrappers."""
    inner, space = env.unwrapped, env.single_observation_space
    if is_atari(inner) and inner.single_observation_space == space:
        return True
    return any(stacks_frames(first, space) for first in members(env)[:1])


def members(env: VectorEnvironment) -> list[Environment]:
    """Return the single environments in a vector, if it keeps them in this process."""
    return list(getattr(env.unwrapped, "envs", ()))


def make_native_vector(
    source: object, count: int, space: Space[Any], exits: ExitStack
) -> VectorEnvironment | None:
    """Return an id's own vectorised implementation, if it has one with these observations."""
    spec = gymnasium.registry.get(source) if isinstance(source, str) else None
    if spec is None or spec.additional_wrappers:
        return None
    native: VectorEnvironment | None
    if is_atari_id(spec):
        native = make_atari_vector(spec, count)
    elif spec.vector_entry_point:
        native = gymnasium.make_vec(spec.id, count, "vector_entry_point")
    else:
        native = None
    if native is None:
        return None
    if native.single_observation_space == space:
        return exits.enter_context(closing(native))
    native.close()
    return None


def reset_some(env: VectorEnvironment, which: Bools) -> tuple[Any, Info]:
    """Reset some of the environments, for a vector whose autoreset is disabled."""
    return env.reset(options={"reset_mask": which})


def final_step(info: Info, rows: Integers) -> tuple[list[Any], Info]:
    """Return these rows' last observations, and all rows' last info, after a same-step reset."""
    return [info["final_obs"][row] for row in rows], info.get("final_info", {})


def final_infos(info: Info, mode: AutoresetMode, done: Any) -> list[Info]:
    """Return the last info of each episode that a step ended. Some vectors give no `_key` masks."""
    if not (info and done.any()):
        return []
    final = info.get("final_info", {}) if mode is AutoresetMode.SAME_STEP else info
    columns = {
        key: (values, final.get(f"_{key}", done))
        for key, values in final.items()
        if isinstance(values, np.ndarray) and values.shape[:1] == done.shape
        if not (isinstance(key, str) and key[:1] == "_" and key[1:] in final)
    }
    return [
        {key: values[row] for key, (values, is_given) in columns.items() if is_given[row]}
        for row in np.flatnonzero(done).tolist()
    ]


def info_of(info: Info, row: int) -> Info:
    """Return one environment's entries in a vector's info. `_key` says which ones have `key`."""
    return {
        key: info_of(values, row) if isinstance(values, dict) else values[row]
        for key, values in info.items()
        if f"_{key}" in info and info[f"_{key}"][row]
    }


def step_infos(info: Info, mode: AutoresetMode, done: Bools) -> list[Info]:
    """Return each environment's info for a step, and not for a reset that followed it."""
    final = info.get("final_info", {}) if mode is AutoresetMode.SAME_STEP else info
    return [info_of(final if ended else info, row) for row, ended in enumerate(done)]


def vector_mask_method(env: VectorEnvironment) -> Callable[[], Any] | None:
    """Return a function that gets `action_masks()` of every environment, if they have it."""
    inner = env.unwrapped
    for layer in env, inner:
        if isinstance(layer, _HasMasks):
            return layer.action_masks
    if isinstance(inner, _CallsMembers) and all(inner.call("has_wrapper_attr", MASK_METHOD)):
        return lambda: inner.call(MASK_METHOD)
    return None


def vector_masks(
    info: Info, method: Callable[[], Any] | None, count: int, size: int, space: Any = None
) -> Bools:
    """Return masks as [count, size]. Where an environment gives none, every action is legal."""
    if MASK_KEY not in info:
        if method is None:
            return np.ones((count, size), bool)
        return np.array([join_mask(mask, space) for mask in method()], bool)
    masks = info[MASK_KEY]
    if isinstance(masks, dict):
        each = (info_of(masks, row) for row in range(count))
        masks = [join_mask(mask, space) if mask else np.ones(size) for mask in each]
    given = np.asarray(info.get(f"_{MASK_KEY}", True)).reshape(-1, 1)
    if np.asarray(masks).dtype == object:  # Gymnasium batches only arrays, not lists or tuples.
        masks = [np.ones(size) if mask is None else join_mask(tuple(mask), space) for mask in masks]
    return np.asarray(np.asarray(masks, bool).reshape(count, -1) | ~given)


def protect_final_steps(env: VectorEnvironment, exits: ExitStack) -> None:
    """Until `exits` closes, stop same-step resets from overwriting final observations and masks."""
    inner = env.unwrapped
    if autoreset_mode(env) is not AutoresetMode.SAME_STEP:
        return
    if isinstance(inner, AsyncVectorEnv):  # Its environments are in other processes.
        raise BellmarkError(
            "An AsyncVectorEnv in same-step autoreset mode resets before an episode's final "
            "observation and mask can be copied, so they may be wrong. Make it with "
            "autoreset_mode=AutoresetMode.NEXT_STEP, which is the default."
        )
    if isinstance(inner, SyncVectorEnv):
        exits.callback(setattr, inner, "envs", inner.envs)
        inner.envs = [_CopyFinalStep(member) for member in inner.envs]


class _CopyFinalStep(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Copies what a reset would overwrite: a reused observation array, and `action_masks()`."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation, mask = deepcopy(observation), action_mask(self.env, info)
            info = info if mask is None else info | {MASK_KEY: mask}
        return observation, checked_reward(reward), terminated, truncated, info
