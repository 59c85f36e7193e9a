"""Learning curves."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.results.comparison import Comparison, headline
from bellmark.core.results.run import MAIN_COLUMNS, Run
from bellmark.plotting.style import PALETTE, label_text, legend, new_figure, style_axes

_AXIS_NAMES = {
    "regret": "exact regret",
    "regret_bound": "upper bound on the regret",
    "error": "root mean square error",
    "score": "evaluation score",
    "policy_loss": "policy loss",
    "value_loss": "value loss",
    "mean_return": "mean episode return in training",
    "mean_reward": "mean reward per step in training",
}
_LINE_STYLES = ("-", "--", ":")
_FEW_POINTS = 12
_PANELS_IN_A_ROW, _MAX_PANELS = 3, 24
_LONGEST_LABEL = 80  # A grid search puts the settings at the end of its labels.


def draw_run(run: Run) -> Figure:
    measures = _columns_to_plot(run.columns)
    figure, panels = _panels(f"Learning by {label_text(run.algorithm)}", measures)
    for axes, measure in zip(panels, measures, strict=True):
        _draw_line(axes, run.columns["step"], run.columns[measure])
    return figure


def draw_runs(runs: Mapping[object, Run]) -> Figure:
    if not runs or not all(isinstance(run, Run) for run in runs.values()):
        raise BellmarkError("Cannot plot this dict. Give {label: run}, with runs from learn.")
    first, *others = (run.columns for run in runs.values())
    shared = {name: it for name, it in first.items() if all(name in other for other in others)}
    if not (measures := _columns_to_plot(shared)):
        raise BellmarkError("These runs' curves have nothing in common. Plot each by itself.")
    figure, panels = _panels("Learning curves", measures)
    lines: dict[str, Line2D] = {}
    for level, (label, run) in enumerate(runs.items()):
        for axes, measure in zip(panels, measures, strict=True):
            _draw_line(axes, run.columns["step"], run.columns[measure], level)
        _add_entry(lines, label, panels[0].lines[-1])
    legend(figure, lines)
    return figure


def diagnostics_of(run: Run) -> list[str]:
    """Return the curve's diagnostics that have any value. Self-play's are in its main plot."""
    if run.algorithm.family == "self-play":
        return []
    others = {name: it for name, it in run.columns.items() if name not in MAIN_COLUMNS}
    return [name for name, values in others.items() if np.isfinite(values).any()]


def draw_diagnostics(run: Run) -> Figure:
    names = diagnostics_of(run)[:_MAX_PANELS]
    rows, columns = -(-len(names) // _PANELS_IN_A_ROW), min(len(names), _PANELS_IN_A_ROW)
    title = f"Diagnostics of {label_text(run.algorithm)}"
    figure = new_figure(title, 1.5 + 2.8 * columns, 0.8 + 2.2 * rows)
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, place)
        style_axes(axes, "steps", label_text(name))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _draw_line(axes, run.columns["step"], run.columns[name])
    return figure


def draw_comparison(comparison: Comparison) -> Figure:
    measures = _columns_to_plot(next(iter(comparison.results.values())))
    title = f"Means of {comparison.seed_count:,} runs, with 95% intervals"
    figure, panels = _panels(title if comparison.seed_count > 1 else "One run each", measures)
    lines: dict[str, Line2D] = {}
    for level, label in enumerate(comparison.results):
        curve, (colour, _) = comparison.curve_of(label), _style(level)
        for axes, measure in zip(panels, measures, strict=True):
            mean, low, high = (curve[measure + end].to_numpy() for end in ("", "_low", "_high"))
            axes.fill_between(comparison.steps, low, high, color=colour, alpha=0.18, linewidth=0)
            _draw_line(axes, comparison.steps, mean, level)
        _add_entry(lines, label, panels[0].lines[-1])
    legend(figure, lines)
    return figure


def _add_entry(lines: dict[str, Line2D], label: object, line: Line2D) -> None:
    """Add a line to a legend's entries. Two labels may be cut to the same text."""
    name = label_text(label, _LONGEST_LABEL)
    lines[f"{name} ({len(lines) + 1})" if name in lines else name] = line


def _style(level: int) -> tuple[str, str]:
    """Return the colour and the line style of the curve at this position."""
    turn, colour = divmod(level, len(PALETTE))
    return PALETTE[colour], _LINE_STYLES[turn % len(_LINE_STYLES)]


def _columns_to_plot(columns: Mapping[str, Floats]) -> list[str]:
    """Choose the columns to plot: the policy's quality, and the reward during training."""
    rewards = {name: columns[name] for name in ("mean_return", "mean_reward") if name in columns}
    if not rewards:  # Self-play has no rewards.
        return [name for name in ("score", "policy_loss", "value_loss") if name in columns]
    first = headline(columns)
    return [first] if first in rewards or first == "error" else [first, headline(rewards)]


def _panels(title: str, measures: list[str]) -> tuple[Figure, list[Axes]]:
    figure = new_figure(title, 3 + 3.5 * len(measures), 4)
    panels = list(figure.subplots(1, len(measures), squeeze=False)[0])
    for axes, measure in zip(panels, measures, strict=True):
        style_axes(axes, "steps", _AXIS_NAMES[measure])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure, panels


def _draw_line(axes: Axes, steps: Integers, values: Floats, level: int = 0) -> None:
    """Draw the finite values, and mark each infinite one along the top."""
    colour, style = _style(level)
    is_infinite = np.isposinf(values)
    if is_infinite.any():
        heights = np.full(np.count_nonzero(is_infinite), 1.01 + 0.02 * level)
        top = axes.get_xaxis_transform()
        axes.plot(
            steps[is_infinite], heights, "^", color=colour, ms=3, transform=top, clip_on=False
        )
        axes.set_title("▲ infinite", loc="right", fontsize=8)
    known = ~np.isnan(values)  # A gap only means that no episode ended there.
    marker = "." if np.isfinite(values).sum() <= _FEW_POINTS else ""
    axes.plot(steps[known], values[known], color=colour, linestyle=style, marker=marker)
