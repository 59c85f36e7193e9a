"""A transition diagram: the Markov chain of a policy, or a panel for each action of a model."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.plotting.mdp.plot_data import PlotData, next_state_probabilities
from bellmark.plotting.ring import MARGIN, RADIUS, draw_arrow, frame_ring, ring
from bellmark.plotting.style import (
    ACCENT,
    FAINT,
    INK,
    colour_bar,
    label_text,
    legend,
    new_figure,
    short_number,
    value_colours,
    wrap_label,
)

MAX_STATES = 24
MAX_ACTIONS = 6

_MAX_LABELLED = 60  # arrows in one panel


def draw_diagram(data: PlotData) -> Figure:
    mdp = data.mdp
    by_action = data.weights is None
    if len(mdp.states) > MAX_STATES or (by_action and len(mdp.actions) > MAX_ACTIONS):
        raise BellmarkError(
            f"A diagram shows at most {MAX_STATES} states, and for an unsolved model "
            f"{MAX_ACTIONS} actions. This model has {len(mdp.states):,} and "
            f"{len(mdp.actions):,}. Leave out kind=, or use kind='transitions'."
        )
    figure = _draw_panels(data, ring(len(mdp.states)))
    if mdp.start is not None:
        legend(figure, {"start": Line2D([], [], ls="", marker="o", ms=9, mfc="none", mec=ACCENT)})
    return figure


def _draw_panels(data: PlotData, positions: Floats) -> Figure:
    mdp = data.mdp
    width, height = np.ptp(positions, axis=0) + 2 * MARGIN
    if data.weights is not None:
        figure = new_figure(data.title, max(width + 1.1, 5.4), height + 0.7)
        _draw_policy(figure, data, positions)
        return figure
    columns = 2 if len(mdp.actions) == 4 else min(max(len(mdp.actions), 1), 3)
    rows = max(math.ceil(len(mdp.actions) / columns), 1)
    figure = new_figure(data.title, max(width * columns, 4), (height + 0.35) * rows + 0.6)
    for action, name in enumerate(mdp.actions):
        axes = figure.add_subplot(rows, columns, action + 1)
        _draw_action(axes, data, action, positions)
        if len(mdp.actions) > 1:
            axes.set_title(label_text(name), color=INK, fontsize=12)
    return figure


def _draw_policy(figure: Figure, data: PlotData, positions: Floats) -> None:
    mdp, axes = data.mdp, figure.add_subplot()
    scale = ScalarMappable(*value_colours(data.values, mdp.minimize))
    taken = [data.taken(state) for state in range(len(positions))]
    notes = []
    for value, pairs in zip(data.values, taken, strict=True):
        names = [label_text(mdp.actions[mdp.pair_action[pair]], 14) for pair in pairs]
        action = [] if len(mdp.actions) < 2 else names if len(names) <= 3 else ["mixed"]
        action = [f"action {name}" if name.isdigit() else name for name in action]
        if len(action) > 1:
            action = [*map("{} {:.0%}".format, action, pairs.values())]
        notes.append("\n".join([*action, short_number(value)]))
    colours = scale.to_rgba(data.values)
    colours[~np.isfinite(data.values)] = to_rgba(FAINT)
    _draw_chain(axes, data, positions, taken, notes, colours)
    colour_bar(figure, scale, axes, data.value_name)


def _draw_action(axes: Axes, data: PlotData, action: int, positions: Floats) -> None:
    mdp = data.mdp
    taken = [
        {pair: 1.0 for pair in mdp.pairs_of(state) if mdp.pair_action[pair] == action}
        for state in range(len(positions))
    ]
    word = "cost" if mdp.minimize else "reward"
    notes = [
        "".join(f"{word} {short_number(mdp.sign * mdp.pair_reward[pair])}" for pair in pairs)
        for pairs in taken
    ]
    _draw_chain(
        axes, data, positions, taken, notes, ["#dcefe9" if pairs else FAINT for pairs in taken]
    )


def _draw_chain(
    axes: Axes,
    data: PlotData,
    positions: Floats,
    taken: list[dict[int, float]],
    notes: list[str],
    colours: Any,
) -> None:
    """Draw the states, with a red rim for start states and a double rim for terminal ones."""
    mdp = data.mdp
    for state, (x, y) in enumerate(positions):
        starts = mdp.start is not None and mdp.start[state] > 0
        rim = {"edgecolor": ACCENT if starts else INK, "linewidth": 2 if starts else 1}
        axes.add_patch(Circle((x, y), RADIUS, facecolor=colours[state], **rim))
        if data.is_terminal[state]:
            axes.add_patch(Circle((x, y), RADIUS + 0.05, fill=False, **rim))
        name = wrap_label(mdp.states[state], 11, 2)
        middle = y + 0.07 * (len(notes[state].splitlines()) - len(name))
        style: dict[str, Any] = {"ha": "center", "color": INK, "fontsize": 8.5}
        axes.text(x, middle, "\n".join(name), va="bottom", fontweight="bold", **style)
        axes.text(x, middle - 0.02, notes[state], va="top", **style)

    links = [
        (state, next_state, probability)
        for state, pairs in enumerate(taken)
        for next_state, probability in next_state_probabilities(mdp, pairs).items()
    ]
    for state, next_state, probability in links:
        is_labelled = len(links) <= _MAX_LABELLED and probability < 1 - 1e-9
        text = short_number(probability) if is_labelled else ""
        draw_arrow(axes, positions[state], positions[next_state], 0.6 + 1.6 * probability, text)
    frame_ring(axes, positions)
