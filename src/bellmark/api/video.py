"""Recording an episode of a policy as a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from bellmark.api.inputs.modules import MODULE_NAME
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.mdp import MDP
from bellmark.core.objective import FiniteHorizon
from bellmark.core.policy import Policy
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Environments, Problem
from bellmark.core.system.paths import PathLike
from bellmark.envs.acting import over_labels
from bellmark.envs.opening import Environment, name_of, open_environment, time_limit
from bellmark.envs.rendering import Observed, cannot_render, render
from bellmark.envs.simulate import simulate_environment
from bellmark.envs.to_gymnasium import ModelEnvironment, to_gymnasium
from bellmark.exact.chains.episodes import DEFAULT_MAX_STEPS
from bellmark.io.writing.files import check_output
from bellmark.io.writing.video import VIDEO_SUFFIXES, Frame, video_writer
from bellmark.store.policy_sources import policy_for

_MODES = "rgb_array", "ansi"  # in order of preference
_DEFAULT_FPS = 30
_MAX_MODEL_STEPS = 1_000  # A model's episode may never end, and plays at four steps a second.


def record_video(
    path: PathLike, problem: Problem, policy: Any, max_steps: int | None, seed: int
) -> None:
    """Record an episode. In an environment it is the first that a simulation would play."""
    check_output(path, VIDEO_SUFFIXES)
    if (mdp := problem.view(MDP)) is not None:
        policy = over_labels(mdp, policy_for(policy, mdp))
    with _open_rendering(problem) as env:
        policy = policy_for(policy, env)
        env = policy.wrap_env(env) if isinstance(policy, Policy) else env
        limit = max_steps or time_limit(env) or (_MAX_MODEL_STEPS if mdp else DEFAULT_MAX_STEPS)
        with video_writer(path, env.metadata.get("render_fps") or _DEFAULT_FPS) as write:
            # With a horizon, reaching the limit is no cause for a warning.
            objective = FiniteHorizon(horizon=limit)
            simulate_environment(_recording(env, write), policy, objective, 1, limit, seed)


def _recording(env: Environment, write: Callable[[Frame], None]) -> Environment:
    if isinstance(model := env.unwrapped, ModelEnvironment):
        from bellmark.plotting.video_frames import grid_painter

        if paint := grid_painter(model.mdp):
            return Observed(env, lambda: write(paint(env.get_wrapper_attr("_state"))))

    def record() -> None:
        for picture in render(env):
            write(_as_frame(env, picture))

    return Observed(env, record)


def _as_frame(env: Environment, picture: Any) -> Frame:
    if isinstance(picture, str):
        from bellmark.plotting.video_frames import text_frame

        return text_frame(picture)
    frame = np.asarray(picture)
    if frame.dtype != np.uint8 or frame.ndim < 2 or frame.shape[2:] not in ((), (3,), (4,)):
        found = "None" if picture is None else f"{frame.dtype}{list(frame.shape)}"
        raise cannot_render(
            name_of(env), f"render() gave {found}. It must give uint8[height, width, 3]."
        )
    return frame


@contextmanager
def _open_rendering(problem: Problem) -> Iterator[Environment]:
    """Open the environment as it is if it renders, or else again with a render mode."""
    if (mdp := problem.view(MDP)) is not None:
        yield to_gymnasium(mdp, render_mode="ansi")
        return
    if problem.view(POMDP) is not None or (view := problem.view(Environments)) is None:
        raise cannot_render(problem.name, f"it is {problem.description}. Leave out the video.")
    with open_environment(view.source) as env:
        if (env.render_mode or "").removesuffix("_list") in _MODES:
            yield env
            return
        modes = [it for it in _MODES if it in env.metadata.get("render_modes", ())]
    if not modes:
        raise cannot_render(
            problem.name, "its metadata['render_modes'] lists neither 'rgb_array' nor 'ansi'."
        )
    if MODULE_NAME.fullmatch(problem.name):  # It was built from a file, and can be built again.
        again = resolve_problem(problem.name, **problem.parameters or {}, render_mode=modes[0])
        with open_environment(again.source) as env:
            yield env
        return
    if not (isinstance(view.source, str) or _takes_render_mode(view.source)):
        raise cannot_render(
            problem.name, f"it was made without a mode. Make it with render_mode={modes[0]!r}."
        )
    with open_environment(view.source, render_mode=modes[0]) as env:
        yield env


def _takes_render_mode(source: Any) -> bool:
    try:
        signature(partial(source, render_mode=None)).bind()
    except (TypeError, ValueError):
        return False
    return True
