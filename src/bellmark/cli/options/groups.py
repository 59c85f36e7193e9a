"""Declaring options once, as the fields of a dataclass, for all the commands that take them."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, signature
from typing import Any


def expands_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is annotated with a dataclass by an option for each field."""
    declared = signature(command).parameters.values()
    groups: dict[str, Any] = {
        it.name: it.annotation for it in declared if is_dataclass(it.annotation)
    }

    @wraps(command)
    def with_options(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    shared = [it for group in groups.values() for it in signature(group).parameters.values()]
    own = [it for it in declared if it.name not in groups]
    # Typer lists arguments in this order, and a group's come before the command's own.
    ordered = [it for it in shared if it.default is it.empty] + own
    ordered += [it for it in shared if it.default is not it.empty]
    parameters = [it.replace(kind=Parameter.KEYWORD_ONLY) for it in ordered]
    # Typer reads only signatures and annotations.
    with_options.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {it.name: it.annotation for it in parameters}
    return with_options
