"""Choosing and drawing the figure for a model or a result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

from matplotlib.figure import Figure
from polars import DataFrame

from bellmark.core.controller import FiniteController
from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.pomdp import POMDP
from bellmark.core.results.comparison import Comparison
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.run import Run
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.system.paths import PathLike
from bellmark.core.trees.rule import Rule
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.exact.improvement.results import Improvement
from bellmark.io.writing.files import atomic_write, check_output
from bellmark.plotting.charts.backtest import draw_backtest
from bellmark.plotting.charts.changes import draw_changes
from bellmark.plotting.charts.convergence import draw_convergence, draw_sweeps
from bellmark.plotting.charts.curves import (
    diagnostics_of,
    draw_comparison,
    draw_diagnostics,
    draw_run,
    draw_runs,
)
from bellmark.plotting.charts.frontier import draw_frontier
from bellmark.plotting.charts.regret_by_leaves import draw_regret_by_leaves
from bellmark.plotting.charts.returns import Simulated, draw_returns
from bellmark.plotting.mdp.diagram import MAX_ACTIONS, draw_diagram
from bellmark.plotting.mdp.grid import draw_grid
from bellmark.plotting.mdp.plot_data import PlotData, plot_data
from bellmark.plotting.mdp.policy import draw_policy, has_axes
from bellmark.plotting.mdp.slices import At
from bellmark.plotting.mdp.timeline import draw_timeline, has_timeline
from bellmark.plotting.mdp.transitions import draw_transitions
from bellmark.plotting.mdp.values import draw_values
from bellmark.plotting.pomdp.bounds import draw_bounds
from bellmark.plotting.pomdp.graph import MAX_NODES, draw_graph
from bellmark.plotting.pomdp.regions import draw_regions, has_regions
from bellmark.plotting.style import set_title, short_number
from bellmark.pomdp.solution import POMDPSolution
from bellmark.problems.trading.backtest import Backtest

PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")

# The kind of plot for each type of result that is not drawn state by state.
_RESULT_PLOTS: dict[type, tuple[str, Callable[[Any], Figure]]] = {
    Run: ("curve", draw_run),
    dict: ("curve", draw_runs),
    Comparison: ("curve", draw_comparison),
    Backtest: ("curve", draw_backtest),
    Rule: ("regret", draw_regret_by_leaves),
    Improvement: ("changes", draw_changes),
    Simulated: ("returns", draw_returns),
    FiniteController: ("graph", draw_graph),
    DataFrame: ("frontier", draw_frontier),
}
_STATE_PLOTS = {
    "grid": draw_grid,
    "policy": draw_policy,
    "diagram": draw_diagram,
    "values": draw_values,
    "transitions": draw_transitions,
}
KINDS = (
    *_STATE_PLOTS,
    "graph",
    "beliefs",
    "timeline",
    "convergence",
    "sweeps",
    "curve",
    "diagnostics",
    "returns",
    "regret",
    "changes",
    "frontier",
)
_SLICED_KINDS = ("policy", "timeline")
_FEW_STATES, _FEW_NUMBERS = 10, 5


@runtime_checkable
class _HasOrigin(Protocol):
    @property
    def origin(self) -> str: ...


@runtime_checkable
class _HasResampling(Protocol):
    @property
    def resampling(self) -> Resampling | None: ...


def plot(
    result: Any, kind: str | None = None, *, time: int | None = None, at: At | None = None
) -> Figure:
    """Draw a model or a result on a new figure, which is not registered with pyplot.

    Args:
        result: An `MDP`; a solution, evaluation, improvement, run, comparison, backtest or
            frontier; or `{label: run}`, for several learning curves.
        kind: Such as "grid", "policy" or "convergence". By default, the one that suits the result.
        time: For a finite-horizon solution, the time step to draw.
        at: Draw only the states whose parts have these values, as in `{"hour": 18}`. A list of
            values gives a panel for each. For a part that is a real number, the nearest is taken.
    """
    result = result.mdp if isinstance(result, POMDP) else result
    has_times = isinstance(result, POMDPSolution) and result.objective.horizon
    if time is not None and not (has_times or isinstance(result, HorizonSolution)):
        raise BellmarkError("time= is only for a finite-horizon solution. Leave it out.")
    available: dict[str, Callable[[], Figure]] = {
        name: partial(draw, result)
        for result_type, (name, draw) in _RESULT_PLOTS.items()
        if isinstance(result, result_type)
    }
    if isinstance(result, Run) and diagnostics_of(result):
        available["diagnostics"] = partial(draw_diagnostics, result)
    if isinstance(result, POMDPSolution):
        available, time = _belief_plots(result, time), None
    if available and kind is None and not at:
        return _add_log_summary(next(iter(available.values()))(), result)
    data = plot_data(result, time)
    if data is not None:
        data = replace(data, at=at)
        available |= _state_plots(result, data)
        kind = kind or _default_kind(result if time is None else None, data)
    if at and (data is None or (kind in available and kind not in _SLICED_KINDS)):
        raise BellmarkError(
            f"at= is for the kinds {' and '.join(_SLICED_KINDS)}, of a model or of a result that "
            "has a policy over its states. Leave it out."
        )
    if not available:
        raise BellmarkError(
            f"Cannot plot a {type(result).__name__}. Give an MDP, or what solve, evaluate, learn "
            "or compare returns."
        )
    if kind not in available:
        raise BellmarkError(
            f"There is no plot {kind!r} of {result!r}."
            f"{'' if kind in KINDS else suggestion(kind, available)} "
            f"Its kinds are {', '.join(available)}."
        )
    return _add_log_summary(available[kind](), result if time is None else result.at(time))


def plot_states(result: Any, at: At | None = None) -> Figure | None:
    """Draw a result's policy in the way that suits its states, if it has states to draw."""
    if at:
        return plot(result, at=at)
    if (data := plot_data(result, None)) is None:
        return None
    return plot(result, _default_kind(result, data))


