"""Saving the state of a running environment as plain values, and restoring it into a new one.

Gymnasium has no API for this. Most environments keep their state in Python attributes, which are
copied. One that holds an engine, such as Box2D, is replayed from the start of its episode. So is a
user's environment that computes text as it runs, because users' text is never saved.
"""

import logging
from contextlib import ExitStack
from typing import Any

import gymnasium

from bellmark.core.mdp import MDP
from bellmark.core.outcomes import Outcomes
from bellmark.envs.multi_agent import innermost
from bellmark.envs.opening import Environment, is_environment, open_environment
from bellmark.envs.snapshots.copying import Copier, PrivateValueCollector
from bellmark.envs.snapshots.parts import ORIGIN, OpaqueError, Origin, Part
from bellmark.envs.snapshots.private_values import is_users
from bellmark.envs.snapshots.problem_settings import (
    check_settings,
    initial_numbers,
    settings_of,
    table_checksum,
)
from bellmark.envs.snapshots.recorder import EpisodeRecorder
from bellmark.envs.snapshots.restoring import Restorer
from bellmark.envs.vectors import is_vector, members


def capture_state(thing: object) -> Part:
    """Return the state of an object that holds environments, as far as it can be copied."""
    copier = Copier()
    state = copier.attempt(thing)
    return "checked", copier.settings, state


def restore_state(thing: object, state: Part | None) -> bool:
    """Restore a state into an object like the saved one, and return whether that worked.

    Raises an error if the environment's settings differ from the saved ones.
    """
    if state is not None and state[0] == "checked":
        _, settings, state = state
        check_settings(settings, capture_state(thing)[1])
    if state is None:
        return False
    try:
        restorer = Restorer()
        restorer.value(state, thing)
        for change in restorer.changes:
            change()
    except (OpaqueError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        return False
    if restorer.unchecked:
        logging.getLogger("bellmark").warning(
            "%s could not be saved, so the episode was replayed. If anything there lasts from one "
            "episode to the next, it is reset, and the run differs from an uninterrupted one.",
            ", ".join(sorted(restorer.unchecked)),
        )
    return True


def make_resumable(env: Environment) -> Environment:
    """Return the environment, wrapped in a recorder if copying its attributes may not be enough."""
    record_origin(env)
    is_opaque = Copier().attempt(env) is None
    _speed_up_attributes(env)
    return EpisodeRecorder(env, is_opaque) if is_opaque or vars(env)[ORIGIN].has_users_code else env


def stop_recording_if_copyable(env: Environment) -> None:
    """Save the recorder's cost on every step, if the environment has gained no text so far."""
    if isinstance(env, EpisodeRecorder) and not env.is_opaque:
        if Copier().attempt(env.env) is not None:
            env.stop()
        _speed_up_attributes(env)


def _speed_up_attributes(env: Environment) -> None:
    """Refill each layer's dict, because CPython reads attributes slowly after `vars`."""
    attributes = vars(env)
    held = list(attributes.items())
    attributes.clear()
    attributes.update(held)
    if isinstance(env, gymnasium.Wrapper):
        _speed_up_attributes(env.env)


def record_origin(env: Any) -> None:
    """Record what a new environment holds, so that a saved state can refer to a fresh one's."""
    if ORIGIN not in vars(env):
        (collector := PrivateValueCollector()).attempt(env)
        settings = _settings(env) | initial_numbers(collector.numbers)
        vars(env)[ORIGIN] = Origin(collector.found, settings, collector.has_users_code)


def settings_of_source(source: Any) -> dict[str, str]:
    """Describe an environment or a vector of them, given as itself, an id or a factory."""
    with ExitStack() as exits:
        if callable(source) and not (is_environment(source) or is_vector(source)):
            source = source()
            if is_environment(source) or is_vector(source):
                exits.callback(source.close)
        env = source if is_vector(source) else exits.enter_context(open_environment(source))
        return _settings(env)


def _settings(env: Any) -> dict[str, str]:
    if not isinstance(env, gymnasium.Env):  # A vector environment is described by its first member.
        return next(map(_settings, members(env)), {})
    inner: Any = env.unwrapped
    held, is_library = vars(inner), not is_users(type(inner).__module__)
    if is_library and "simulator" in held:
        return settings_of(inner.simulator)
    settings = settings_of(innermost(env))
    if is_library and ("mdp" in held or "P" in held):
        table = _defining_arrays(inner.mdp) if "mdp" in held else inner.P
        settings["table's checksum"] = table_checksum(table)
    return settings


def _defining_arrays(mdp: MDP) -> tuple[Any, ...]:
    rows, post_state, _, _ = Outcomes.of(mdp)
    arrays = rows.next_state, rows.probability, mdp.pair_reward
    return (*arrays, post_state) if len(post_state) else arrays
