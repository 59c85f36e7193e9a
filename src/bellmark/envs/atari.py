"""Gymnasium's standard preprocessing for Atari."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorWrapper
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from bellmark.core.system.extras import from_extra
from bellmark.core.system.threads import thread_count
from bellmark.envs.opening import Environment, layers, limit_steps

_SKIPPED_FRAMES, _STACKED_FRAMES, _MAX_NOOPS = 4, 4, 30
# The options of ALE's own ids, which mean the same in its vector environment.
_GAME_OPTIONS = {
    "game",
    "repeat_action_probability",
    "full_action_space",
    "max_num_frames_per_episode",
}


def is_atari(unwrapped: object) -> bool:
    return type(unwrapped).__module__.startswith("ale_py")


def is_atari_id(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("ale_py")


def lives_left(env: Environment) -> int:
    return int(env.get_wrapper_attr("ale").lives())


def preprocess_atari(env: Environment) -> Environment:
    """Turn a game's raw frames into stacks of four greyscale frames of 84 × 84 pixels.

    Any other environment, and a game that the user has already wrapped, is returned as it is.
    """
    game: Any = env.unwrapped
    is_raw = (
        env.observation_space == game.observation_space
        and len(env.observation_space.shape or ()) > 1
    )
    if not (is_atari(game) and is_raw):
        return env
    limit = None
    if vars(game)["_frameskip"] != 1 and env.spec and not env.spec.additional_wrappers:
        # Sprites flicker, so the wrapper must see skipped frames. The time limit counts steps.
        limit = env.spec.max_episode_steps
        env = gymnasium.make(replace(env.spec, max_episode_steps=None), frameskip=1)
    # Gymnasium's wrapper that skips frames has a `_skip`, and so has Stable-Baselines3's.
    skips = any(
        vars(it).get(name, 1) != 1 for it in layers(env) for name in ("_frameskip", "_skip")
    )
    has_noop = isinstance(env.action_space, Discrete) and game.get_action_meanings()[0] == "NOOP"
    from_extra("atari", "cv2", "Atari")
    env = AtariPreprocessing(env, _MAX_NOOPS * has_noop, 1 if skips else _SKIPPED_FRAMES)
    return limit_steps(FrameStackObservation(env, _STACKED_FRAMES), limit)


def make_atari_vector(spec: EnvSpec, count: int) -> VectorWrapper | None:
    """Return copies of a game as `preprocess_atari` gives it, stepped by ALE on several threads.

    Returns None for an id that was registered with other options, which ALE might not honour.
    """
    options = {name: value for name, value in spec.kwargs.items() if name != "frameskip"}
    if options.keys() != _GAME_OPTIONS or spec.max_episode_steps:
        return None
    games = from_extra("atari", "ale_py.vector_env", spec.id).AtariVectorEnv(
        **options,
        num_envs=count,
        num_threads=min(count, thread_count()),
        frameskip=_SKIPPED_FRAMES,
        stack_num=_STACKED_FRAMES,
        noop_max=_MAX_NOOPS,
        reward_clipping=False,
        use_fire_reset=False,
    )
    return _RepeatFirstFrame(games)


class _RepeatFirstFrame(VectorWrapper):
    """Fills an episode's first stacks with its first frame, as Gymnasium does. ALE puts zeros."""

    def reset(self, **options: Any) -> Any:
        stacks, info = self.env.reset(**options)
        self._missing = np.full(self.num_envs, _STACKED_FRAMES - 1)
        return self._filled(stacks), info

    def step(self, actions: Any) -> Any:
        stacks, rewards, terminated, truncated, info = self.env.step(actions)
        self._missing -= 1
        stacks = self._filled(stacks)
        self._missing[terminated | truncated] = _STACKED_FRAMES  # The next step is a reset.
        return stacks, rewards, terminated, truncated, info

    def _filled(self, stacks: Any) -> Any:
        for row in np.flatnonzero(self._missing > 0):
            stacks[row, : self._missing[row]] = stacks[row, self._missing[row]]
        return stacks
