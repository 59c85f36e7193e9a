"""Choosing a short rule for a report, and showing what it loses."""

import math
from dataclasses import replace

from bellmark.api.reporting.headlines import share_text
from bellmark.api.reporting.wording import model_caveat, value_name
from bellmark.core.constraint import Constraint
from bellmark.core.errors import BellmarkError
from bellmark.core.number_text import format_value
from bellmark.core.results.solution import Solution
from bellmark.core.trees.cases import action_text, condition_text
from bellmark.core.trees.rule import Rule
from bellmark.exact.constrained.results import ConstrainedSolution
from bellmark.exact.evaluation.regret import mean_over_start
from bellmark.exact.trees.simplify import find_rule
from bellmark.plotting.page import Page

_MOST_LEAVES, _MOST_EXCEPTIONS, _EFFORT = 6, 4, 0.5
# These keep the search to a few seconds. Each is multiplied by the steps of a horizon.
_MAX_STATES, _MAX_TRANSITIONS, _MAX_HORIZON = 10_000, 500_000, 200
_FEW_TRANSITIONS, _MOST_LEAVES_IF_MORE = 50_000, 4
_WORTH_SHOWING = 0.05  # the share of the value that a rule may lose
# More leaves must gain one of these: a share of the value, or of all that leaves can gain.
_WORTH_MORE_LEAVES, _SHARE_OF_GAIN = 0.002, 0.05

RuleChoice = int | Rule | None  # the most leaves, the rule itself, or None to choose its size


def add_rule(
    page: Page, best: Solution, leaves: RuleChoice, to_beat: float = math.inf
) -> Rule | None:
    """Show a rule with at most `leaves`, and return it. With None, choose the size.

    A rule whose size is chosen here is shown only if it is good, and its regret is below `to_beat`.
    """
    mdp, steps = best.mdp, best.objective.horizon or 1
    if isinstance(leaves, Rule):
        is_other = leaves.constraints != _constraints(best)
        page.heading("The proposed rule" if is_other else "The best policy as a rule")
        return _show(page, _measured_against(best, leaves), best)
    if leaves == 0 or mdp.is_terminal.all() or len(mdp.actions) < 2:
        return None
    page.heading("The best policy as a rule")
    is_large = len(mdp.states) * steps > _MAX_STATES or steps > _MAX_HORIZON
    if leaves is None and (is_large or mdp.transition_count * steps > _MAX_TRANSITIONS):
        page.note("The model is large, so no short rule was sought. Ask with rule=4 (--rule 4).")
        return None
    value = mean_over_start(mdp, best.values)
    is_small = mdp.transition_count * steps <= _FEW_TRANSITIONS
    most = _MOST_LEAVES if is_small else _MOST_LEAVES_IF_MORE
    try:
        rule = find_rule(best, leaves, 0, 1, True) if leaves else _short_rule(best, value, most)
    except BellmarkError as error:
        page.note(f"{error} Follow the full table.")
        return None
    is_good = rule.regret == 0 or rule.regret <= _WORTH_SHOWING * abs(value) < math.inf
    if not leaves and not (is_good and (rule.regret < to_beat or rule.regret == 0)):
        verdict = "beats the current policy" if is_good else "comes close to the best policy"
        page.note(
            f"No rule of up to {most} lines was found that {verdict}: the nearest loses "
            f"{_loss_text(rule, best)}. Follow the full table, or ask for a longer rule with "
            "rule=12 (--rule 12)."
        )
        return None
    return _show(page, rule, best)


def _constraints(best: Solution) -> tuple[Constraint, ...]:
    return best.constraints if isinstance(best, ConstrainedSolution) else ()


def _measured_against(best: Solution, rule: Rule) -> Rule:
    """Return a given rule with its regret against this solution, which may have no limits."""
    is_comparable = rule.mdp is best.mdp and rule.objective == best.objective
    if not (is_comparable and set(_constraints(best)) <= set(rule.constraints)):
        raise BellmarkError(
            "The rule was made for another model, objective or limits. Simplify a solution of the "
            "same model object, or give a number of leaves."
        )
    if not rule.constraints:
        return rule
    gap = best.mdp.sign * (mean_over_start(best.mdp, best.values) - rule.value)
    return replace(rule, regret_by_leaves={rule.leaves: gap if gap > best.tolerance else 0.0})


def _loss_text(rule: Rule, best: Solution) -> str:
    share = share_text(rule.regret, mean_over_start(best.mdp, best.values))
    return f"{format_value(rule.regret, 3)}{share}" if rule.regret else "nothing"


def _show(page: Page, rule: Rule, best: Solution) -> Rule:
    mdp, limits = best.mdp, " and ".join(map(str, rule.constraints))
    rival = "the best policy" + " with no limits" * (bool(limits) and not _constraints(best))
    page.lines(rule_lines(rule))
    page.note(
        f"This rule's {value_name(mdp)} is {format_value(rule.value)}{model_caveat(mdp)}. It loses "
        f"{_loss_text(rule, best)} against {rival}{limits and ', and keeps '}{limits}."
    )
    return rule


def rule_lines(rule: Rule) -> list[str]:
    """Return a rule's sentences, with its exceptions spelt out if they are few."""
    lines, features = rule.sentences(), rule.features
    if not 0 < len(rule.exceptions) <= _MOST_EXCEPTIONS:
        return lines
    first, *others = [
        f"if {condition_text(features, case.path)}: {action_text(features, case)}"
        for case in rule.exceptions
    ]
    usual = f"else {lines[0]}" if rule.leaves > 1 else lines[0].replace("always", "else", 1)
    return [first, *(f"else {line}" for line in others), usual, *lines[1:-1]]


def _short_rule(best: Solution, value: float, most_leaves: int) -> Rule:
    """Return the shortest rule that is nearly as good as the longest."""
    longest = find_rule(best, most_leaves, 0, _EFFORT, True)
    regrets, least = longest.regret_by_leaves, longest.regret
    if not least <= _WORTH_SHOWING * abs(value) < math.inf:
        return longest
    slack = min(_WORTH_MORE_LEAVES * abs(value), _SHARE_OF_GAIN * (max(regrets.values()) - least))
    enough = min(least + slack, _WORTH_SHOWING * abs(value))
    leaves = min(size for size, regret in regrets.items() if regret <= enough)
    return longest if regrets[leaves] == least else find_rule(best, leaves, 0, _EFFORT, True)
