"""The report on a solution."""

import numpy as np

from bellmark.api.reporting.headlines import default_title, error_card, grid_cards, solution_cards
from bellmark.api.reporting.improvement import add_improvement
from bellmark.api.reporting.measures import measures_of
from bellmark.api.reporting.parts import add_log_summary, add_measures, add_policy, model_fields
from bellmark.api.reporting.rule import RuleChoice, add_rule
from bellmark.api.reporting.wording import goal_text
from bellmark.core.number_text import format_value
from bellmark.core.results.resampling import in_model
from bellmark.core.results.solution import Solution
from bellmark.core.trees.rule import Rule
from bellmark.plotting.mdp.slices import At
from bellmark.plotting.page import Page
from bellmark.plotting.plot import plot, plot_states


def solution_page(solution: Solution, title: str | None, at: At | None, leaves: RuleChoice) -> Page:
    mdp, history = solution.mdp, solution.history
    subtitle = f"Solved for the {goal_text(mdp, solution.objective)}{in_model(mdp.origin)}."
    page = Page(title or default_title(solution), subtitle)
    if solution.resampling:
        add_log_summary(page, solution.resampling)
        add_improvement(page, solution)
        _add_measures(page, solution, add_rule(page, solution, leaves or 0))
    else:
        page.cards(grid_cards(solution))
        page.cards(solution_cards(solution))
        _add_measures(page, solution, add_rule(page, solution, leaves))
    heading = "The best policy in the estimated model" if mdp.is_estimated else "Policy"
    add_policy(page, solution, plot_states(solution, at), mdp, heading)
    if sum(0 < entry.error_bound < np.inf for entry in history) > 1:
        page.heading("Convergence")
        page.picture(plot(solution, "convergence"))
    page.heading("Settings")
    _, bound, meaning = error_card(solution)
    page.fields(
        model_fields(solution)
        | {
            "solver's error": f"{bound} {meaning}" if solution.resampling else None,
            "methods": ", ".join(dict.fromkeys(entry.method for entry in history)) or None,
            "seconds": format_value(history[-1].seconds, 2) if history else None,
        }
    )
    return page


def _add_measures(page: Page, solution: Solution, rule: Rule | None) -> None:
    totals = {"best policy": measures_of(solution, solution.policy)}
    if rule is not None:
        totals["with the rule"] = measures_of(solution, rule)
    add_measures(page, solution, totals)
