"""The parts that the reports share."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from bellmark.api.reporting.headlines import log_cards, price_text, totals_note
from bellmark.api.reporting.tables import in_own_words, sorted_by_state
from bellmark.api.reporting.wording import RARE_LOSS, goal_text
from bellmark.core.learning.settings import Settings
from bellmark.core.mdp import MDP
from bellmark.core.number_text import format_value
from bellmark.core.records import named_text
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.constrained.results import ConstrainedSolution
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
        + RARE_LOSS
    )


def add_measures(page: Page, result: Valuation, totals: Mapping[str, Mapping[str, float]]) -> None:
    """Show the model's measures, with a column for each policy, and any limits on them."""
    mdp = result.mdp
    if not mdp.measures:
        return
    columns = {name: list(map(format_value, it.values())) for name, it in totals.items()}
    heading, note = "Measures", totals_note(result)
    if isinstance(result, ConstrainedSolution):
        heading = "Limits"
        _, _, limits, prices = zip(*result.measure_rows(), strict=True)
        columns |= {"limit": list(limits), "price": list(map(format_value, prices))}
        rivals = "deterministic policies" if result.deterministic else "all policies"
        note += (
            f" A price is {price_text(mdp)}. The optimum is the best of {rivals} within the limits."
        )
        if len(result.table.mixed()):
            note += f" This policy mixes {result.mixing_text}: it chooses at random there."
    page.heading(heading)
    page.table(pl.DataFrame({"measure": list(mdp.measures), **columns}), numeric=list(columns))
    page.note(note)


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
        "objective": goal_text(result.mdp, result.objective),
        "tolerance": f"{result.tolerance:.2g}",
        "states": f"{len(result.mdp.states):,}",
        "state-action pairs": f"{len(result.mdp.pair_action):,}",
        "transitions": f"{result.mdp.transition_count:,}",
    }


def settings_of(config: Settings) -> dict[str, object]:
    values = {member.name: getattr(config, member.name) for member in fields(config)}
    return {name: "automatic" if value is None else value for name, value in values.items()}
