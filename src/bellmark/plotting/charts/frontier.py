"""The trade-off between the value and a measure."""

import polars as pl
from matplotlib.figure import Figure

from bellmark.core.constraint import FRONTIER_COLUMNS
from bellmark.core.errors import BellmarkError
from bellmark.plotting.style import ACCENT, PALETTE, label_text, legend, new_figure, style_axes


def draw_frontier(frame: pl.DataFrame) -> Figure:
    if frame.columns[1:] != FRONTIER_COLUMNS or frame.is_empty():
        raise BellmarkError(
            "Cannot plot this DataFrame. Give one from frontier, or the result that it came from."
        )
    name, measures, values = label_text(frame.columns[0]), frame[:, 0], frame["value"]
    is_cost = (frame["price"] < 0).any()  # Slack can only help.
    best, value = ("lowest", "cost") if is_cost else ("best", "value")
    figure = new_figure(f"The {best} {value} for each limit on {name}", 7.2, 4.0)
    axes = figure.add_subplot()
    (line,) = axes.plot(measures, values, "o-", markersize=4, color=PALETTE[0])
    entries = {"deterministic policies, and mixtures between them": line}
    if (free := frame.filter(price=0)).height:
        (entries["no limit"],) = axes.plot(*free.row(0)[:2], "*", markersize=13, color=ACCENT)
    style_axes(axes, name, f"{value} from the start")
    legend(figure, entries)
    return figure
