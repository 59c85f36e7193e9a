"""The policy and the values against the parts of the state."""

from dataclasses import replace

from matplotlib.figure import Figure

from bellmark.core.errors import BellmarkError
from bellmark.plotting.mdp.heat_maps import draw_heat_maps, draw_small_multiples
from bellmark.plotting.mdp.lines import draw_lines
from bellmark.plotting.mdp.panels import panels_of
from bellmark.plotting.mdp.parts import Part
from bellmark.plotting.mdp.plot_data import PlotData
from bellmark.plotting.mdp.slices import Slice
from bellmark.plotting.style import PALETTE

_MAX_CATEGORIES = 50  # of a state with one part
_LONG_AXIS = 30  # Lines read better than a heat map that is this long and only a few rows high.
_MAX_PROBABILITY_MAPS = 5


def has_axes(parts: list[Part]) -> bool:
    """Tell whether the states can be laid out along axes."""
    return len(parts) > 1 or len(parts[0].categories or ()) <= _MAX_CATEGORIES


def draw_policy(data: PlotData) -> Figure:
    shown = data.shown
    free, listed = shown.free, shown.listed
    if not (listed or shown.notes or has_axes(free)):
        raise BellmarkError(
            "This plot needs states that are numbers or have parts, and the states are "
            f"{data.mdp.states!r}. Leave out kind=, or use kind='values'."
        )
    data = with_notes(data, shown)
    if len(free) == 1 and not listed:
        return draw_lines(data, panels_of(data, shown.states, len(PALETTE)), free[0])
    panels = panels_of(data, shown.states, _MAX_PROBABILITY_MAPS)
    by_length = sorted(range(len(free)), key=lambda at: -len(free[at].levels))
    x, *others = [free[at] for at in by_length] + listed
    if len(others) == 1:
        is_numeric = not any(part.categories for part in [x, *panels.actions])
        is_long = bool(listed) or len(x.levels) >= _LONG_AXIS
        if is_numeric and is_long and len(others[0].levels) <= len(PALETTE):
            return draw_lines(data, panels, x, others[0])
        x, y = free + listed
        return draw_heat_maps(data, panels, x, y)
    if len(free) > 1:
        x, y = (free[at] for at in sorted(by_length[:2]))
        return draw_small_multiples(data, panels, x, y, listed, [free[at] for at in by_length[2:]])
    return draw_small_multiples(data, panels, x, listed[0], listed[1:], [])


def with_notes(data: PlotData, shown: Slice) -> PlotData:
    """Say in the title which states are shown."""
    return (
        replace(data, title=f"{data.title}\nAt {', '.join(shown.notes)}") if shown.notes else data
    )
