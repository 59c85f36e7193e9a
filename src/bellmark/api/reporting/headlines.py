"""The key figures of a result, which its report and its workbook share."""

import math

import numpy as np

from bellmark.api.reporting.wording import model_caveat, start_text, value_name
from bellmark.core.mdp import MDP
from bellmark.core.number_text import format_value
from bellmark.core.records import named_text
from bellmark.core.results.card import Card
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.rounding import rounded_up
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.exact.constrained.results import ConstrainedSolution
from bellmark.exact.evaluation.regret import mean_over_start
from bellmark.exact.evaluation.result import ExactEvaluation
from bellmark.exact.improvement.results import Improvement

IMPROVEMENT_TITLE = "The changes that the log supports"


def default_title(result: Solution | ExactEvaluation) -> str:
    if isinstance(result, ExactEvaluation):
        return f"The current policy{' beside the best' * (not result.mdp.is_estimated)}"
    if isinstance(result, ConstrainedSolution):
        return "The best policy within the limits"
    return "The estimated policy" if result.mdp.is_estimated else "The optimal policy"


def scope_text(result: Valuation) -> str:
    """Say over what time, and from where, a value is added up."""
    return f"{result.objective}, {start_text(result.mdp)}"


def totals_note(result: Valuation) -> str:
    where = model_caveat(result.mdp)
    return f"Every figure is added up in the same way{where}: {scope_text(result)}."


def format_interval(low: float, high: float) -> str:
    return f"{format_value(low, 4)} to {format_value(high, 4)}"


def share_text(part: float, whole: float) -> str:
    """Return a clause such as " (2.5%)", or nothing where a share would have no meaning."""
    is_known = 0 < part < 10 * abs(whole) < math.inf
    return f" ({format_value(100 * part / abs(whole), 2)}%)" if is_known else ""


def value_card(mdp: MDP | None, value: float) -> Card:
    return Card(value_name(mdp).capitalize(), value, start_text(mdp))


def log_cards(resampling: Resampling) -> list[Card]:
    mdp, counts = resampling.solution.mdp, resampling.counts
    acting = np.flatnonzero(counts)
    rarest = acting[counts[acting].argmin()]
    left_out = mdp.notes["logged"] - mdp.notes["counts"].sum()
    unused = f"{left_out:,} left out as rare or unfinished; {mdp.notes['gaps']:,} gaps"
    estimate = f"around an estimate of {format_value(resampling.mean)}, {resampling.where}"
    interval = format_interval(*resampling.interval)
    return [
        Card("Logged steps", int(mdp.notes["logged"]), unused),
        Card(
            "Count of the rarest decision",
            int(counts[rarest]),
            f"in {named_text(mdp.states[rarest])}",
        ),
        Card(f"95% interval of the {value_name(mdp)}", interval, estimate),
    ]


def grid_cards(result: Valuation) -> list[Card]:
    if (accuracy := result.grid_accuracy) is None:
        return []
    meaning = "an estimate of the largest error in any value, from the model on every second node"
    share = max(end.share for end in accuracy.ends)
    return [
        Card("Grid error", accuracy.error_text, meaning),
        Card("Most time at one end of the grid", f"{share:.1%}", accuracy.ends_text),
    ]


def error_card(result: Solution | ExactEvaluation) -> Card:
    bound = f"≤ {rounded_up(result.error_bound):.2g}"
    caveat = "" if result.converged else ", but NOT within the tolerance"
    if result.mdp.is_estimated:
        return Card("Solver's error", bound, f"in the estimated model{caveat}")
    if result.mdp.grid is not None:
        return Card("Solver's error", bound, f"in the grid's own model only{caveat}")
    name = "Distance from the optimum" if isinstance(result, Solution) else "Solver's error"
    return Card(name, bound, f"proved{caveat}")


def solution_cards(solution: Solution) -> list[Card]:
    mdp, value = solution.mdp, mean_over_start(solution.mdp, solution.values)
    return [
        Card(value_name(mdp).capitalize(), value, scope_text(solution)),
        error_card(solution),
        Card("States", len(mdp.states), f"and {len(mdp.actions):,} actions"),
    ]


def evaluation_cards(evaluation: ExactEvaluation) -> list[Card]:
    mdp, regret = evaluation.mdp, evaluation.regret
    meaning = f"{value_name(mdp)}, {scope_text(evaluation)}"
    change = (
        f"{'less cost' if mdp.minimize else 'more reward'}{share_text(regret, evaluation.mean)}"
    )
    if evaluation.grid_error is not None and regret < evaluation.grid_error:
        change += ", which is less than the grid error"
    return [
        Card("Current policy", evaluation.mean, meaning),
        Card("Best policy", mean_over_start(mdp, evaluation.best.values), meaning),
        Card("The change is worth", regret, change if regret else "no policy does better"),
    ]


def improvement_cards(better: Improvement) -> list[Card]:
    mdp, (low, high) = better.mdp, better.interval
    baseline = f"estimated {value_name(mdp)}, {better.where}"
    gain = f"{better.confidence_text} interval {format_interval(low, high)}"
    return [
        Card("Current practice", better.baseline_value, baseline),
        Card(
            f"Expected {'saving' if mdp.minimize else 'gain'}",
            better.improvement,
            gain if better.changed_states else "nothing changes",
        ),
        Card("States that change", int(better.changed_states), f"of {len(mdp.states):,}"),
    ]


def price_text(mdp: MDP) -> str:
    return f"the change in {value_name(mdp)} for each unit by which the limit is loosened"
