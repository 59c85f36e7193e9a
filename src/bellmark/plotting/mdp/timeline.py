"""A finite-horizon policy and its values against the time and the state."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from bellmark.core.errors import BellmarkError
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.plotting.mdp.heat_maps import draw_heat_maps
from bellmark.plotting.mdp.panels import Panels, panels_of
from bellmark.plotting.mdp.parts import MAX_NAMES, Part
from bellmark.plotting.mdp.plot_data import PlotData, solution_weights
from bellmark.plotting.mdp.policy import with_notes
from bellmark.plotting.mdp.slices import Slice

# A figure has no room for more, so longer horizons and larger models are sampled evenly.
_MAX_TIMES = 200
_MAX_STATES = 1000


def has_timeline(shown: Slice) -> bool:
    state, *others = shown.free + shown.listed
    return not others and len(state.categories or ()) <= MAX_NAMES


def draw_timeline(solution: HorizonSolution, data: PlotData) -> Figure:
    shown = data.shown
    if not has_timeline(shown):
        raise BellmarkError(
            "A timeline needs states that are single numbers, or a few names. Fix the other "
            "parts with at=, or leave out kind= and choose one time with time=."
        )
    horizon, state = solution.timeline.horizon, shown.free[0]
    times = np.linspace(0, horizon - 1, min(horizon, _MAX_TIMES)).round().astype(int)
    rows = np.argsort(state.positions)[:: len(state.positions) // _MAX_STATES + 1]
    columns = []
    for at_time in map(solution.at, times.tolist()):
        weights = solution_weights(at_time)
        data_at = replace(data, mdp=at_time.mdp, values=at_time.values, weights=weights)
        panels = panels_of(data_at, shown.states[rows], 0)
        columns.append([*panels.actions, panels.value])
    *actions, value = (
        series[0]._replace(positions=np.concatenate([part.positions for part in series]))
        for series in zip(*columns, strict=True)
    )
    return draw_heat_maps(
        with_notes(replace(data, title=data.title.partition(", at time")[0]), shown),
        Panels(actions, [], value),
        Part("time", np.repeat(times, len(rows)).astype(float)),
        state.take(np.tile(rows, len(times))),
    )
