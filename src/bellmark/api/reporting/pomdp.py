"""The reports on a solution or an evaluation in a partially observed model."""

from bellmark.api.reporting.headlines import value_card
from bellmark.api.reporting.wording import goal_text, value_name
from bellmark.core.number_text import format_value
from bellmark.core.results.card import Card
from bellmark.core.results.resampling import in_model
from bellmark.core.results.rounding import range_text, rounded_up
from bellmark.plotting.page import Page
from bellmark.plotting.plot import plot
from bellmark.plotting.pomdp.graph import MAX_NODES
from bellmark.plotting.pomdp.regions import has_regions
from bellmark.pomdp.evaluation.results import ControllerEvaluation, POMDPEvaluation
from bellmark.pomdp.solution import POMDPSolution

DEFAULT_TITLE = "The policy with the state hidden"


def pomdp_page(solution: POMDPSolution, title: str | None) -> Page:
    pomdp, nodes = solution.pomdp, len(solution.controller.nodes)
    objective = goal_text(pomdp.mdp, solution.objective)
    page = Page(title or DEFAULT_TITLE, f"Solved for the {objective}{in_model(solution.origin)}.")
    proved = "proved" + " in the estimated model only" * bool(solution.origin)
    stop = "; the search stopped before it reached the tolerance" * (not solution.converged)
    gain = format_value(rounded_up(solution.full_observation_gain, 4))
    page.cards(
        [
            Card(
                f"Best {value_name(pomdp.mdp)}",
                range_text(solution.lower, solution.upper),
                f"from the start, {proved}",
            ),
            Card(
                "Distance from the optimum",
                f"≤ {rounded_up(solution.error_bound):.2g}",
                proved + stop,
            ),
            Card(
                "With the state in view",
                solution.full_observation_value,
                f"a better sensor gains at most {gain}",
            ),
        ]
    )
    page.heading("Policy")
    if has_regions(solution):
        page.picture(plot(solution, "beliefs"))
    if nodes <= MAX_NODES:
        page.picture(plot(solution, "graph"))
    page.note(
        "Begin at node 0. Take the node's action, and go to the next node for what you observe."
    )
    page.table(solution.to_frame())
    page.heading("Convergence")
    page.picture(plot(solution, "convergence"))
    page.heading("Settings")
    sizes = {"states": pomdp.states, "actions": pomdp.actions, "observations": pomdp.observations}
    page.fields(
        {
            "objective": objective,
            "tolerance": f"{solution.tolerance:.2g}",
            "seconds": format_value(solution.history[-1].seconds, 2),
            **{name: f"{len(labels):,}" for name, labels in sizes.items()},
            "nodes of the controller": f"{nodes:,}",
        }
    )
    return page


def controller_page(evaluation: ControllerEvaluation, title: str | None) -> Page:
    mdp = evaluation.pomdp.mdp
    page = Page(title or "The current policy", f"Evaluated exactly{in_model(mdp.origin)}.")
    value = value_card(mdp, evaluation.mean)
    page.cards([value, *regret_cards(evaluation)])
    page.heading("Settings")
    page.fields(
        {"objective": evaluation.objective, "nodes of the controller": f"{evaluation.nodes:,}"}
    )
    return page


def regret_cards(evaluation: POMDPEvaluation) -> list[Card]:
    mdp = evaluation.pomdp.mdp
    where = " in the estimated model only" * bool(mdp.origin)
    certainty = "proved" if isinstance(evaluation, ControllerEvaluation) else "with 95% confidence"
    best = f"Best {value_name(mdp)}"
    return [
        Card(best, range_text(*evaluation.optimum), f"with the state hidden, proved{where}"),
        Card("Distance from the optimum", range_text(*evaluation.regret_bounds), certainty + where),
    ]