def save_plot(result: Any, path: PathLike, at: At | None = None) -> None:
    """Write a plot atomically, in the format given by the file's extension."""
    check_output(path, PICTURE_SUFFIXES)
    figure = plot(result, at=at)
    with atomic_write(path) as draft:
        figure.savefig(draft, dpi=150)


def _add_log_summary(figure: Figure, result: Any) -> Figure:
    """If the model was estimated from a log, put its size and interval above the title."""
    source = result.mdp if isinstance(result, Valuation) else result
    if not (origin := source.origin if isinstance(source, _HasOrigin) else ""):
        return figure
    lines = origin.capitalize().replace(" (", "\n(").splitlines()
    if isinstance(result, _HasResampling) and (resampling := result.resampling):
        mean, low, high = map(short_number, (resampling.mean, *resampling.interval))
        lines[0] += f" (rarest decision: {resampling.counts[resampling.counts > 0].min():,})"
        measure = "Cost" if resampling.solution.mdp.minimize else "Value"
        lines.append(f"{measure} {mean}, 95% interval {low} to {high}")
    width, height = figure.get_size_inches()
    figure.set_size_inches(max(width, 6.4), height + 0.2 * len(lines))
    set_title(figure, "\n".join([*lines, figure.get_suptitle()]))
    return figure


def _belief_plots(solution: POMDPSolution, time: int | None) -> dict[str, Callable[[], Figure]]:
    """Return the plots with the one that suits the solution first."""
    plots = {
        "graph": partial(draw_graph, solution.controller),
        "beliefs": partial(draw_regions, solution, time),
        "convergence": partial(draw_bounds, solution),
    }
    nodes = len(solution.controller.nodes)
    if time is not None or (has_regions(solution) and nodes > _FEW_STATES):
        return {"beliefs": plots["beliefs"], **plots}
    return {
        kind: plots[kind] for kind in ["graph" if nodes <= MAX_NODES else "convergence", *plots]
    }


def _state_plots(result: Any, data: PlotData) -> dict[str, Callable[[], Figure]]:
    available: dict[str, Callable[[], Figure]] = {
        name: partial(draw, data) for name, draw in _STATE_PLOTS.items()
    }
    if isinstance(result, HorizonSolution):
        available["timeline"] = partial(draw_timeline, result, data)
    if isinstance(result, Solution):
        available["convergence"] = partial(draw_convergence, result)
        available["sweeps"] = partial(draw_sweeps, result, data)
    return available


def _default_kind(result: Any, data: PlotData) -> str:
    mdp, is_sliced = data.mdp, bool(data.at)
    if not is_sliced and data.grid is not None:
        return "grid"
    if not is_sliced and data.weights is None:
        is_small = len(mdp.states) <= _FEW_STATES and len(mdp.actions) <= MAX_ACTIONS
        return "diagram" if is_small else "transitions"
    shown, parts = data.shown, data.shown.free
    if isinstance(result, HorizonSolution) and has_timeline(shown) and result.policy.varies.any():
        return "timeline"
    is_numeric = not all(part.categories for part in parts)
    if not is_sliced and len(mdp.states) <= (_FEW_NUMBERS if is_numeric else _FEW_STATES):
        return "diagram"
    suits_axes = is_numeric or len(parts) > 1 or data.is_stochastic
    return "policy" if is_sliced or (suits_axes and has_axes(parts)) else "values"
