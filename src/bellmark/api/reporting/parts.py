"""The parts that the reports share."""

from dataclasses import fields
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from bellmark.api.reporting.headlines import goal_text, log_cards
from bellmark.api.reporting.tables import in_own_words, sorted_by_state
from bellmark.core.learning.settings import Settings
from bellmark.core.mdp import MDP
from bellmark.core.number_text import format_value
from bellmark.core.records import named_text
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.solution import Solution
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.evaluation.result import ExactEvaluation
from bellmark.plotting.page import Page
from bellmark.store.policy_tables import policy_table

MEANINGS = {
    "regret": "regret: the exact distance from the optimum",
    "regret_bound": "the most that the policy loses: proved, or with memory at 95% confidence",
    "error": "root mean square error, against the exact values",
    "score": "evaluation score of the policy",
    "mean_return": "mean return of an episode, during training",
    "mean_reward": "mean reward of a step, during training",
}


def add_log_summary(page: Page, resampling: Resampling) -> None:
    page.cards(log_cards(resampling))
    page.note(
        "Every figure here is an estimate. A decision's count is how often the log shows it, and "
        f"its survival is the share of {resampling.resamples:,} resamples in which it stays best. "
        "No interval can allow for a rare, large loss of which the log has no trace."
    )


def add_policy(
    page: Page, result: Any, picture: Figure | None, mdp: MDP | None = None, heading: str = "Policy"
) -> None:
    table = policy_table(result)
    if picture is not None or table is not None:
        page.heading(heading)
    if picture is not None:
        page.picture(picture)
    if table is not None:
        # The page has already said where the model came from.
        table = pl.DataFrame([it for it in table if it.name != "model"])
        if table.height > 1:  # A column with nothing in it only takes room.
            table = pl.DataFrame([it for it in table if it.null_count() < table.height])
        page.table(in_own_words(sorted_by_state(table), mdp))


def choice_text(mdp: MDP, choices: SparsePolicy, state: int) -> str:
    """Name a state's action, or its actions with their probabilities."""
    _, pairs, weights = choices.part(state, state + 1)
    actions = [mdp.actions[at] for at in mdp.pair_action[pairs].tolist()]
    texts = [format_value(it, 4) if isinstance(it, float) else named_text(it) for it in actions]
    if len(texts) == 1:
        return texts[0]
    return " or ".join(
        f"{text} ({format_value(100 * weight, 3)}%)"
        for text, weight in zip(texts, weights.tolist(), strict=True)
    )


def model_fields(result: Solution | ExactEvaluation) -> dict[str, object]:
    return {
        "objective": goal_text(result),
        "tolerance": f"{result.tolerance:.2g}",
        "states": f"{len(result.mdp.states):,}",
        "state-action pairs": f"{len(result.mdp.pair_action):,}",
        "transitions": f"{result.mdp.transition_count:,}",
    }


def settings_of(config: Settings) -> dict[str, object]:
    values = {member.name: getattr(config, member.name) for member in fields(config)}
    return {name: "automatic" if value is None else value for name, value in values.items()}
