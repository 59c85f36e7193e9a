"""The policy and the values against a state of one or two parts."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.label_parts import action_parts
from bellmark.core.table_policy import NO_ACTION
from bellmark.plotting.mdp.parts import Part
from bellmark.plotting.mdp.plot_data import PlotData
from bellmark.plotting.style import (
    FAINT,
    PALETTE,
    colour_bar,
    new_figure,
    ordered_colours,
    short_number,
    style_axes,
    value_colours,
)

_MAX_NAMES = 16  # along an axis or a colour bar
_MAX_CELLS = 4_000_000
_MAX_ACTION_PARTS = 5


def has_axes(data: PlotData) -> bool:
    """Tell whether the states can be laid out along one axis or two."""
    parts = data.parts
    if len(parts) > 2 or any(len(part.categories or ()) > _MAX_NAMES for part in parts):
        return False
    return math.prod(len(np.unique(part.positions)) for part in parts) <= _MAX_CELLS


def draw_policy(data: PlotData) -> Figure:
    if not has_axes(data):
        raise BellmarkError(
            "This plot needs states that are numbers or pairs of numbers, and the states are "
            f"{data.mdp.states!r}. Leave out kind=, or use kind='values'."
        )
    if len(data.parts) == 1:
        return draw_lines(data, data.parts[0])
    return draw_panels(data, data.parts[0], data.parts[1], chosen_action_parts(data))


def chosen_action_parts(data: PlotData) -> list[Part]:
    """Return each part of the action that the policy takes in each state."""
    if data.weights is None or len(data.mdp.actions) < 2:
        return []
    return [
        part._replace(
            name=f"most likely {part.name}" if data.is_stochastic else part.name,
            positions=np.where(data.choices == NO_ACTION, np.nan, part.positions[data.choices]),
        )
        for part in map(Part.of, action_parts(data.mdp)[:_MAX_ACTION_PARTS])
    ]


def draw_lines(data: PlotData, x: Part) -> Figure:
    """Draw a panel for each part of the action, above one for the value."""
    shown = [*chosen_action_parts(data), Part(data.value_name, data.values)]
    figure = new_figure(data.title, 7.2, 1.2 + 1.9 * len(shown))
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    order = np.argsort(x.positions)
    for axes, part in zip(panels, shown, strict=True):
        is_value = part is shown[-1]
        heights = part.positions[order]
        axes.plot(
            x.positions[order],
            np.where(np.isinf(heights), np.nan, heights),
            color=PALETTE[2 if is_value else 0],
            drawstyle="default" if is_value else "steps-mid",
            linestyle="none" if x.categories else "-",
            linewidth=1.8,
            marker="o" if len(order) <= 60 else "",
            markersize=4.5,
        )
        style_axes(axes, x.name if is_value else "", part.name)
        axes.margins(y=0.1)
        if not is_value:
            _set_ticks(axes.yaxis, part)
    _set_ticks(panels[-1].xaxis, x)
    figure.align_ylabels()
    if infinite := np.count_nonzero(np.isinf(data.values)):
        panels[-1].set_title(f"Not drawn: {infinite:,} infinite", loc="right", fontsize=9)
    return figure


def draw_panels(data: PlotData, x: Part, y: Part, actions: list[Part]) -> Figure:
    """Draw a heat map for each part of the action, and one for the value."""
    count = len(actions) + 1
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = new_figure(data.title, max(4.7 * columns, 6), 3.5 * rows + 0.4)
    for number, part in enumerate([*actions, None], 1):
        axes = figure.add_subplot(rows, columns, number)
        if part is None:
            norm, colours = value_colours(data.values, data.mdp.minimize)
            mesh = _heat_map(axes, x, y, data.values, cmap=colours, norm=norm)
            colour_bar(figure, mesh, axes, "")
        else:
            _action_map(figure, axes, x, y, part)
        style_axes(axes, x.name, y.name, grid=False)
        axes.set_title(data.value_name if part is None else part.name, loc="left", fontsize=11)
    return figure


def _action_map(figure: Figure, axes: Axes, x: Part, y: Part, part: Part) -> None:
    used = np.unique(part.positions[~np.isnan(part.positions)])
    if not 0 < len(used) <= _MAX_NAMES:
        mesh = _heat_map(axes, x, y, part.positions, cmap=ordered_colours())
        _set_ticks(colour_bar(figure, mesh, axes, "").ax.yaxis, part)
        return
    if part.categories and len(used) <= len(PALETTE):
        colours = ListedColormap(PALETTE[: len(used)])
    else:
        colours = ListedColormap(ordered_colours()(np.linspace(0, 1, len(used))))
    ranks = np.where(np.isnan(part.positions), np.nan, np.searchsorted(used, part.positions))
    bands = BoundaryNorm(np.arange(len(used) + 1) - 0.5, len(used))
    bar = colour_bar(figure, _heat_map(axes, x, y, ranks, cmap=colours, norm=bands), axes, "")
    names = [
        part.categories[int(level)] if part.categories else short_number(level) for level in used
    ]
    bar.set_ticks(range(len(used)), labels=names)
    bar.minorticks_off()


def _heat_map(axes: Axes, x: Part, y: Part, numbers: Floats, **colours: Any) -> QuadMesh:
    placed = ~np.isnan(x.positions + y.positions)
    xs, columns = np.unique(x.positions[placed], return_inverse=True)
    ys, rows = np.unique(y.positions[placed], return_inverse=True)
    table = np.full((len(ys), len(xs)), np.nan)
    table[rows, columns] = numbers[placed]
    axes.set_facecolor(FAINT)
    mesh = axes.pcolormesh(_edges(xs), _edges(ys), table, rasterized=True, **colours)
    _set_ticks(axes.xaxis, x)
    _set_ticks(axes.yaxis, y)
    return mesh


def _edges(centres: Floats) -> Floats:
    gaps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    padded = np.concatenate([centres[:1] - gaps[0], centres, centres[-1:] + gaps[-1]])
    return (padded[1:] + padded[:-1]) / 2


def _set_ticks(axis: Axis, part: Part) -> None:
    known = part.positions[~np.isnan(part.positions)]
    if part.categories:
        used = np.unique(known).astype(int)
        used = used[:: len(used) // _MAX_NAMES + 1]
        axis.set_ticks(used, labels=[part.categories[place] for place in used])
    elif not (known % 1).any():
        axis.set_major_locator(
            MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
