"""Reading `grid=`, and listing the states at its nodes."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, frozen
from bellmark.core.errors import ModelError
from bellmark.core.grid.nodes import Grid, GridStates
from bellmark.core.labels import Label, Labels
from bellmark.core.records import field_names, is_record, names_of
from bellmark.models.options import MOST_LABELS

_FORMS = (
    "Give an array of nodes if the state is one number. Otherwise give a tuple with an entry for "
    "each part of the state: its nodes, or None for a label."
)


def read_grid(given: Any) -> Grid:
    if not isinstance(given, tuple | list | range):
        if not np.ndim(given):
            raise ModelError(f"grid= is {given!r:.80}. {_FORMS}")
        given = np.asarray(given)
    if not len(given) or isinstance(given[0], Real):
        return Grid((_checked_nodes(given, "grid="),), is_scalar=True)
    parts = [it if it is None else _checked_nodes(it, f"grid[{at}]") for at, it in enumerate(given)]
    if all(nodes is None for nodes in parts):
        raise ModelError("grid= has no nodes, since every entry is None. Leave it out.")
    return Grid(tuple(parts), is_scalar=False)


def first_states(given: Any, seeds: Iterable[Label], limit: int) -> GridStates:
    """Return the state at every node, for each combination of labels among the seeds."""
    grid = read_grid(given)
    examples: dict[tuple[Label, ...], Label] = {}
    for seed in seeds:
        if (point := grid.point(seed)) is None:
            raise ModelError(f"The first state {seed!r} does not fit grid=. {grid.shape_rule}")
        examples.setdefault(point.labels, given if field_names(given) else seed)
    if not examples:
        if len(grid.axes) < len(grid.parts):
            raise ModelError(
                "A part of grid= is None, so give start=, from which that part's labels are found."
            )
        examples[()] = given if field_names(given) else None
    if grid.size * len(examples) > limit:
        sizes = " × ".join(f"{len(axis.nodes):,}" for axis in grid.axes)
        raise ModelError(
            f"grid= has {sizes} nodes, which make {grid.size * len(examples):,} states, and the "
            f"limit is {limit:,}. Use fewer nodes, spaced closely only where the values bend. If "
            "the model really is this large, raise max_states=."
        )
    states = [state for pair in examples.items() for state in block(grid, *pair)]
    return GridStates(grid, Labels("state", states))


def block(
    grid: Grid, labels: Sequence[Label], example: Label, nodes: Sequence[Any] = ()
) -> list[Label]:
    """Return `grid.states`, of the same class as the example."""
    states = grid.states([it.item() if isinstance(it, np.generic) else it for it in labels], nodes)
    if is_record(example):
        return [type(example)(**dict(zip(names_of(example), it, strict=True))) for it in states]
    return list(map(example._make, states) if field_names(example) else states)


def _checked_nodes(given: Any, name: str) -> Floats:
    if isinstance(given, range) and len(given) > MOST_LABELS:
        raise ModelError(f"{name} has {len(given):,} nodes, which is too many. Use fewer.")
    try:
        nodes = np.array(given, np.float64) + 0.0
    except (TypeError, ValueError):
        nodes = np.empty(0)
    if nodes.ndim != 1 or len(nodes) < 2:
        raise ModelError(f"{name} is {given!r:.80}, which is not two or more numbers. {_FORMS}")
    for at in np.flatnonzero(~np.isfinite(nodes))[:1]:
        raise ModelError(f"In {name}, node {at} is {nodes[at]}. Every node must be finite.")
    for at in np.flatnonzero(nodes[1:] <= nodes[:-1])[:1]:
        raise ModelError(
            f"{name} is not increasing: node {at} is {nodes[at]}, and node {at + 1} is "
            f"{nodes[at + 1]}. Sort the nodes and drop repeats, as numpy.unique does."
        )
    return frozen(nodes)
