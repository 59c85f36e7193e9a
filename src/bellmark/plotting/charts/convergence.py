"""A solver's convergence: its error bound and its values at each iteration."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.results.rounding import rounded_up
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.plotting.mdp.grid import draw_cells
from bellmark.plotting.mdp.layout import GridLayout
from bellmark.plotting.mdp.plot_data import PlotData, best_pairs, weights_of
from bellmark.plotting.style import (
    ACCENT,
    INK,
    PALETTE,
    colour_bar,
    label_text,
    legend,
    new_figure,
    ordered_colours,
    style_axes,
    value_colours,
)

_MAX_SWEEPS = 8


def draw_convergence(solution: Solution) -> Figure:
    """Draw the proved bound at each iteration, in a colour for each method that was used."""
    count, bound = max(len(solution.history), 1), rounded_up(solution.error_bound)
    title = f"Error bound {bound:.2g} after {count:,} iteration{'s' * (count > 1)}"
    is_estimated = solution.mdp.is_estimated
    figure = new_figure(title + ", for the solver only" * is_estimated, 7.2, 4.0)
    axes = figure.add_subplot(yscale="log")
    methods = np.array([step.method for step in solution.history] or ["solved directly"])
    bounds = np.array([step.error_bound for step in solution.history] or [solution.error_bound])
    # A logarithmic axis has no place for a bound of 0, so it goes at the bottom.
    bottom = min(solution.tolerance, bounds[bounds > 0].min(initial=math.inf)) / 10
    heights = np.where(np.isinf(bounds), np.nan, np.maximum(bounds, bottom))
    iterations = np.arange(1, count + 1)
    axes.plot(iterations, heights, color=INK, linewidth=0.8, alpha=0.4)
    entries = {}
    for number, method in enumerate(dict.fromkeys(methods.tolist())):
        (entries[method],) = axes.plot(
            iterations,
            np.where(methods == method, heights, np.nan),
            marker="o",
            markersize=5 if count < 80 else 2,
            color=PALETTE[number % len(PALETTE)],
        )
    if len(unproved := iterations[np.isinf(bounds)]):
        (entries["no bound yet"],) = axes.plot(
            unproved,
            np.ones(len(unproved)),
            "^",
            color=INK,
            fillstyle="none",
            transform=axes.get_xaxis_transform(),
            clip_on=False,
        )
    entries["tolerance"] = axes.axhline(
        solution.tolerance, color=ACCENT, linestyle="--", linewidth=1
    )
    axes.set_xlim(0.5 - 0.02 * count, 0.5 + 1.02 * count)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    style_axes(axes, "iteration", "solver's error bound" if is_estimated else "proved error bound")
    legend(figure, entries)
    return figure


def draw_sweeps(solution: Solution, data: PlotData) -> Figure:
    """Draw the values at iterations that are spaced geometrically, from the first to the last."""
    recorded = [
        (number, step.values)
        for number, step in enumerate(solution.history)  # The first holds the starting guess.
        if step.values is not None
    ]
    if not recorded:
        raise BellmarkError(
            "This solution kept no values from its iterations. Solve with record_values=True, "
            "and no horizon."
        )
    count = min(len(recorded), _MAX_SWEEPS)
    picks = np.maximum(np.geomspace(1, len(recorded), count).round(), np.arange(1, count + 1))
    sweeps = dict(recorded[int(pick) - 1] for pick in picks)
    title = ", then ".join(dict.fromkeys(step.method for step in solution.history))
    data = replace(data, title=f"{title.replace('-', ' ').capitalize()}, sweep by sweep")
    if solution.biases is not None:  # The values are gains.
        return _sweeps_as_lines(replace(data, value_name="gain"), sweeps)
    if data.grid is None:
        return _sweeps_as_lines(data, sweeps)
    return _sweeps_as_grids(solution, data, data.grid, sweeps)


def _sweeps_as_grids(
    solution: Solution, data: PlotData, grid: GridLayout, sweeps: dict[int, Floats]
) -> Figure:
    mdp = solution.mdp
    columns = len(sweeps) if len(sweeps) <= 4 else math.ceil(len(sweeps) / 2)
    rows = math.ceil(len(sweeps) / columns)
    height, width = grid.extent
    cell = 2.4 / max(height, width)
    size = max(columns * (width * cell + 0.1) + 1, 5.4), rows * (height * cell + 0.4) + 0.5
    figure = new_figure(data.title, *size)
    all_values = np.concatenate([values[grid.states] for values in sweeps.values()])
    scale = ScalarMappable(*value_colours(all_values, mdp.minimize))
    for panel, (number, values) in enumerate(sweeps.items(), 1):
        valuation = Valuation(mdp=mdp, objective=solution.objective, values=values)
        greedy = best_pairs(mdp, mdp.sign * valuation.pair_values(0, len(values)))
        axes = figure.add_subplot(rows, columns, panel)
        data_at = replace(data, values=values, weights=weights_of(mdp, greedy))
        draw_cells(axes, data_at, grid, scale, cell)
        axes.set_axis_off()
        axes.set_title(f"sweep {number:,}", loc="left", fontsize=10, color=INK)
    colour_bar(figure, scale, list(figure.axes), data.value_name)
    return figure


def _sweeps_as_lines(data: PlotData, sweeps: dict[int, Floats]) -> Figure:
    figure = new_figure(data.title, 7.2, 4.4)
    axes = figure.add_subplot()
    x, name = np.arange(len(data.values), dtype=float), "index of the state"
    if len(data.shown.free) == 1 and not data.shown.free[0].categories:
        name, x, _ = data.shown.free[0]
    elif len(x) <= 12:
        name = "state"
        axes.set_xticks(x, labels=map(label_text, data.mdp.states))
    order = np.argsort(x)
    colours = ordered_colours()(np.linspace(0.1, 1, len(sweeps)))
    entries = {}
    for colour, (number, values) in zip(colours, sweeps.items(), strict=True):
        (entries[f"sweep {number:,}"],) = axes.plot(x[order], values[order], color=colour)
    style_axes(axes, name, data.value_name)
    legend(figure, entries)
    return figure
