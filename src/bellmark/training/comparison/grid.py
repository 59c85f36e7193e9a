"""The algorithms of a comparison: labelled, and expanded over a grid of settings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import islice, product
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import keyword_hint
from bellmark.core.learning.registry import Algorithm
from bellmark.core.learning.settings import checked_number, parse_value
from bellmark.core.results.comparison_state import Variant
from bellmark.training.selection import TrainingSetup

MAX_CONFIGS = 10_000

SettingsGrid = dict[str, list[Any]]


def checked_grid(grid: object) -> SettingsGrid:
    if not isinstance(grid, Mapping | None):
        raise BellmarkError(
            f"The grid is {grid!r}. Give each setting's values, as in {{'step_size': [0.1, 0.5]}}."
        )
    checked = {}
    for name, values in (grid or {}).items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise BellmarkError(f"The grid's {name} is {values!r}. Give a list of values.")
        listed = checked[str(name).replace("-", "_")] = list(islice(values, MAX_CONFIGS + 1))
        if not listed:
            raise BellmarkError(f"The grid has no value for {name}. Give at least one.")
    return checked


def labelled(algorithms: Any, setup: TrainingSetup) -> list[tuple[str, Algorithm]]:
    """Return each algorithm's config, after the user's label or an empty one."""
    if isinstance(algorithms, Mapping):
        listed = [(str(label), one) for label, one in algorithms.items()]
    else:
        alone = isinstance(algorithms, str) or not isinstance(algorithms, Iterable)
        listed = [("", one) for one in ([algorithms] if alone else algorithms)]
    if not listed:
        raise BellmarkError("There is nothing to compare. Give at least one algorithm.")
    return [(label, setup.config_of(one)) for label, one in listed]


def discounts_in(grid: SettingsGrid, bases: list[tuple[str, Algorithm]]) -> list[float]:
    """Return the discounts to learn with, or none if the name is a setting of an algorithm."""
    if any(member.name == "discount" for _, base in bases for member in fields(base)):
        return []
    values = map(_parsed, grid.get("discount", ()))
    return [checked_number("The grid's discount", it, at_least=0, at_most=1) for it in values]


def expand_grid(
    bases: list[tuple[str, Algorithm]], grid: SettingsGrid, setup: TrainingSetup
) -> dict[str, Variant]:
    """Return by label each algorithm with each combination of the settings that it has."""
    grids = _grid_of_each([base for _, base in bases], grid)
    discounts: Sequence[float | None] = discounts_in(grid, bases) or [None]
    if len(discounts) * sum(math.prod(map(len, own.values())) for own in grids) > MAX_CONFIGS:
        raise BellmarkError(
            f"The grid has more than {MAX_CONFIGS:,} combinations. Give fewer values."
        )
    variants: dict[str, Variant] = {}
    for (label, base), own in zip(bases, grids, strict=True):
        for *values, discount in product(*own.values(), discounts):
            given = dict(zip(own, map(_parsed, values), strict=True))
            config = setup.with_discount(discount).configure(replace(base, **given))
            varied = (f"{name}={getattr(config, name)}" for name in own)
            key = ", ".join([label, *varied]) if label else str(config)
            key += "" if discount is None else f", discount={discount}"
            if variants.setdefault(key, Variant(config, discount)).config != config:
                raise BellmarkError(
                    f"Two different algorithms are both labelled {key!r}. Give them different "
                    "names, or pass a mapping from your own labels to them."
                )
    return variants


def _parsed(value: Any) -> Any:
    return parse_value(value) if isinstance(value, str) else value


def _grid_of_each(bases: list[Algorithm], grid: SettingsGrid) -> list[SettingsGrid]:
    names = [{member.name for member in fields(base)} for base in bases]
    known = sorted(set().union(*names))
    for name in sorted(grid.keys() - {*known, "discount"}):
        hint = keyword_hint(name, [*known, "discount"])
        hint = hint or f" Their settings are {', '.join(known) or 'none'}."
        raise BellmarkError(f"None of these algorithms has the grid's setting {name!r}.{hint}")
    return [{name: values for name, values in grid.items() if name in own} for own in names]
