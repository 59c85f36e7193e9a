"""The parts that the reports share."""

from dataclasses import fields
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bellmark.core.learning.settings import Settings
from bellmark.core.mdp import MDP
from bellmark.core.records import named_text
from bellmark.core.results.resampling import Resampling
from bellmark.plotting.page import Card, Page, format_value
from bellmark.store.policy_tables import policy_table

MEANINGS = {
    "regret": "regret: the exact distance from the optimum",
    "error": "root mean square error, against the exact values",
    "score": "evaluation score of the policy",
    "mean_return": "mean return of an episode, during training",
    "mean_reward": "mean reward of a step, during training",
}


def add_log_summary(page: Page, resampling: Resampling) -> None:
    mdp, counts = resampling.solution.mdp, resampling.counts
    acting = np.flatnonzero(counts)
    rarest = acting[counts[acting].argmin()]
    left_out = mdp.notes["logged"] - mdp.notes["counts"].sum()
    unused = f"{left_out:,} left out as rare or unfinished; {mdp.notes['gaps']:,} gaps"
    estimate = f"around an estimate of {format_value(resampling.mean, 5)}, {resampling.where}"
    page.cards(
        [
            Card("Logged steps", f"{mdp.notes['logged']:,}", unused),
            Card(
                "Count of the rarest decision",
                f"{counts[rarest]:,}",
                f"in {named_text(mdp.states[rarest])}",
            ),
            Card(
                f"95% interval of the {'cost' if mdp.minimize else 'value'}",
                format_interval(*resampling.interval),
                estimate,
            ),
        ]
    )
    page.note(
        "Every figure here is an estimate. A decision's count is how often the log shows it, and "
        f"its survival is the share of {resampling.resamples:,} resamples in which it stays best. "
        "No interval can allow for a rare, large loss of which the log has no trace."
    )


def add_policy(page: Page, result: Any, picture: Figure | None) -> None:
    table = policy_table(result)
    if picture is not None or table is not None:
        page.heading("Policy")
    if picture is not None:
        page.picture(picture)
    if table is not None:
        page.table(table)


def value_card(mdp: MDP | None, value: float) -> Card:
    where = "the mean over all states" if mdp and mdp.start is None else "from the start"
    return Card("Cost" if mdp and mdp.minimize else "Value", value, where)


def settings_of(config: Settings) -> dict[str, object]:
    values = {member.name: getattr(config, member.name) for member in fields(config)}
    return {name: "automatic" if value is None else value for name, value in values.items()}


def format_interval(low: float, high: float) -> str:
    return f"{format_value(low, 4)} to {format_value(high, 4)}"
