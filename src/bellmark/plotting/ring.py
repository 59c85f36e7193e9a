"""Nodes on a circle, and the arrows between them."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from bellmark.core.arrays import Floats
from bellmark.plotting.style import MUTED

# Lengths are in inches.
RADIUS = 0.5
MARGIN = 1.15
_SPACING = 2.3
_BEND = 0.36


def draw_arrow(axes: Axes, start: Floats, end: Floats, width: float, text: str) -> None:
    """Draw an arrow between the nodes with these centres, which may be the same."""
    is_loop = (start == end).all()
    curve = _loop(start) if is_loop else _arc(start, end)
    path = Path(curve, [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4])
    line: dict[str, Any] = {"color": MUTED, "linewidth": width, "mutation_scale": 12}
    axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", zorder=0.5, **line))
    if text:
        along = 0.5 if is_loop else 0.36
        x, y = [math.comb(3, k) * along**k * (1 - along) ** (3 - k) for k in range(4)] @ curve
        background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(x, y, text, ha="center", va="center", fontsize=8, bbox=background)


def frame_ring(axes: Axes, positions: Floats) -> None:
    low, high = positions.min(axis=0) - MARGIN, positions.max(axis=0) + MARGIN
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()


def ring(count: int) -> Floats:
    """Place the nodes clockwise on a circle, from the upper left."""
    spacing = _SPACING if count <= 6 else 0.8 * _SPACING
    radius = spacing / (2 * math.sin(math.pi / max(count, 2)))
    angles = math.pi / 2 + math.pi / count - 2 * math.pi * np.arange(count) / count
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def _arc(start: Floats, end: Floats) -> Floats:
    """Return Bézier points from rim to rim, bent to the left to clear the reverse arrow."""
    along = end - start
    length = np.hypot(*along)
    bend = _BEND / length * _rotate(along, math.pi / 2)
    if length > 1.01 * _SPACING:  # Swing towards the centre, clear of the nodes between.
        bend = bend / 2 - 0.15 * (start + end)
    first, second = start + 0.38 * along + bend, start + 0.62 * along + bend
    return np.array([_rim(start, first - start), first, second, _rim(end, second - end)])


def _loop(centre: Floats) -> Floats:
    """Return Bézier points for a loop on the side that faces out of the ring."""
    outward = centre / np.hypot(*centre)
    out, back = _rotate(outward, 0.42), _rotate(outward, -0.42)
    return np.array(
        [_rim(centre, out), centre + 1.22 * out, centre + 1.22 * back, _rim(centre, back)]
    )


def _rim(centre: Floats, direction: Floats) -> Floats:
    point: Floats = centre + (RADIUS + 0.03) * direction / np.hypot(*direction)
    return point


def _rotate(vector: Floats, angle: float) -> Floats:
    cos, sin = math.cos(angle), math.sin(angle)
    x, y = vector
    return np.array([cos * x - sin * y, sin * x + cos * y])
