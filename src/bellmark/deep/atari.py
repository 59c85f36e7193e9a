"""Gymnasium's standard preprocessing for Atari."""

from dataclasses import replace

import gymnasium
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

from bellmark.core.extras import from_extra
from bellmark.models.environments import Environment


def preprocessed(env: Environment) -> Environment:
    """Turn a game's raw screens into stacks of four grey ones, 84 pixels square.

    Any other environment, and a game that the user has already wrapped, is returned as it is.
    """
    game = env.unwrapped
    is_raw = (
        env.observation_space == game.observation_space
        and len(env.observation_space.shape or ()) > 1
    )
    if not (type(game).__module__.startswith("ale_py") and is_raw):
        return env
    limit = None
    if vars(game)["_frameskip"] != 1 and env.spec and not env.spec.additional_wrappers:
        # Sprites flicker, so the wrapper must see the frames that it skips. A limit is in steps.
        limit = env.spec.max_episode_steps
        env = gymnasium.make(replace(env.spec, max_episode_steps=None), frameskip=1)
    skip = 4 if vars(env.unwrapped)["_frameskip"] == 1 else 1
    from_extra("atari", "cv2", "Atari")
    env = FrameStackObservation(AtariPreprocessing(env, frame_skip=skip), 4)
    return env if limit is None else TimeLimit(env, limit)
