"""The report on a solution."""

import numpy as np
import polars as pl

from bellmark.api.reporting.parts import add_log_summary, add_policy, value_card
from bellmark.core.results.grid_accuracy import GridAccuracy
from bellmark.core.results.rounding import rounded_up
from bellmark.core.results.solution import Solution
from bellmark.exact.constrained.results import ConstrainedSolution
from bellmark.exact.evaluation.regret import mean_over_start
from bellmark.plotting.mdp.slices import At
from bellmark.plotting.page import Card, Page, format_value
from bellmark.plotting.plot import plot, plot_states


def default_title(solution: Solution) -> str:
    if isinstance(solution, ConstrainedSolution):
        return "The best policy within the limits"
    return "The estimated policy" if solution.mdp.is_estimated else "The optimal policy"


def _add_grid_summary(page: Page, accuracy: GridAccuracy) -> None:
    meaning = "an estimate of the largest error in any value, from the model on every second node"
    share = max(end.share for end in accuracy.ends)
    page.cards(
        [
            Card("Grid error", accuracy.error_text, meaning),
            Card("Most time at one end of the grid", f"{share:.1%}", accuracy.ends_text),
        ]
    )


def _add_limits(page: Page, solution: ConstrainedSolution) -> None:
    page.heading("Limits")
    columns = ["measure", "total", "limit", "price"]
    page.table(pl.DataFrame(solution.measure_rows(), columns, orient="row"))
    rivals = "deterministic policies" if solution.deterministic else "all policies"
    page.note(
        "A price is the change in value for each unit of slack. The optimum is the best of "
        f"{rivals} within the limits, from the start. This policy mixes {solution.mixing_text}."
    )


def solution_page(solution: Solution, title: str | None, at: At | None) -> Page:
    mdp, history = solution.mdp, solution.history
    objective = f"{'least cost' if mdp.minimize else 'most reward'}, {solution.objective}"
    within = f", in a model {mdp.origin}" * mdp.is_estimated
    page = Page(title or default_title(solution), f"Solved for the {objective}{within}.")
    bound = f"≤ {rounded_up(solution.error_bound):.2g}"
    caveat = "" if solution.converged else ", but NOT within the tolerance"
    if solution.resampling:
        add_log_summary(page, solution.resampling)
    else:
        distance = Card("Distance from the optimum", bound, f"proved{caveat}")
        if solution.grid_accuracy is not None:
            _add_grid_summary(page, solution.grid_accuracy)
            distance = Card("Solver's error", bound, f"in the grid's own model only{caveat}")
        page.cards(
            [
                value_card(mdp, mean_over_start(mdp, solution.values)),
                distance,
                Card("States", f"{len(mdp.states):,}", f"and {len(mdp.actions):,} actions"),
            ]
        )
    if isinstance(solution, ConstrainedSolution):
        _add_limits(page, solution)
    add_policy(page, solution, plot_states(solution, at))
    if sum(0 < entry.error_bound < np.inf for entry in history) > 1:
        page.heading("Convergence")
        page.picture(plot(solution, "convergence"))
    page.heading("Settings")
    page.fields(
        {
            "objective": objective,
            "solver's error": f"{bound} in the estimated model{caveat}" if within else None,
            "tolerance": f"{solution.tolerance:.2g}",
            "methods": ", ".join(dict.fromkeys(entry.method for entry in history)) or None,
            "seconds": format_value(history[-1].seconds, 2) if history else None,
            "state-action pairs": f"{len(mdp.pair_action):,}",
            "transitions": f"{mdp.transition_count:,}",
        }
    )
    return page
