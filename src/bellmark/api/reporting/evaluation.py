"""The report on an evaluation: the current policy beside the best."""

from typing import Any

import numpy as np
import polars as pl

from bellmark.api.reporting.differences import differences
from bellmark.api.reporting.headlines import (
    default_title,
    error_card,
    evaluation_cards,
    format_interval,
    grid_cards,
    totals_note,
)
from bellmark.api.reporting.improvement import add_improvement
from bellmark.api.reporting.measures import measures_of
from bellmark.api.reporting.parts import (
    add_log_summary,
    add_measures,
    add_policy,
    choice_text,
    model_fields,
)
from bellmark.api.reporting.pomdp import regret_cards
from bellmark.api.reporting.rule import RuleChoice, add_rule, rule_lines
from bellmark.api.reporting.tables import in_own_words
from bellmark.api.reporting.wording import goal_text, value_name
from bellmark.core.number_text import column_texts, format_value
from bellmark.core.results.card import Card
from bellmark.core.results.dataframes import label_columns
from bellmark.core.results.evaluation import SimulatedEvaluation
from bellmark.core.results.resampling import in_model
from bellmark.core.trees.rule import Rule
from bellmark.exact.evaluation.regret import mean_over_start
from bellmark.exact.evaluation.result import ExactEvaluation
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.plotting.mdp.slices import At
from bellmark.plotting.page import Page
from bellmark.plotting.plot import plot, plot_states
from bellmark.pomdp.evaluation.results import POMDPEvaluation
from bellmark.pomdp.solution import has_finite_weight

_MAX_DIFFERENCES = 10


def evaluation_page(
    evaluation: ExactEvaluation, title: str | None, at: At | None, leaves: RuleChoice
) -> Page:
    mdp = evaluation.mdp
    subtitle = f"Judged by the {goal_text(mdp, evaluation.objective)}{in_model(mdp.origin)}."
    page = Page(title or default_title(evaluation), subtitle)
    if evaluation.resampling:
        add_log_summary(page, evaluation.resampling)
        add_improvement(page, evaluation, evaluation.bound_policy.given)
        if leaves:
            add_rule(page, evaluation.best, leaves)
        add_measures(page, evaluation, {"current policy": evaluation.measures})
    else:
        page.cards(grid_cards(evaluation))
        cards = evaluation_cards(evaluation)
        texts = column_texts(np.array([card.figure for card in cards]))
        page.cards([card._replace(figure=it) for card, it in zip(cards, texts, strict=True)])
        if isinstance(given := evaluation.bound_policy.given, Rule):
            page.heading("The current rule")
            page.lines(rule_lines(given))
        rule = add_rule(page, evaluation.best, leaves, evaluation.regret)
        _add_side_by_side(page, evaluation, rule)
        _add_differences(page, evaluation)
        if (picture := plot_states(evaluation.best, at)) is not None:
            page.heading("The best policy")
            page.picture(picture)
    add_policy(page, evaluation, plot_states(evaluation, at), mdp, "The current policy")
    page.heading("Settings")
    _, bound, meaning = error_card(evaluation)
    page.fields({"solver's error": f"{bound}, {meaning}"} | model_fields(evaluation))
    return page


def simulation_page(evaluation: SimulatedEvaluation, title: str | None) -> Page:
    count, origin = len(evaluation.returns), evaluation.origin
    subtitle = f"Simulated for {count:,} episodes{in_model(origin)}, from seed {evaluation.seed}."
    page = Page(title or "The current policy", subtitle)
    within = (
        f"95% interval {format_interval(*evaluation.interval)}{' in that model' * bool(origin)}"
    )
    capped = f"{evaluation.capped:,} episodes were cut at {evaluation.max_steps:,} steps"
    page.cards(
        [
            Card("Mean return", evaluation.mean, within),
            Card("Mean length", float(evaluation.lengths.mean()), capped * bool(evaluation.capped)),
        ]
    )
    if isinstance(evaluation, POMDPEvaluation) and has_finite_weight(evaluation.objective):
        page.cards(regret_cards(evaluation))
    else:
        page.note("A simulation does not show how far the policy is from the best.")
    page.picture(plot(evaluation))
    page.table(evaluation.to_frame(), folded_as="The episodes as a table")
    page.heading("Settings")
    page.fields({"objective": evaluation.objective})
    return page


def _add_side_by_side(page: Page, evaluation: ExactEvaluation, rule: Rule | None) -> None:
    mdp, best = evaluation.mdp, evaluation.best
    columns = {
        "current": [evaluation.mean, *evaluation.measures.values()],
        "best": [mean_over_start(mdp, best.values), *measures_of(best, best.policy).values()],
    }
    columns["change"] = [new - old for old, new in zip(*columns.values(), strict=True)]
    columns["change"][0] = mdp.sign * evaluation.regret
    if rule is not None and rule.regret:
        columns["with the rule"] = [rule.value, *measures_of(best, rule).values()]
    elif not mdp.measures:
        return  # The cards say it all.
    # A row has one unit, so it is rounded as a whole.
    rows = [column_texts(row) for row in np.array(list(columns.values())).T]
    for row, change in zip(rows, columns["change"], strict=True):
        row[2] = "+" * (change > 0) + row[2]
    names = [value_name(mdp), *mdp.measures]
    cells = [[name, *row] for name, row in zip(names, rows, strict=True)]
    page.heading("Side by side")
    page.table(pl.DataFrame(cells, [" ", *columns], orient="row"), numeric=list(columns))
    page.note(totals_note(evaluation))


def _add_differences(page: Page, evaluation: ExactEvaluation) -> None:
    mdp, best = evaluation.mdp, evaluation.best
    amounts, times, adds_up = differences(evaluation)
    if not (count := int(np.count_nonzero(amounts > 0))):
        return
    states = np.argsort(-np.nan_to_num(amounts), kind="stable")[: min(count, _MAX_DIFFERENCES)]
    current, better = [], []
    for state, time in zip(states.tolist(), times[states].tolist(), strict=True):
        step = best.at(time) if isinstance(best, HorizonSolution) else best
        current.append(choice_text(mdp.at(time), evaluation.bound_policy.choices(time), state))
        better.append(choice_text(mdp.at(time), step.choices, state))
    shares = amounts[states] / amounts.sum() if adds_up else np.zeros(len(states))
    columns: dict[str, Any] = {
        **({"time": times[states]} if best.objective.horizon else {}),
        "current action": current,
        "best action": better,
        "loss" if adds_up else "regret": amounts[states],
        **({"share of the gap": [_percent(it) for it in shares.tolist()]} if adds_up else {}),
    }
    parts = in_own_words(pl.DataFrame(label_columns("state", mdp.states, states)), mdp)
    added = [pl.Series(name + " " * (name in parts.columns), it) for name, it in columns.items()]
    is_numeric = isinstance(mdp.actions[0], int | float)
    actions = ["current action", "best action"] if is_numeric else []
    page.heading("Where the change matters most")
    page.table(pl.DataFrame([*parts, *added]), numeric=["share of the gap", *actions])
    if not adds_up:
        page.note(
            f"The actions differ at a loss in {count:,} state{'s' * (count > 1)}. A regret is what "
            "changing to the best policy is worth, for a start in that state."
        )
        return
    page.note(
        "A state's loss is what the current action loses there, times how often the current policy "
        "is there. The losses add up to what the change is worth."
        + " The actions are those of the time at which the loss is largest." * bool(times.any())
        + f" These {len(states)} of {count:,} states make up {_percent(shares.sum())} of it."
        * (count > len(states))
    )


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0.001 <= share <= 0.999 else f"{format_value(100 * share, 2)}%"
