"""Frozen configs. Each setting's name, default, range and help are written once.

class Annealing(Settings, name="annealing"):
    temperature: float = setting(1.0, "The initial temperature.", above=0)
"""

import math
import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from inspect import formatannotation, get_annotations
from numbers import Integral, Real
from typing import (
    Any,
    ClassVar,
    Literal,
    Self,
    TypeVar,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.keywords import ALGORITHMS, keyword_hint
from bellmark.core.learning.schedule import Schedule

_LIMITS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}
_KINDS = {
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    Schedule: "a schedule (start:end:steps)",
}
_WORDS = {"true": True, "false": False, "none": None}
_Config = TypeVar("_Config", bound="Settings")


def setting(default: Any, help: str, **limits: float) -> Any:
    """Declare a setting of an algorithm, with its default, its help line and its range.

    The limits are any of `above`, `at_least`, `below` and `at_most`. Annotate the setting with
    `float`, `int`, `bool`, `Schedule`, `tuple[int, ...]`, a `Literal`, `None`, or a union of these.
    """
    return field(default=default, metadata={"help": help, "limits": limits})


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of every algorithm's config. A subclass is a frozen dataclass of `setting`s."""

    name: ClassVar[str]  # on the command line

    def __init_subclass__(cls, name: str | None = None) -> None:
        inherited = {member.name: member.type for member in fields(cls)}
        for key, value in vars(cls).items():
            is_setting = isinstance(value, Field) or key in inherited
            if is_setting and key not in get_annotations(cls):
                default = value.default if isinstance(value, Field) else value
                kind = re.sub(
                    r"(\w+\.)+\b", "", formatannotation(inherited.get(key, type(default)))
                )
                raise BellmarkError(
                    f"{cls.__name__} sets {key} without a type, which would have no effect. "
                    f"Write it with its type, as in {key}: {kind} = {default!r}."
                )
        dataclass(frozen=True, kw_only=True)(cls)
        for member in fields(cls):
            if isinstance(member.type, str):  # from __future__ import annotations
                member.type = get_type_hints(cls)[member.name]
        if name is not None:
            cls.name = name

    def __new__(cls, *unnamed: Any, **given: Any) -> Self:
        known = [member.name for member in fields(cls)]
        listed = f" Its settings are {', '.join(known)}." if known else " It has none."
        if unnamed:
            raise BellmarkError(f"{cls.__name__} takes its settings by name.{listed}")
        for name in given:
            if name not in known:
                hint = keyword_hint(name, known) or listed
                raise BellmarkError(f"{cls.__name__} has no setting {name!r}.{hint}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for member in fields(self):
            where = f"{type(self).__name__}'s {member.name}"
            kinds, limits = _kinds(member.type), member.metadata.get("limits", {})
            value = getattr(self, member.name)
            if isinstance(value, Schedule) and Schedule not in kinds:
                others = ", ".join(it.name for it in fields(self) if Schedule in _kinds(it.type))
                raise BellmarkError(
                    f"{where} is the schedule {value}, but it cannot change during a run. Give one "
                    "value." + (others and f" These settings take a schedule: {others}.")
                )
            object.__setattr__(self, member.name, _checked(where, value, kinds, **limits))

    def __str__(self) -> str:
        """Return the text that `configured` reads back: the name and whatever is not a default."""
        changed = [
            f"{member.name}={_format_value(getattr(self, member.name))}"
            for member in fields(self)
            if getattr(self, member.name) != member.default
        ]
        return f"{self.name}:{','.join(changed)}" if changed else self.name

    @classmethod
    def describe(cls) -> list[tuple[str, Any, str]]:
        """Return each setting's name, default and help."""
        return [(it.name, it.default, it.metadata.get("help", "")) for it in fields(cls)]


def configured(algorithm: object, known: Iterable[type[_Config]]) -> _Config:
    """Return the config meant by a config, its class, or text such as "sarsa:step_size=0.1"."""
    by_name = {name_in(config.name): config for config in known}
    if isinstance(algorithm, type) and issubclass(algorithm, Settings):
        algorithm = algorithm()
    if isinstance(algorithm, tuple(by_name.values())):
        return cast(_Config, algorithm)
    typed, _, rest = str(algorithm).partition(":")
    name = name_in(algorithm)
    if not isinstance(algorithm, str) or name not in by_name:
        hint = suggestion(name, by_name) if name not in by_name else ""
        if name in ALGORITHMS and name_in(ALGORITHMS[name]) in by_name:
            hint = f" Did you mean {ALGORITHMS[name]!r}?"
        raise BellmarkError(
            f"There is no algorithm {typed!r} that can be used here.{hint} "
            f"The choices are {', '.join(by_name)}."
        )
    parts = [part.partition("=")[::2] for part in rest.split(",") if part.strip()]
    return by_name[name](
        **{key.strip().replace("-", "_"): parse_value(text) for key, text in parts}
    )


def name_in(algorithm: object) -> str:
    """Return the name of the algorithm that a config, its class or its text stands for."""
    is_class = isinstance(algorithm, type) and issubclass(algorithm, Settings)
    typed = str(cast(Settings, algorithm).name if is_class else algorithm).partition(":")[0]
    return typed.strip().casefold().replace("_", "-")


def checked_number(name: str, value: object, **limits: float) -> float:
    """Return a finite number within the limits that `setting` takes, or raise an error."""
    return float(_checked(name, value, (float,), **limits))


def checked_count(name: str, value: object, **limits: float) -> int:
    """Like `checked_number`, for a whole number. It accepts 1e6."""
    return int(_checked(name, value, (int,), **limits))


def _kinds(annotation: Any) -> tuple[Any, ...]:
    """Return the members of a union, with each `Literal` as its values."""
    parts = get_args(annotation) or (annotation,)
    return sum((get_args(it) if get_origin(it) is Literal else (it,) for it in parts), ())


def _checked(name: str, value: Any, kinds: tuple[Any, ...], **limits: float) -> Any:
    """Return the value as exactly one of the kinds, so that each config compiles only once."""

    def allowed(number: Any) -> bool:
        within = (_LIMITS[limit](number, edge) for limit, edge in limits.items())
        return abs(number) < math.inf and all(within)

    if tuple[int, ...] in kinds and value is not None:
        parts = map(parse_value, value.split("x")) if isinstance(value, str) else value
        parts = parts if isinstance(parts, Iterable) else [parts]
        return tuple(
            checked_count(f"One of {name}", part, **limits) for part in parts if part != ""
        )
    if isinstance(value, Schedule):
        if Schedule in kinds and allowed(value.start) and allowed(value.end):
            return value
    elif isinstance(value, str):
        if value in kinds:
            return value
    elif isinstance(value, bool) or value is None:
        if type(value) in kinds or (value is None and None in kinds):
            return value
    elif isinstance(value, Real) and allowed(value):
        if float in kinds:
            return float(value)
        if int in kinds and (isinstance(value, Integral) or float(value).is_integer()):
            return math.floor(value)
    wanted = " or ".join(
        _KINDS.get(kind, repr(kind)) for kind in kinds if kind not in (type(None), None)
    )
    edges = " and ".join(f"{limit.replace('_', ' ')} {edge:,}" for limit, edge in limits.items())
    raise BellmarkError(f"{name} is {value!r}. It must be {wanted}{edges and ', '}{edges}.")


def _format_value(value: object) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


def parse_value(text: str) -> object:
    """Parse a setting's value from text. The config checks its type and range."""
    text = text.strip()
    for reader in (int, float, Schedule.from_text):
        with suppress(ValueError):
            return reader(text)
    return _WORDS.get(text.casefold(), text)
