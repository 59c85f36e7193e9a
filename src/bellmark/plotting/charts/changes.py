"""The changes to a baseline that a log supports."""

import numpy as np
from matplotlib.figure import Figure

from bellmark.core.records import named_text
from bellmark.exact.improvement.results import Improvement
from bellmark.plotting.style import INK, PALETTE, label_text, new_figure, short_number, style_axes

_MAX_BARS = 30


def draw_changes(improvement: Improvement) -> Figure:
    """Draw a bar for each change, with the largest advantage first."""
    changes, mdp = improvement.change_arrays, improvement.mdp
    shown = np.argsort(-changes.advantage, kind="stable")[:_MAX_BARS]
    figure = new_figure(_title(improvement), 7.2, 1.4 + 0.35 * len(shown))
    if not len(shown):
        return figure
    axes = figure.add_subplot()
    bars = axes.barh(range(len(shown)), changes.advantage[shown], 0.7, color=PALETTE[0])
    counts = zip(changes.baseline_count[shown], changes.action_count[shown], strict=True)
    seen = [f"seen {old:,} and {new:,} times" for old, new in counts]
    axes.bar_label(bars, seen, padding=4, fontsize=9, color=INK)
    axes.set_yticks(range(len(shown)), labels=[_change_text(improvement, at) for at in shown])
    axes.invert_yaxis()
    axes.margins(x=0.5)
    gain = "saving" if mdp.minimize else "gain"
    style_axes(axes, f"estimated {gain} from one such decision", grid=False)
    if hidden := len(changes.state) - len(shown):
        axes.set_title(f"Not drawn: {hidden:,} smaller", loc="right", fontsize=9)
    return figure


def _title(improvement: Improvement) -> str:
    origin, confidence = improvement.mdp.origin.capitalize(), improvement.confidence_text
    if not improvement.changed_states:
        return f"{origin}\nNo change is supported at {confidence} confidence"
    mean, low, high = map(short_number, (improvement.improvement, *improvement.interval))
    verb = "save" if improvement.mdp.minimize else "gain"
    return f"{origin}\nThe changes {verb} {mean}, {confidence} interval {low} to {high}"


def _change_text(improvement: Improvement, at: int) -> str:
    changes, mdp = improvement.change_arrays, improvement.mdp
    labels = (
        mdp.states[changes.state[at]],
        mdp.actions[changes.baseline_action[at]],
        mdp.actions[changes.action[at]],
    )
    state, old, new = (label_text(named_text(label), 20) for label in labels)
    if improvement.objective.horizon:
        state += f", time {changes.time[at]:,} to {changes.last_time[at]:,}"
    return f"{state}: {old} → {new}"
