"""The policy and the values along one part of the state, with a line for each value of another."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from bellmark.plotting.mdp.panels import Panels
from bellmark.plotting.mdp.parts import Part
from bellmark.plotting.mdp.plot_data import PlotData
from bellmark.plotting.style import PALETTE, legend, new_figure, ordered_colours, style_axes

_MAX_MARKERS = 60


def draw_lines(data: PlotData, panels: Panels, x: Part, by: Part | None = None) -> Figure:
    """Draw a panel for each part of the action, above one for the value."""
    is_stacked = by is None and len(panels.probabilities) > 1
    probabilities = [
        part._replace(name=f"probability of\n{part.name}") for part in panels.probabilities
    ]
    shown = [*panels.actions, *([] if is_stacked else probabilities), panels.value]
    figure = new_figure(data.title, 7.2, 1.2 + 1.9 * (len(shown) + is_stacked))
    column = figure.subplots(len(shown) + is_stacked, sharex=True, squeeze=False)[:, 0]
    entries = _stack(column[0], x, panels.probabilities) if is_stacked else {}
    for axes, part in zip(column[is_stacked:], shown, strict=True):
        is_value = part is panels.value
        if by is None:
            _line(axes, x, part, PALETTE[2 if is_value else 0], is_value)
        else:
            for level, colour in zip(by.levels, _colours(by), strict=False):
                rows = by.positions == level
                line = _line(axes, x.take(rows), part.take(rows), colour, is_value)
                entries[f"{by.name} = {by.text(level)}"] = line
        style_axes(axes, x.name if is_value else "", part.name)
        axes.margins(y=0.1)
        if not is_value:
            part.set_ticks(axes.yaxis)
    x.set_scale(column[-1].xaxis, column[-1].set_xscale)
    x.set_ticks(column[-1].xaxis, 50 if 20 < len(x.levels) <= 50 else 20)
    figure.align_ylabels()
    legend(figure, entries)
    if infinite := np.count_nonzero(np.isinf(panels.value.positions)):
        column[-1].set_title(f"Not drawn: {infinite:,} infinite", loc="right", fontsize=9)
    return figure


def _colours(by: Part) -> Any:
    return PALETTE if by.categories else ordered_colours()(np.linspace(0.2, 1, len(by.levels)))


def _line(axes: Axes, x: Part, y: Part, colour: Any, is_value: bool) -> Any:
    order = np.argsort(x.positions)
    heights = y.positions[order]
    return axes.plot(
        x.positions[order],
        np.where(np.isinf(heights), np.nan, heights),
        color=colour,
        drawstyle="default" if is_value else "steps-mid",
        linestyle="none" if x.categories else "-",
        linewidth=1.8,
        marker="o" if len(order) <= _MAX_MARKERS or x.categories else "",
        markersize=4.5,
    )[0]


def _stack(axes: Axes, x: Part, probabilities: list[Part]) -> dict[str, Any]:
    """Stack the probabilities of the actions in each state. Return the legend's entries."""
    order = np.unique(x.positions, return_index=True)[1][: len(x.levels)]
    edges, below, entries = x.edges, np.zeros(len(order)), {}
    for part, colour in zip(probabilities, PALETTE, strict=False):
        above = below + np.nan_to_num(part.positions[order])
        axes.stairs(above, edges, baseline=below, fill=True, color=colour)
        below, entries[part.name] = above, Patch(color=colour)
    if len(order) <= _MAX_MARKERS:
        axes.vlines(edges, 0, 1, color="white", linewidth=1)
    style_axes(axes, "", "probability", grid=False)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return entries
