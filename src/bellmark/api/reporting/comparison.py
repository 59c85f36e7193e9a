"""The report on a comparison."""

from dataclasses import replace
from typing import Any

import polars as pl

from bellmark.api.reporting.headlines import format_interval
from bellmark.api.reporting.parts import MEANINGS, settings_of
from bellmark.core.number_text import format_value
from bellmark.core.results.comparison import Comparison
from bellmark.core.system.forks import fork_safe
from bellmark.plotting.page import Page, setting_text
from bellmark.plotting.plot import plot

_MAX_CURVES = 12


def comparison_page(comparison: Comparison, title: str | None) -> Page:
    measure, count, name = comparison.headline, comparison.seed_count, comparison.problem
    smaller_is_better = measure in ("regret", "regret_bound", "error")
    frame = fork_safe(pl.DataFrame.sort)(
        comparison.to_frame(),
        measure,
        descending=not smaller_is_better,
        nulls_last=True,
        maintain_order=True,
    )
    page = Page(
        title or f"{frame.height:,} algorithm{'s' * (frame.height > 1)}{name and ' on '}{name}",
        f"Each ran {count:,} time{'s' * (count > 1)} for {comparison.steps[-1]:,} steps. The "
        "figures are means over those runs, with 95% bootstrap intervals.",
    )
    if comparison.origin:
        page.note(f"The model was {comparison.origin}. Every figure and interval takes it as true.")
    page.heading("At the end")
    measures = sorted(comparison.measures, key=lambda one: one != measure)
    columns = {one: [_with_interval(row, one) for row in frame.to_dicts()] for one in measures}
    page.table(pl.DataFrame({"algorithm": frame["algorithm"], **columns}), numeric=measures)
    is_known = not comparison.origin
    meaning = MEANINGS[measure] if is_known else f"{measure.replace('_', ' ')} in that model"
    page.note(f"The first figure is the {meaning}.")
    if comparison.scoring:
        page.note(comparison.scoring)
    if is_known and not smaller_is_better:
        page.note("The distance from the optimum was not measured.")
    page.heading("Learning")
    plotted = set(frame["algorithm"][:_MAX_CURVES])
    results = {label: it for label, it in comparison.results.items() if label in plotted}
    page.picture(plot(replace(comparison, results=results, grid=())))
    if frame.height > _MAX_CURVES:
        page.note(f"These are the first {_MAX_CURVES} rows of the table.")
    page.table(comparison.curves, folded_as="The learning curves as a table")
    page.heading("Settings")
    seeds = comparison.seeds
    is_range = len(seeds) > 2 and seeds == tuple(range(seeds[0], seeds[0] + count))
    listed = f"{seeds[0]} to {seeds[-1]}" if is_range else ", ".join(map(str, seeds))
    page.fields(
        {"problem": name or None, "objective": comparison.objective, "seeds": listed or None}
    )
    texts = [
        ", ".join(
            [one.name, *(f"{key}={setting_text(it)}" for key, it in settings_of(one).items())]
        )
        for one in comparison.algorithms.values()
    ]
    if texts:
        page.table(pl.DataFrame({"algorithm": list(comparison.algorithms), "settings": texts}))
    return page


def _with_interval(row: dict[str, Any], measure: str) -> str:
    mean, low, high = (row[measure + end] for end in ("", "_low", "_high"))
    return format_value(mean, 4) + ("" if low is None else f"\n({format_interval(low, high)})")
