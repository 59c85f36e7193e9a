"""The value of every state, for states of any form."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bellmark.core.arrays import Bools
from bellmark.core.records import named_text
from bellmark.core.table_policy import NO_ACTION
from bellmark.plotting.mdp.plot_data import PlotData
from bellmark.plotting.style import (
    INK,
    MUTED,
    PALETTE,
    label_text,
    legend,
    new_figure,
    short_number,
    style_axes,
    value_range,
)

_MAX_BARS = 50


def draw_values(data: PlotData) -> Figure:
    """Draw a bar for each state, or if there are many, a histogram. The colour is the action."""
    groups = _by_action(data)
    count = len(data.values)
    figure = new_figure(data.title, 7.2, 1.6 + 0.22 * count if count <= _MAX_BARS else 4.2)
    axes = figure.add_subplot()
    finite = np.isfinite(data.values)
    colours = [
        MUTED if name in ("terminal", "others") else PALETTE[n] for n, name in enumerate(groups)
    ]
    if count <= _MAX_BARS:
        for colour, members in zip(colours, groups.values(), strict=True):
            values = data.values[members]
            widths = np.where(finite[members], values, 0)
            bars = axes.barh(np.flatnonzero(members), widths, color=colour)
            axes.bar_label(bars, [*map(short_number, values)], padding=3, fontsize=8, color=INK)
        axes.set_yticks(range(count), labels=[label_text(named_text(it)) for it in data.mdp.states])
        axes.set_ylim(count - 0.4, -0.6)
        axes.margins(x=0.1)
        style_axes(axes, data.value_name, grid=False)
    else:
        stacks = [data.values[members & finite] for members in groups.values()]
        axes.hist(stacks, 50, range=value_range(data.values), stacked=True, color=colours)
        style_axes(axes, data.value_name, "states")
        if infinite := np.count_nonzero(np.isinf(data.values)):
            axes.set_title(f"Not drawn: {infinite:,} infinite", loc="right", fontsize=9)
    if len(groups) > 1:
        legend(figure, {name: Patch(color=hue) for name, hue in zip(groups, colours, strict=True)})
    return figure


def _by_action(data: PlotData) -> dict[str, Bools]:
    """Group the states by action, for the most common actions, and then the rest."""
    choices = data.choices
    if data.weights is None:
        return {"": np.ones(len(choices), bool)}
    actions, counts = np.unique(choices[choices != NO_ACTION], return_counts=True)
    common = np.sort(actions[np.argsort(-counts, kind="stable")[: len(PALETTE)]])
    groups = {}
    for action in common:
        name = f"action {label_text(named_text(data.mdp.actions[action]))}"
        # Two may be cut to the same text.
        groups[f"{name} ({action + 1})" if name in groups else name] = choices == action
    groups["others"] = ~np.isin(choices, [*common, NO_ACTION])
    groups["terminal"] = choices == NO_ACTION
    return {name: members for name, members in groups.items() if members.any()}
