"""Gymnasium's goal environments: the reward and termination of a step under any goal."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv

from bellmark.core.arrays import Bools, Floats
from bellmark.core.errors import BellmarkError
from bellmark.envs import spaces, vectors
from bellmark.envs.masks import action_mask
from bellmark.envs.multi_agent import is_multi_agent
from bellmark.envs.opening import Environment, name_of

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
_SUCCESS_KEYS = {"is_success", "success"}
_TRIAL_SIZE = 37  # An unlikely size for a goal, so that a sum over the wrong axis is noticed.

InfoShapes = tuple[tuple[str, tuple[int, ...]], ...]


class GoalRules:
    """An environment's `compute_reward` and `compute_terminated`, for batches of goals.

    One trial step shows whether each function takes a batch, and what it reads from `info`.
    """

    def __init__(self, env: Any, exits: ExitStack) -> None:
        is_vector = vectors.is_vector(env)
        space = env.single_observation_space if is_vector else env.observation_space
        env = _one_of(env, exits) if is_vector else env
        if is_multi_agent(env):
            raise _not_a_goal_environment(env, "has several agents")
        if not (isinstance(space, spaces.Dict) and {ACHIEVED, DESIRED} <= space.spaces.keys()):
            raise _not_a_goal_environment(env, f"observes {space}")
        self._space = space[ACHIEVED]
        achieved, desired, info = _trial_step(env)
        goals = [achieved, desired, *([desired] * (_TRIAL_SIZE - 2))]
        batches = _batch(self._space, [achieved] * _TRIAL_SIZE), _batch(self._space, goals)
        read: set[str] = set()
        infos = np.full(_TRIAL_SIZE, _WatchedInfo(info, read.add))
        self._reward = _try_out(env, "compute_reward", self._space, *batches, infos)
        self._terminated = _try_out(env, "compute_terminated", self._space, *batches, infos)
        if self._reward is None:
            raise _not_a_goal_environment(env, "has no compute_reward")
        self.info_shapes: InfoShapes = tuple((key, _shape(info, key)) for key in sorted(read))
        self._keys, self._types = read, {key: np.asarray(info.get(key, 0.0)).dtype for key in read}

    @property
    def info_size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.info_shapes)

    @property
    def computes_termination(self) -> bool:
        return self._terminated is not None

    def outcomes(self, achieved: Any, desired: Any, info: Floats) -> tuple[Floats, Bools]:
        """Return rewards and terminations. `info` has a row from `info_numbers` for each goal."""
        assert self._reward is not None
        infos = self._infos(info)
        rewards = self._reward(achieved, desired, infos).astype(np.float32)
        if not np.isfinite(rewards).all():
            raise BellmarkError("compute_reward gave a reward that is not finite in 32 bits.")
        if self._terminated is None:
            return rewards, np.zeros(len(rewards), bool)
        return rewards, self._terminated(achieved, desired, infos).astype(bool)

    def _infos(self, numbers: Floats) -> Any:
        if not self.info_shapes:
            return np.full(len(numbers), _WatchedInfo({}, self._check_key))
        infos, start = np.array([_WatchedInfo({}, self._check_key) for _ in numbers]), 0
        for key, shape in self.info_shapes:
            columns = numbers[:, start : (start := start + math.prod(shape))]
            is_given = ~np.isnan(columns).all(axis=1)
            values = columns[is_given].reshape(-1, *shape)
            if self._types[key].kind in "biu" and (values.astype(self._types[key]) == values).all():
                values = values.astype(self._types[key])
            for info, value in zip(infos[is_given], values, strict=True):
                info[key] = value
        return infos

    def _check_key(self, key: str) -> None:
        if key not in self._keys:
            raise BellmarkError(
                f"compute_reward or compute_terminated reads info[{key!r}] only for some goals, so "
                "hindsight replay has not stored it. Read it at the start of the function."
            )


def info_numbers(infos: Sequence[Mapping[str, Any]], shapes: InfoShapes) -> Floats:
    """Return these entries of each info side by side, with NaN for one that is missing."""
    columns = []
    for key, shape in shapes:
        try:
            values = [info.get(key, np.full(shape, np.nan)) for info in infos]
            columns.append(np.array(values, float).reshape(len(infos), math.prod(shape)))
        except (TypeError, ValueError) as error:
            raise _not_numbers(key) from error
    return np.hstack(columns)


class _WatchedInfo(dict[str, Any]):
    """An `info` that reports each key that is looked up."""

    def __init__(self, entries: Mapping[str, Any], report: Callable[[str], None]) -> None:
        super().__init__(entries)
        self._report = report

    def __getitem__(self, key: str) -> Any:
        self._report(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._report(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class _GoalFunction(NamedTuple):
    function: Callable[[Any, Any, Any], Any]
    space: spaces.Space[Any]
    takes_batches: bool

    def __call__(self, achieved: Any, desired: Any, infos: Any) -> Any:
        if self.takes_batches:
            results = self.function(achieved, desired, infos)
        else:
            each = (spaces.unbatch(self.space, goals) for goals in (achieved, desired))
            results = list(map(self.function, *each, infos))
        return np.array(results, float).reshape(len(infos))


def _try_out(env: Environment, name: str, space: Any, *trial: Any) -> _GoalFunction | None:
    """Return a method in its batched form, if that gives what one call for each goal does."""
    if not env.has_wrapper_attr(name):
        return None
    single, batched = (_GoalFunction(env.get_wrapper_attr(name), space, it) for it in (False, True))
    results = None
    with suppress(Exception):  # Many functions are written for one goal.
        results = batched(*trial)
    try:
        expected = single(*trial)
    except NotImplementedError:  # Gymnasium-Robotics' base class
        return None
    except Exception as error:
        if results is not None:
            return batched
        raise BellmarkError(
            f"{name}(achieved_goal, desired_goal, info) of {name_of(env)} must return one number, "
            f"but a call failed with {error!r}."
        ) from error
    return batched if results is not None and np.allclose(results, expected) else single


def _batch(space: Any, goals: Sequence[Any]) -> Any:
    """Gymnasium's `concatenate` would refuse a goal of another dtype, which training accepts."""
    if isinstance(space, spaces.Dict):
        return {key: _batch(part, [it[key] for it in goals]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_batch, space, zip(*goals, strict=True)))
    return np.array(goals, space.dtype).reshape(len(goals), *space.shape)


