"""The transition matrix, which shows the structure of a model of any size."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from bellmark.core.outcomes import Outcomes
from bellmark.plotting.mdp.plot_data import PlotData
from bellmark.plotting.style import colour_bar, label_text, new_figure, ordered_colours, style_axes

_MAX_PIXELS = 300  # across; beyond it, neighbouring states share one
_MAX_NAMES = 30
_MIN_PROBABILITY = 1e-4


def draw_transitions(data: PlotData) -> Figure:
    """Draw the transition probabilities under the policy, or else under a random action."""
    outcomes, states = Outcomes.of(data.mdp), data.mdp.states
    count, action_counts = len(states), np.diff(data.mdp.first_pair)
    block = -(-count // _MAX_PIXELS)
    size = -(-count // block)
    weights = 1 / np.repeat(action_counts, action_counts) if data.weights is None else data.weights
    rows, line = outcomes.stored, np.repeat(np.arange(count) // block, action_counts)
    entries = line, outcomes.rows_of(np.arange(len(line)))
    chosen = sparse.csr_array((weights, entries), (size, len(rows.reward)))
    columns = rows.probability, rows.next_state // block, rows.first_outcome
    mass = chosen @ sparse.csr_array(columns, (len(rows.reward), size))
    probabilities = mass.toarray() / np.bincount(np.arange(count) // block)[:, None]

    figure = new_figure(data.title, 6.6, 5.8)
    axes = figure.add_subplot()
    edge = size * block - 0.5
    image = axes.imshow(
        np.where(probabilities > 0, probabilities, np.nan),
        cmap=ordered_colours(),
        norm=LogNorm(
            np.clip(probabilities[probabilities > 0].min(initial=1), _MIN_PROBABILITY, 0.1), 1
        ),
        extent=(-0.5, edge, edge, -0.5),
        interpolation="nearest",
    )
    if count <= _MAX_NAMES:
        style_axes(axes, "next state", "state", grid=False)
        axes.set_xticks(range(count), labels=map(label_text, states), rotation=90)
        axes.set_yticks(range(count), labels=map(label_text, states))
    else:
        style_axes(axes, "index of the next state", "index of the state", grid=False)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    acting = "a random action" if data.weights is None else "the policy"
    colour_bar(figure, image, axes, f"probability under {acting}")
    return figure
