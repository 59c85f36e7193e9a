"""Writing a result's table. A workbook is sorted by state, and has a summary sheet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from bellmark.api.reporting import headlines
from bellmark.api.reporting.measures import measures_of
from bellmark.api.reporting.tables import own_headings, sorted_by_state
from bellmark.api.reporting.wording import goal_text, model_caveat
from bellmark.core.policy import Policy
from bellmark.core.results.card import Card
from bellmark.core.results.run import Run
from bellmark.core.results.solution import Solution
from bellmark.core.system.paths import PathLike
from bellmark.core.trees.rule import Rule
from bellmark.exact.constrained.results import ConstrainedSolution
from bellmark.exact.evaluation.result import ExactEvaluation
from bellmark.exact.improvement.results import Improvement
from bellmark.io.writing.tables import write_table
from bellmark.io.writing.workbooks import Summary

_COLUMNS = {
    "time": "the step from which the row holds, until the state's next row",
    "state": "the situation in which the decision is made",
    "action": "what to do; empty where nothing is left to decide",
    "probability": "how often to take this action in this state",
    "count": "how often the log shows this decision",
    "survival": "the share of resamples of the log in which this decision stays best",
    "value_low": "the low end of the 95% interval",
    "value_high": "the high end of the 95% interval",
    "value": "what to expect from this state on, under the objective",
    "bias": "the total by which a start in this state differs from the long-run average",
    "runner_up": "the best other action",
    "runner_up_loss": "what taking the other action once would lose",
    "best_action": "what the best policy does",
    "best_value": "what to expect from this state on, under the best policy",
    "regret": "what changing to the best policy is worth, from this state",
    "if": "the first row whose condition fits the state applies",
    "then": "what to do",
}


def write_result(result: Any, frame: pl.DataFrame, path: PathLike) -> None:
    """Write a table that comes from this result, in the format of the file's extension."""
    if Path(path).suffix.lower() != ".xlsx" or isinstance(result, pl.DataFrame):
        return write_table(frame, path)
    has_actions = "action" in frame.columns
    if has_actions and isinstance(result, Solution | ExactEvaluation | Improvement | Run | Policy):
        frame = sorted_by_state(frame, sorts_words=False)  # The sheet's filters can do that.
    words: dict[str, str] = {}
    if isinstance(result, Solution | ExactEvaluation):
        title, sections = headlines.default_title(result), _sections(result)
        words = own_headings(result.mdp)
    elif isinstance(result, Improvement):
        title, words = headlines.IMPROVEMENT_TITLE, own_headings(result.mdp)
        sections = {result.mdp.origin.capitalize(): headlines.improvement_cards(result)}
    elif isinstance(result, Rule):
        title, sections = "The policy as a rule", {"Result": _rule_cards(result)}
    else:
        title, sections = "Summary", {"Result": [Card("Source", None, repr(result).strip("<>"))]}
    # A heading alone in a cell would make this sheet look like a policy's table.
    sections["Columns"] = [
        Card(f"Column {name}", words.get(name), _COLUMNS[name])
        for name in frame.columns
        if name in _COLUMNS
    ]
    name = "Policy" if has_actions or isinstance(result, Rule) else "Table"
    return write_table(frame, path, Summary(title, sections, name))


def _sections(result: Solution | ExactEvaluation) -> dict[str, list[Card]]:
    goal = Card("Objective", None, goal_text(result.mdp, result.objective))
    if result.resampling:
        totals = (
            measures_of(result, result.policy) if isinstance(result, Solution) else result.measures
        )
        return {
            "Estimated from a log": [*headlines.log_cards(result.resampling), goal],
            "Measures in the estimated model": _measure_cards(totals),
        }
    if isinstance(result, ExactEvaluation):
        cards, best = headlines.evaluation_cards(result), result.best
        measures = [
            Card(name, total, f"under the {whose} policy, added up as the value is")
            for name, best_total in measures_of(best, best.policy).items()
            for whose, total in [("current", result.measures[name]), ("best", best_total)]
        ]
    elif isinstance(result, ConstrainedSolution):
        cards = headlines.solution_cards(result)
        measures = []
        for name, total, limit, price in result.measure_rows():
            measures.append(Card(name, total, limit))
            if price is not None:
                measures.append(Card(f"Price of {name}", price, headlines.price_text(result.mdp)))
    else:
        cards = headlines.solution_cards(result)
        measures = _measure_cards(measures_of(result, result.policy))
    return {"Grid": headlines.grid_cards(result), "Result": [*cards, goal], "Measures": measures}


def _measure_cards(measures: Mapping[str, float]) -> list[Card]:
    return [Card(name, it, "added up as the value is") for name, it in measures.items()]


def _rule_cards(rule: Rule) -> list[Card]:
    mdp = rule.mdp
    return [
        *([Card("Model", None, rule.origin)] if rule.origin else []),
        headlines.value_card(mdp, rule.value),
        Card("Regret", rule.regret, f"what it loses against the full table{model_caveat(mdp)}"),
        *(Card(it.measure, rule.measures[it.measure], f"with {it}") for it in rule.constraints),
        Card("Objective", None, str(rule.objective)),
    ]
