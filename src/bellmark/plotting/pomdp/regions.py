"""A policy over two or three states, as the regions of belief in which it takes each action."""

import math
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.tri import Triangulation

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.label_parts import state_parts
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import BeliefBatch
from bellmark.core.records import named_text
from bellmark.plotting.style import INK, MUTED, PALETTE, label_text, legend, new_figure, style_axes
from bellmark.pomdp.solution import POMDPSolution

_LINE_POINTS, _TRIANGLE_SIDE = 1001, 160
_CORNERS = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])


def has_regions(solution: POMDPSolution) -> bool:
    return np.count_nonzero(solution.pomdp.is_live) in (2, 3)


def draw_regions(solution: POMDPSolution, time: int | None) -> Figure:
    pomdp, live = solution.pomdp, np.flatnonzero(solution.pomdp.is_live)
    if not has_regions(solution):
        raise BellmarkError(
            f"Regions of belief are drawn for 2 or 3 states that are not terminal, and the model "
            f"has {len(live):,}. Use kind='graph' or kind='convergence'."
        )
    title = "The action for each belief" + f", at time {time or 0}" * bool(
        solution.objective.horizon
    )
    figure = new_figure(title, 6.4, 4.2 if len(live) == 2 else 6.1)
    axes, names = (
        figure.add_subplot(),
        [_state_name(pomdp.mdp, it) for it in live.tolist()],
    )
    draw = _draw_line if len(live) == 2 else _draw_triangle
    start = np.zeros(len(pomdp.states))
    start[pomdp.live_start.state] = pomdp.live_start.probability
    used, place = draw(axes, solution, time or 0, names, start[live])
    entries: dict[str, object] = {
        label_text(named_text(pomdp.actions[action])): Patch(color=action_colour(action))
        for action in used
    }
    style: dict[str, Any] = {
        "color": "white",
        "markeredgecolor": INK,
        "markersize": 15,
        "clip_on": False,
    }
    marker = axes.plot(*place, "*", zorder=5, **style)[0]
    legend(figure, entries | {"the start": marker})
    return figure


def action_colour(action: int) -> str:
    """Return a colour that is light enough for dark lines and text."""
    return to_hex(tuple(0.55 + 0.45 * np.array(to_rgb(PALETTE[action % len(PALETTE)]))))


def _state_name(mdp: MDP, index: int) -> str:
    state = mdp.states[index]
    is_bare = isinstance(state, Real)
    return label_text(f"{state_parts(mdp)[0].name} {state}" if is_bare else named_text(state), 24)


def _action_values(solution: POMDPSolution, shares: Floats, time: int) -> Floats:
    owner, place = np.nonzero(shares)
    state = np.flatnonzero(solution.pomdp.is_live)[place]
    beliefs = BeliefBatch(len(shares), owner, state, shares[owner, place])
    return solution.policy.action_values(beliefs, time)


def _draw_line(
    axes: Axes, solution: POMDPSolution, time: int, names: list[str], start: Floats
) -> tuple[Integers, Floats]:
    """Draw the value against the belief, over a band of colour for each action."""
    mdp, share = solution.pomdp.mdp, np.linspace(0, 1, _LINE_POINTS)
    values = _action_values(solution, np.column_stack([1 - share, share]), time)
    (used, chosen), best = (
        np.unique(values.argmax(1), return_inverse=True),
        mdp.sign * values.max(1),
    )
    changes = np.flatnonzero(np.diff(chosen))
    ends = np.r_[0, (share[changes] + share[changes + 1]) / 2, 1]
    for low, high, action in zip(ends, ends[1:], chosen[np.r_[0, changes + 1]], strict=False):
        axes.axvspan(low, high, color=action_colour(used[action]), lw=0)
    axes.plot(share, best, color=INK, lw=2)
    axes.set_xlim(0, 1)
    style_axes(axes, f"probability of {names[1]}", "cost" if mdp.minimize else "value", grid=False)
    top = axes.secondary_xaxis("top")
    top.set_xticks(ends[1:-1], [f"{end:.2f}" for end in ends[1:-1]], color=INK, fontsize=9)
    top.spines[:].set_visible(False)
    return used, np.array([start[1], np.interp(start[1], share, best)])


def _draw_triangle(
    axes: Axes, solution: POMDPSolution, time: int, names: list[str], start: Floats
) -> tuple[Integers, Floats]:
    """Draw each belief at the mean of the corners, weighted by its probabilities."""
    rest, third = np.tril_indices(_TRIANGLE_SIDE + 1)
    shares = np.column_stack([_TRIANGLE_SIDE - rest, rest - third, third]) / _TRIANGLE_SIDE
    values = _action_values(solution, shares, time)
    used, mesh = np.unique(values.argmax(1)), Triangulation(*(shares @ _CORNERS).T)
    spread = np.ptp(values[np.isfinite(values)]) or 1.0
    values = np.maximum(values, values.max(1, keepdims=True) - spread)
    for action in used[::-1]:  # Of equal actions the first is taken, so it goes on top.
        lead = values[:, action] - values[:, used[used != action]].max(1, initial=values.min() - 1)
        levels = [-1e-9 * spread, lead.max() + spread]
        axes.tricontourf(mesh, lead, levels, colors=[action_colour(action)], antialiased=True)
    for at, (corner, name) in enumerate(zip(_CORNERS, names, strict=True)):
        others = np.delete(_CORNERS, at, axis=0)
        for share in np.arange(0.2, 0.9, 0.2):
            axes.plot(*(share * corner + (1 - share) * others).T, color="white", lw=0.7)
        shift = (0, 12 if at == 2 else -18)
        axes.annotate(name, corner, shift, textcoords="offset points", ha="center", color=INK)
    note = "A corner is certainty.\nThe lines are 0.2 apart."
    axes.text(0, 0.8, note, color=MUTED, fontsize=9)
    axes.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.07, 0.94))
    axes.set_axis_off()
    return used, start @ _CORNERS
