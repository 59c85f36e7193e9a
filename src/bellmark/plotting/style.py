"""The style of all figures. It is set on each figure, never in Matplotlib's global settings."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bellmark.core.arrays import Floats

INK = "#1f2933"
MUTED = "#6b7785"
FAINT = "#e4e7eb"
ACCENT = "#d1495b"
# Safe for colour-blind readers.
PALETTE = ("#2a7ab0", "#e69f00", "#2a9d8f", "#cc79a7", "#d55e00", "#7bc4ea", "#7a5195", "#b5b83a")

# Light enough throughout for dark arrows and numbers.
_HEAT = LinearSegmentedColormap.from_list("heat", colormaps["YlGnBu"](np.linspace(0.58, 0.03, 32)))
_OUTLIER = "#9d8ec7"


def new_figure(title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained", facecolor="white")
    set_title(figure, title)
    return figure


def set_title(figure: Figure, title: str) -> None:
    figure.suptitle(title, x=0.01, ha="left", color=INK, fontsize=12, fontweight="bold")


def style_axes(axes: Axes, x: str = "", y: str = "", grid: bool = True) -> None:
    """Label the axes, and fade everything that is not data."""
    axes.set_xlabel(x, color=INK)
    axes.set_ylabel(y, color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(MUTED)
    axes.tick_params(colors=MUTED, labelsize=9)
    axes.set_axisbelow(True)
    if grid:
        axes.grid(color=FAINT)


def legend(figure: Figure, entries: dict[str, Any]) -> None:
    """Add a legend under the figure, from a mapping of labels to artists."""
    if entries:
        inches = 0.7 + 0.07 * max(map(len, entries))  # for the widest entry
        box = figure.legend(
            entries.values(),
            entries.keys(),
            loc="outside lower center",
            ncols=max(min(len(entries), 5, int(figure.get_figwidth() / inches)), 1),
            frameon=False,
            fontsize=9,
            labelcolor=INK,
        )
        for handle in box.legend_handles:  # Large markers would crowd the legend.
            if isinstance(handle, Line2D):
                handle.set_markersize(
                    min(handle.get_markersize(), 14 if handle.get_marker() == "*" else 9)
                )
                handle.set_linewidth(min(handle.get_linewidth(), 4))


def colour_bar(figure: Figure, mappable: Any, axes: Any, label: str, aspect: float = 28) -> Any:
    extend = mappable.cmap.colorbar_extend or "neither"
    bar = figure.colorbar(mappable, ax=axes, shrink=0.8, aspect=aspect, pad=0.02, extend=extend)
    bar.set_label(label, color=INK)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(colors=MUTED, labelsize=9)
    return bar


def value_colours(values: Floats, minimize: bool) -> tuple[Normalize, Colormap]:
    """Return colours that span the values, and are lightest at the best.

    A few outliers far worse than the rest get a colour of their own, so that they do not use up
    the colour scale.
    """
    sign = -1 if minimize else 1
    rewards = np.sort(sign * values[np.isfinite(values)])
    gaps = np.diff(rewards[: len(rewards) // 8 + 1])
    outliers = 0
    if (
        len(gaps)
        and gaps.max() > (rewards[-1] - rewards[0]) / 3
        and rewards[len(gaps)] < rewards[-1]
    ):
        outliers = int(gaps.argmax()) + 1
    low, high = value_range(sign * rewards[outliers:])
    colours = _HEAT.reversed() if minimize else _HEAT.copy()
    if outliers:
        colours = colours.with_extremes(**{"over" if minimize else "under": _OUTLIER})
        colours.colorbar_extend = "max" if minimize else "min"  # type: ignore[assignment]
    return Normalize(low, high), colours


def value_range(values: Floats) -> tuple[float, float]:
    """Return the range of the finite values, widened if they are all the same."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = 0.0 if high - low > 1e-9 * abs(high) else abs(high) / 10 or 1.0
    return low - margin, high + margin


def ordered_colours() -> Colormap:
    """Return colours that darken from the lowest value to the highest."""
    return LinearSegmentedColormap.from_list(
        "ordered", ["#fbe3b8", "#ec8a5e", "#a83a72", "#3b1f5e"]
    )


def label_text(label: object, max_length: int = 40) -> str:
    """Return a user's label as one short line that Matplotlib will not read as a formula."""
    text = " ".join(str(label).split())
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return text.replace("$", r"\$")


def wrap_label(label: object, width: int, max_lines: int) -> list[str]:
    """Like `label_text`, as a few narrow lines."""
    lines = textwrap.wrap(str(label), width)
    return [
        label_text(line, width)
        for line in [*lines[: max_lines - 1], " ".join(lines[max_lines - 1 :])]
        if line
    ]


def short_number(number: float) -> str:
    """Format a number with about three significant digits."""
    if not np.isfinite(number):
        return "∞" if number > 0 else "−∞" if number < 0 else ""
    text = f"{number:,.0f}" if 100 <= abs(number) < 1e6 else f"{number + 0.0:.3g}"
    return text.replace("-", "−")
