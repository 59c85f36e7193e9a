"""The report on an improvement: the changes to current practice that a log supports."""

from typing import Any

from bellmark.api.improve import DEFAULT_CONFIDENCE
from bellmark.api.reporting.headlines import IMPROVEMENT_TITLE, improvement_cards
from bellmark.api.reporting.parts import add_policy
from bellmark.api.reporting.tables import in_own_words, sorted_by_state
from bellmark.api.reporting.wording import goal_text
from bellmark.core.errors import BellmarkError
from bellmark.core.results.valuation import Valuation
from bellmark.exact.improvement.results import Improvement
from bellmark.exact.improvement.solver import improve_policy
from bellmark.plotting.page import Page


def improvement_page(improvement: Improvement, title: str | None) -> Page:
    mdp = improvement.mdp
    page = Page(title or IMPROVEMENT_TITLE, f"The model was {mdp.origin}.")
    _add_changes(page, improvement)
    add_policy(page, improvement, None, mdp, "The whole policy")
    page.heading("Settings")
    goal = goal_text(mdp, improvement.objective)
    page.fields({"objective": goal, "confidence": improvement.confidence_text})
    return page


def add_improvement(page: Page, result: Valuation, baseline: Any = None) -> None:
    """Show what the log supports changing in a policy, by default the one that made the log."""
    page.heading(IMPROVEMENT_TITLE)
    try:
        found = improve_policy(result.mdp, result.objective, baseline, DEFAULT_CONFIDENCE, 0)
    except BellmarkError as error:
        page.note(f"They cannot be found. {error}")
    else:
        _add_changes(page, found)


def _add_changes(page: Page, improvement: Improvement) -> None:
    page.cards(improvement_cards(improvement))
    if improvement.changed_states:
        page.table(in_own_words(sorted_by_state(improvement.changes), improvement.mdp))
        page.note(
            "Change these decisions, and keep the others. The baseline is current practice. A "
            "count is how often the log shows a decision, and the advantage is the estimated gain "
            "from taking the new action once."
        )
    else:
        page.note("Keep to current practice: the log is not enough to support any change.")
    if count := len(improvement.unlogged):
        page.note(f"In {count:,} state{'s' * (count > 1)} the log lacks the action, so it is kept.")
