"""Reading the next states that are at no known node, as arrays."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.core.grid.nodes import Grid
from bellmark.core.labels import Label
from bellmark.models.reachability.description import Description
from bellmark.models.reachability.explorer import Explorer

if TYPE_CHECKING:
    from bellmark.models.reachability.compiled import CompiledExplorer


class Points(NamedTuple):
    numbers: Floats  # [axes, points]: the real parts. NaN for a state of the wrong shape.
    group: Indices  # [points]: numbers the combinations of labels, in order of appearance
    is_terminal: Bools  # [points], by `terminal=`


def plain_points(grid: Grid, description: Description, explorer: Explorer, first: int) -> Points:
    states = explorer.states(first, explorer.state_count)
    groups: dict[tuple[Label, ...] | None, int] = {}
    points = [grid.point(state) for state in states]
    group = [groups.setdefault(it and it.labels, len(groups)) for it in points]
    misfit = (np.nan,) * len(grid.axes)
    numbers = np.array([it.numbers if it else misfit for it in points]).T.copy()
    is_terminal = np.zeros(len(points), bool)
    if description.terminal:
        for at in np.flatnonzero(np.isfinite(numbers).all(axis=0)).tolist():
            is_terminal[at] = description.checked_terminal(states[at])
    return Points(numbers, np.array(group, np.uint32), is_terminal)


def compiled_points(
    grid: Grid, description: Description, explorer: "CompiledExplorer", first: int
) -> Points:
    from bellmark.models.reachability.numbering import Numbering

    words = explorer.state_words(first)
    numbers = np.stack([words[:, axis.part] for axis in grid.axes]).view(np.float64)
    group, is_terminal = np.zeros(len(words), np.uint32), np.zeros(len(words), bool)
    if label_parts := [part for part, nodes in enumerate(grid.parts) if nodes is None]:
        labels = words.take(label_parts, axis=1)
        Numbering.of(labels[:0]).extended(labels, group)
    layout = explorer.state_layout
    if callable(description.terminal):
        try:
            _terminal_loop(description.terminal, layout)(words, is_terminal)
        except Exception:
            return plain_points(grid, description, explorer, first)  # It names the failing call.
    else:
        for row in layout.rows(list(description.terminal)):
            is_terminal |= (words == row).all(axis=1)
    return Points(numbers, group, is_terminal)


@lru_cache(maxsize=16)
def _terminal_loop(terminal: Any, layout: Any) -> Callable[..., None]:
    import numba

    from bellmark.models.reachability.compiled import compile_function

    test, (load, _) = compile_function(terminal), layout.accessors()

    def mark(words, is_terminal):  # type: ignore[no-untyped-def]
        for point in range(len(words)):
            is_terminal[point] = test(load(words, point))

    loop: Callable[..., None] = numba.njit(mark, no_cfunc_wrapper=True)
    return loop
