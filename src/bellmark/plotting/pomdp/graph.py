"""A controller as a graph: its nodes are actions, and its arrows are observations."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from bellmark.core.controller import ANY, FiniteController
from bellmark.core.errors import BellmarkError
from bellmark.core.records import named_text
from bellmark.plotting.pomdp.regions import action_colour
from bellmark.plotting.ring import MARGIN, RADIUS, draw_arrow, frame_ring, ring
from bellmark.plotting.style import ACCENT, INK, label_text, legend, new_figure, wrap_label

MAX_NODES = 20
_MAX_LISTED = 3  # observations on one arrow


def draw_graph(controller: FiniteController) -> Figure:
    action, count = controller.graph.action, len(controller.nodes)
    if count > MAX_NODES:
        raise BellmarkError(
            f"A graph shows at most {MAX_NODES} nodes, and this controller has {count:,}. Solve "
            "with a larger tolerance for a smaller one, or read its to_frame()."
        )
    arrows = _arrows(controller)
    positions = ring(count)[np.argsort(_around(arrows, count))]
    width, height = np.ptp(positions, axis=0) + 2 * MARGIN
    figure = new_figure(
        "The action at each node, and where each observation leads", max(width, 6), height + 0.7
    )
    axes = figure.add_subplot()
    for node, (x, y) in enumerate(positions):
        colour = action_colour(action[node])
        rim = (
            {"edgecolor": INK, "linewidth": 1} if node else {"edgecolor": ACCENT, "linewidth": 2.5}
        )
        axes.add_patch(Circle((x, y), RADIUS, facecolor=colour, **rim))
        name = "\n".join(wrap_label(named_text(controller.actions[action[node]]), 11, 2))
        axes.text(x, y, name, ha="center", va="center", color=INK, fontsize=9, fontweight="bold")
        number = label_text(controller.nodes[node], 10)
        axes.text(x, y + 0.32, number, ha="center", va="center", color=INK, fontsize=7)
    for (source, target), text in arrows.items():
        draw_arrow(axes, positions[source], positions[target], 1.1, text)
    frame_ring(axes, positions)
    legend(figure, {"start": Line2D([], [], ls="", marker="o", ms=9, mfc="none", mec=ACCENT)})
    return figure


def _arrows(controller: FiniteController) -> dict[tuple[int, int], str]:
    """Return the label of each arrow. A node's only arrow needs none."""
    by_node: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for source, seen, target in np.column_stack(controller.graph[1:]).tolist():
        name = "other" if seen == ANY else label_text(named_text(controller.observations[seen]), 16)
        by_node[source][target].append(name)
    return {
        (source, target): _listed(names) if len(targets) > 1 else ""
        for source, targets in by_node.items()
        for target, names in targets.items()
    }


def _listed(names: list[str]) -> str:
    if len(names) > _MAX_LISTED:
        names = [*names[: _MAX_LISTED - 1], f"and {len(names) - _MAX_LISTED + 1} more"]
    return "\n".join(names)


def _around(arrows: dict[tuple[int, int], str], count: int) -> list[int]:
    """Order the nodes around the ring, moving one at a time while that shortens the arrows."""
    ends = np.array(list(arrows), np.int64).reshape(-1, 2)

    def length(order: list[int]) -> int:
        apart = abs(np.diff(np.argsort(order)[ends]))
        return int(np.minimum(apart, count - apart).sum())

    order = list(range(count))
    while True:
        moves = [
            [*rest[:place], node, *rest[place:]]
            for node in order[1:]
            for rest in [[other for other in order if other != node]]
            for place in range(1, count)
        ]
        if (best := min([order, *moves], key=length)) is order:
            return order
        order = best
