"""The two bounds and the gap between them, against time."""

import numpy as np
from matplotlib.figure import Figure

from bellmark.core.results.rounding import range_text
from bellmark.plotting.style import ACCENT, INK, MUTED, PALETTE, legend, new_figure, style_axes
from bellmark.pomdp.solution import POMDPSolution


def draw_bounds(solution: POMDPSolution) -> Figure:
    name = "cost" if solution.pomdp.mdp.minimize else "value"
    title = f"The best {name} from the start is {range_text(solution.lower, solution.upper)}"
    figure = new_figure(title, 9, 3.9)
    left, right = figure.subplots(1, 2, sharex=True)
    seconds, lower, upper = np.array(solution.history).T
    step = {"drawstyle": "steps-post", "marker": "o", "markevery": [-1], "markersize": 4}
    left.fill_between(seconds, lower, upper, step="post", color=PALETTE[0], alpha=0.1, lw=0)
    entries = {
        "upper bound": left.plot(seconds, upper, color=PALETTE[1], **step)[0],
        "lower bound": left.plot(seconds, lower, color=PALETTE[0], **step)[0],
        "with the state in view": left.axhline(
            solution.full_observation_value, color=MUTED, ls=":"
        ),
        "gap": right.plot(seconds, upper - lower, color=INK, **step)[0],
        "tolerance": right.axhline(solution.tolerance, color=ACCENT, ls="--", lw=1),
    }
    right.set_yscale("log")
    if seconds[-1] > 30 * seconds[0] > 0:
        right.set_xscale("log")
    style_axes(left, "seconds", name)
    style_axes(right, "seconds", "gap")
    legend(figure, entries)
    return figure