def _trial_step(env: Environment) -> tuple[Any, Any, dict[str, Any]]:
    observation, info = env.reset(seed=0)
    actions = deepcopy(env.action_space)
    actions.seed(0)
    action, mask = actions.sample(), action_mask(env, info, observation)
    if mask is not None and isinstance(actions, spaces.Discrete):
        action = int(actions.start + np.argmax(mask))
    observation, *_, info = env.step(action)
    return observation[ACHIEVED], observation[DESIRED], info


def _one_of(env: vectors.VectorEnvironment, exits: ExitStack) -> Environment:
    """Return an environment of the vector's kind, in this process."""
    if isinstance(inner := env.unwrapped, AsyncVectorEnv):
        return exits.enter_context(closing(inner.env_fns[0]()))
    if members := vectors.members(env):
        return members[0]
    raise BellmarkError(
        f"Hindsight replay cannot find compute_reward in a {type(inner).__name__}. Pass a "
        "SyncVectorEnv, an AsyncVectorEnv or a function that makes a single environment."
    )


def _shape(info: Mapping[str, Any], key: str) -> tuple[int, ...]:
    if key in _SUCCESS_KEYS:
        raise BellmarkError(
            f"compute_reward or compute_terminated reads info[{key!r}], which is about the real "
            "goal, so it is wrong for any other. Compare achieved_goal with desired_goal instead."
        )
    value = np.asarray(info.get(key, 0.0))
    if value.dtype.kind not in "biuf":
        raise _not_numbers(key)
    return value.shape


def _not_numbers(key: str) -> BellmarkError:
    return BellmarkError(
        f"Hindsight replay stores info[{key!r}] for compute_reward, so it must be a number, or an "
        "array that every step gives in the same shape."
    )


def _not_a_goal_environment(env: Environment, reason: str) -> BellmarkError:
    return BellmarkError(
        f"hindsight=True needs a goal environment, but {name_of(env)} {reason}. It must observe a "
        f"Dict with {ACHIEVED} and {DESIRED}, and have the method "
        f"compute_reward({ACHIEVED}, {DESIRED}, info)."
    )
