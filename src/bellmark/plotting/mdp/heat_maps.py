"""The policy and the values over two parts of the state, repeated for the values of the others."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import (
    BoundaryNorm,
    Colormap,
    LinearSegmentedColormap,
    ListedColormap,
    Normalize,
)
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bellmark.core.arrays import Bools, Floats
from bellmark.core.errors import BellmarkError
from bellmark.plotting.mdp.panels import Panels
from bellmark.plotting.mdp.parts import MAX_NAMES, Part
from bellmark.plotting.mdp.plot_data import PlotData
from bellmark.plotting.style import (
    FAINT,
    INK,
    PALETTE,
    colour_bar,
    new_figure,
    ordered_colours,
    style_axes,
    value_colours,
    value_range,
)

_MAX_COLUMNS, _MAX_ROWS = 7, 8  # of small multiples
_MAX_LISTED = 12  # values of a part that the user may ask for
_SPARSEST = 50  # cells for each state. With more, the states are drawn as points.
_PROBABILITY = colormaps["Blues"]
_SIGNED = LinearSegmentedColormap.from_list("signed", ["#b8430f", "#fdf8ec", "#1d5c8c"])


class _Scale(NamedTuple):
    """A number for each state, and its colours."""

    name: str
    numbers: Floats
    norm: Normalize
    colours: Colormap
    label_bar: Callable[[Colorbar], object] = lambda bar: None

    def add_bar(self, figure: Figure, axes: Any, label: str, aspect: float = 28) -> None:
        mappable = ScalarMappable(self.norm, self.colours)
        self.label_bar(colour_bar(figure, mappable, axes, label, aspect))


def draw_heat_maps(data: PlotData, panels: Panels, x: Part, y: Part) -> Figure:
    """Draw a heat map for each part of the action, and one for the value."""
    scales, (x, y) = _scales(data, panels), _axes(x, y)
    columns = 2 if len(scales) == 4 else min(len(scales), 3)
    rows = math.ceil(len(scales) / columns)
    figure = new_figure(data.title, max(4.7 * columns, 6), 3.5 * rows + 0.4)
    for number, scale in enumerate(scales, 1):
        axes = figure.add_subplot(rows, columns, number)
        _heat_map(axes, x, y, scale, np.ones(len(x.positions), bool), MAX_NAMES)
        scale.add_bar(figure, axes, "")
        style_axes(axes, x.name, y.name, grid=False)
        axes.set_title(scale.name, loc="left", fontsize=11)
    return figure


def draw_small_multiples(
    data: PlotData, panels: Panels, x: Part, y: Part, listed: list[Part], others: list[Part]
) -> Figure:
    """Repeat the heat maps across the values of a third part, and down those of a fourth.

    All the values of the `listed` parts are drawn. Of the `others`, as many are drawn as fit.
    """
    if len(listed) > 2 or any(len(part.levels) > _MAX_LISTED for part in listed):
        raise BellmarkError(f"at may list up to {_MAX_LISTED} values, for up to two parts.")
    count = len(panels.actions) + len(panels.probabilities) + 1
    room = [_MAX_COLUMNS, max(_MAX_ROWS // count, 1), *[1] * len(others)]
    is_shown = np.ones(len(x.positions), bool)
    facets: list[list[tuple[str, Bools]]] = []
    notes: list[str] = []
    # The parts that get least room are settled first, so the rest are chosen among what is left.
    for at, part in reversed([*enumerate(listed + others)]):
        levels = part.levels if at < len(listed) else _sample(part.take(is_shown), room[at])
        is_shown &= np.isin(part.positions, levels)
        if len(levels) == 1:
            notes.insert(0, f"{part.name} = {part.text(levels[0])}")
            continue
        facets.insert(
            0, [(f"{part.name} = {part.text(it)}", part.positions == it) for it in levels]
        )
        if len(levels) < len(part.levels):
            notes.insert(0, f"{len(levels)} of the {len(part.levels):,} values of {part.name}")
    across, down = (facets + [[("", is_shown)]] * 2)[:2]
    if notes:
        joint = ", " if "\nAt " in data.title else "\nAt "
        data = replace(data, title=f"{data.title}{joint}{', '.join(notes)}")

    scales, (x, y) = _scales(data, panels, is_shown), _axes(x, y)
    rows, height = len(scales) * len(down), 2.2 if len(scales) * len(down) <= 3 else 1.65
    figure = new_figure(data.title, max(2.1 * len(across) + 2, 7.2), height * rows + 1.2)
    grid = figure.subplots(rows, len(across), sharex=True, sharey=True, squeeze=False)
    for scale, block in zip(scales, np.split(grid, len(scales)), strict=True):
        cells = zip(block.flat, product(down, across), strict=True)
        for axes, ((row_name, in_row), (column_name, in_column)) in cells:
            _heat_map(axes, x, y, scale, is_shown & in_row & in_column, 8)
            style_axes(axes, x.name, f"{row_name}\n{y.name}".strip(), grid=False)
            axes.label_outer()
            if axes in block[0]:
                axes.set_title(column_name, fontsize=10, color=INK)
        scale.add_bar(
            figure,
            list(block.flat),
            scale.name.replace("probability of ", "probability of\n"),
            14 * len(down),
        )
    return figure


def _sample(part: Part, count: int) -> Floats:
    """Return evenly spread values. A single one is that of most states, or else the middle one."""
    levels, sizes = np.unique(part.positions[~np.isnan(part.positions)], return_counts=True)
    if count == 1:
        fullest: Floats = levels[sizes == sizes.max()]
        return fullest[[(len(fullest) - 1) // 2]]
    return levels[:: math.ceil((len(levels) - 1) / (count - 1)) or 1]


def _scales(data: PlotData, panels: Panels, is_shown: Bools | None = None) -> list[_Scale]:
    """Return the colours of each panel, which span the states that are shown."""

    def shown(part: Part) -> Part:
        return (
            part
            if is_shown is None
            else part._replace(positions=np.where(is_shown, part.positions, np.nan))
        )

    def in_percent(bar: Colorbar) -> None:
        bar.ax.yaxis.set_major_formatter(PercentFormatter(1))

    name, values, _ = shown(panels.value)
    return [
        *(_action_scale(shown(part)) for part in panels.actions),
        *(
            _Scale(
                f"probability of {it.name}", it.positions, Normalize(0, 1), _PROBABILITY, in_percent
            )
            for it in panels.probabilities
        ),
        _Scale(name, values, *value_colours(values, data.mdp.minimize)),
    ]


def _action_scale(part: Part) -> _Scale:
    used = part.levels
    colours: Colormap
    if not part.categories and len(used) and used[0] < 0 <= used[-1]:  # such as selling and buying
        colours, norm = _SIGNED, Normalize(-np.abs(used).max(), np.abs(used).max())
    else:
        colours, norm = ordered_colours(), Normalize(*value_range(used))
    if not 0 < len(used) <= MAX_NAMES:
        return _Scale(
            part.name, part.positions, norm, colours, lambda bar: part.set_ticks(bar.ax.yaxis)
        )
    if part.categories and len(used) <= len(PALETTE):
        bands = ListedColormap(PALETTE[: len(used)])
    else:
        bands = ListedColormap(
            colours(norm(used) if colours is _SIGNED else np.linspace(0, 1, len(used)))
        )

    def name_bands(bar: Colorbar) -> None:
        step = 1 if part.categories or len(used) <= 9 else 2
        bar.set_ticks(range(0, len(used), step), labels=[*map(part.text, used[::step])])
        bar.minorticks_off()

    ranks = np.where(np.isnan(part.positions), np.nan, np.searchsorted(used, part.positions))
    norm = BoundaryNorm(np.arange(len(used) + 1) - 0.5, len(used))
    return _Scale(part.name, ranks, norm, bands, name_bands)


def _axes(x: Part, y: Part) -> tuple[Part, Part]:
    return (_spaced(y), _spaced(x)) if x.name == "row" else (_spaced(x), _spaced(y))


def _spaced(part: Part) -> Part:
    """Give a few unevenly spaced values a cell of equal size each."""
    levels = part.levels
    gaps = np.diff(levels)
    if part.categories or not 2 < len(levels) <= MAX_NAMES or gaps.max() < 1.01 * gaps.min():
        return part
    ranks = np.where(np.isnan(part.positions), np.nan, np.searchsorted(levels, part.positions))
    return Part(part.name, ranks, [*map(part.text, levels)])


def _heat_map(
    axes: Axes, x: Part, y: Part, scale: _Scale, is_shown: Bools, most_names: int
) -> None:
    placed = is_shown & ~np.isnan(x.positions + y.positions)
    xs, ys, numbers = x.levels, y.levels, scale.numbers[placed]
    across, up = x.positions[placed], y.positions[placed]
    style: dict[str, Any] = {"norm": scale.norm, "cmap": scale.colours, "rasterized": True}
    x.set_scale(axes.xaxis, axes.set_xscale)
    y.set_scale(axes.yaxis, axes.set_yscale)
    axes.set_facecolor(FAINT)
    if len(xs) * len(ys) > _SPARSEST * len(x.positions):
        axes.scatter(across, up, 9, numbers, linewidths=0, **style)
    else:
        table = np.full((len(ys), len(xs)), np.nan)
        table[np.searchsorted(ys, up), np.searchsorted(xs, across)] = numbers
        axes.pcolormesh(x.edges, y.edges, table, **style)
    x.set_ticks(axes.xaxis, most_names)
    y.set_ticks(axes.yaxis, most_names)
    axes.yaxis.set_inverted(y.name == "row")
