"""Making a Gymnasium environment from whatever the user gives, and inspecting it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.wrappers import FrameStackObservation, TimeLimit

from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import names_for
from bellmark.core.labels import Label
from bellmark.core.simulator import Simulator
from bellmark.core.system.extras import from_extra
from bellmark.envs.multi_agent import MultiAgentEnv, innermost, is_pettingzoo
from bellmark.envs.simulator_env import SimulatorEnvironment

Environment: TypeAlias = gymnasium.Env[Any, Any]


def make_environment(name: str, **keywords: Any) -> Environment:
    """Return `gymnasium.make(name, **keywords)`, or raise an error with Gymnasium's reason."""
    may_be_atari = name not in gymnasium.registry and find_spec("ale_py")  # such as Pong-v4
    if name.startswith("ALE/") or "NoFrameskip" in name or may_be_atari:
        from_extra("atari", "ale_py", name)  # It registers its games on import.
    try:
        return gymnasium.make(name, **keywords)
    except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
        # A parameter may be secret, and Gymnasium lists them all when it re-raises a TypeError.
        reason, _, parameters = str(error).partition(" was raised from the environment creator")
        given = f" with the given {', '.join(keywords)}" if keywords else ""
        meant = [key for key in keywords if "discount" in names_for(key)]
        hint = f" For {meant[0]}, did you mean 'discount'?" if meant else ""
        cause = error.__cause__ if parameters else error
        raise BellmarkError(f"Gymnasium cannot make {name!r}{given}: {reason}{hint}") from cause


@contextmanager
def open_environment(source: object, **keywords: Any) -> Iterator[Environment]:
    """Open an environment, an id, a factory or a simulator. One that is made here is closed."""
    if is_environment(source):
        if keywords:
            raise BellmarkError(
                f"The environment is already made, so it cannot take {', '.join(keywords)}. "
                "Pass its id instead, or give these to gymnasium.make."
            )
        yield source if isinstance(source, gymnasium.Env) else MultiAgentEnv(source)
        return
    env = source
    if isinstance(source, str):
        env = make_environment(source, **keywords)
    elif callable(source):
        env = source(**keywords)
    if isinstance(env, Simulator):
        env = SimulatorEnvironment(env)
    elif is_pettingzoo(env):
        env = MultiAgentEnv(env)
    if not isinstance(env, gymnasium.Env):
        raise BellmarkError(
            "Expected one Gymnasium environment, its id or a function that makes one, "
            f"but found {type(env).__name__}. For a model, use to_gymnasium(model)."
        )
    with closing(env):
        yield env


def is_environment(thing: object) -> bool:
    return isinstance(thing, gymnasium.Env) or is_pettingzoo(thing)


def layers(env: Environment) -> Iterator[Environment]:
    """Yield each wrapper from the outermost in, and last the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def name_of(env: Environment) -> str:
    inner: Any = innermost(env)
    if is_pettingzoo(inner):
        return str(inner)
    return inner.spec.id if inner.spec else type(inner).__name__


def label_of(observation: Any) -> Label:
    """Return an observation as a hashable Python value."""
    if isinstance(observation, np.ndarray | np.generic):
        observation = observation.tolist()
    return tuple(observation) if isinstance(observation, list) else observation


def time_limit(env: Environment) -> int | None:
    """Return the number of steps after which an episode is truncated, if there is one."""
    limits = (vars(layer).get("_max_episode_steps") for layer in layers(env))
    return min((limit for limit in limits if limit is not None), default=None)


def limit_steps(env: Environment, steps: int | None) -> Environment:
    return env if steps is None else TimeLimit(env, steps)


def stacks_frames(env: Environment, space: gymnasium.Space[Any]) -> bool:
    """Tell whether observations in this space are stacks of frames that no wrapper has changed."""
    return any(
        isinstance(layer, FrameStackObservation) and layer.observation_space == space
        for layer in layers(env)
    )
