"""What copying and restoring agree on: which values are state, and how each kind is saved."""

import hashlib
import random
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import PassiveEnvChecker

from bellmark.core.learning.stored_names import stored_class_name
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP
from bellmark.core.simulator import Simulator
from bellmark.envs.snapshots.private_values import Places

Part = Any  # A saved value: an immutable scalar, or a tuple of its kind and its contents.

ORIGIN = "_bellmark_private"  # The attribute that holds an environment's `Origin`.
CODE = (FunctionType, MethodType, BuiltinFunctionType, partial, type, ModuleType)
CONSTANTS = (*CODE, np.dtype, PurePath, slice, EnvSpec, MDP, POMDP, Simulator)
COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, set, frozenset, deque)}
RNG_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
UNSAVED_TEXT = ("text",)
# Gymnasium's attributes that say how an environment was made and how it is rendered.
_SETTINGS = frozenset(
    {"spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
    | {"metadata", "_metadata", "render_mode", "_np_random_seed", ORIGIN}
)
# PettingZoo adds this when an agent first finishes. It is None between parallel steps.
_PETTINGZOO_SCRATCH = "_skip_agent_selection"


class OpaqueError(Exception):
    """A value cannot be copied or restored."""


class _Plain:
    """Instances of any other size keep state outside their `__dict__`."""


@dataclass(frozen=True)
class Origin:
    """What an environment held when it was made."""

    private: Places
    settings: dict[str, str]
    has_users_code: bool


def rng_state(rng: Any) -> Part | None:
    """Return the state of a random number generator, or None for any other value."""
    if type(rng) is np.random.Generator:
        return "generator", rng.bit_generator.state
    if type(rng) is np.random.RandomState:
        return "random_state", rng.get_state(legacy=False)
    return ("random", rng.getstate()) if type(rng) is random.Random else None


def rng_setter(part: Part, rng: Any) -> Callable[[], object] | None:
    """Return a function that gives a generator this state, or None if their kinds differ."""
    match part:
        case "generator", state if type(rng) is np.random.Generator:
            if rng.bit_generator.state["bit_generator"] == state["bit_generator"]:
                return partial(setattr, rng.bit_generator, "state", state)
        case "random_state", state if type(rng) is np.random.RandomState:
            return partial(rng.set_state, state)
        case "random", state if type(rng) is random.Random:
            return partial(rng.setstate, state)
    return None


def is_scalar(value: object) -> bool:
    """Tell whether a value is a date, a time or an exact number, which is saved as it is."""
    if type(value) in (datetime, time):  # A named time zone would be saved as a fixed offset.
        return isinstance(value.tzinfo, timezone | None)  # type: ignore[attr-defined]
    return type(value) in (date, timedelta, Decimal, Fraction, np.datetime64)


def is_plain(thing: object) -> bool:
    """Tell whether an object is not code, and keeps all its state in its `__dict__`."""
    is_usual = type(thing).__basicsize__ == _Plain.__basicsize__ and type(thing).__dictoffset__ != 0
    return is_usual and not isinstance(thing, CONSTANTS)


def state_attributes(thing: Any, values: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return those of an object's attributes, or of these values for them, that are its state."""
    values = vars(thing) if values is None else values
    if isinstance(thing, gymnasium.Space):
        return {name: values[name] for name in ("_np_random", "spaces") if name in values}
    if isinstance(thing, PassiveEnvChecker):
        return {"env": values["env"]}
    if not isinstance(thing, gymnasium.Env | gymnasium.vector.VectorEnv):
        return {name: value for name, value in values.items() if name != _PETTINGZOO_SCRATCH}
    # The tables of Gymnasium's and bellmark's environments are large, and never change.
    has_table = type(thing).__module__.startswith(("gymnasium.", "bellmark."))
    skipped = _SETTINGS | {"P"} if has_table else _SETTINGS
    return {name: value for name, value in values.items() if name not in skipped}


def checksum_of(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def constant_name(constant: Any) -> str:
    return str(getattr(constant, "__qualname__", None) or stored_class_name(type(constant)))
