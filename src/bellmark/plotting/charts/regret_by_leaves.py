"""What a rule loses for being small."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bellmark.core.trees.rule import Rule
from bellmark.plotting.style import ACCENT, INK, PALETTE, new_figure, short_number, style_axes

_MAX_LABELS = 12


def draw_regret_by_leaves(rule: Rule) -> Figure:
    leaves, regrets = np.array([*rule.regret_by_leaves.items()]).T
    is_finite = np.isfinite(regrets)
    figure = new_figure(f"Regret of the best rule found, {rule.objective}", 6.8, 4)
    axes = figure.add_subplot()
    style_axes(axes, "leaves", "extra cost" if rule.mdp.minimize else "reward lost")
    axes.plot(leaves[is_finite], regrets[is_finite], "o-", color=PALETTE[0], clip_on=False)
    top = 1.15 * regrets[is_finite].max(initial=0.0) or 1.0
    own = int(np.flatnonzero((regrets == rule.regret) & (leaves >= rule.leaves))[0])
    for at in {own, *np.flatnonzero(np.append(True, regrets[1:] != regrets[:-1]))}:
        if len(leaves) <= _MAX_LABELS or at == own:
            axes.annotate(
                short_number(regrets[at]) + "\n(this rule)" * bool(at == own),
                (
                    leaves[at],
                    min(regrets[at], 0.85 * top) if np.isinf(regrets[at]) else regrets[at],
                ),
                xytext=(5, 7),
                textcoords="offset points",
                color=ACCENT if at == own else INK,
                fontsize=9,
            )
    axes.plot(leaves[own], rule.regret, "o", color=ACCENT, markersize=9, clip_on=False)
    axes.set(xlim=(0.5, leaves[-1] + 0.7), ylim=(0, top))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
