"""What `bellmark solve --rule` prints."""

from bellmark.api.reporting.wording import start_text, value_name
from bellmark.cli.output.log_summary import log_fields, print_log_summary
from bellmark.cli.output.printing import number, print_fields, print_json, print_line, print_rows
from bellmark.cli.output.results import exact_fields, exact_summary
from bellmark.cli.output.solution import start_value
from bellmark.core.results.solution import Solution
from bellmark.core.trees.rule import Rule


def print_rule(name: str, solution: Solution, seconds: float, rule: Rule) -> None:
    print_log_summary(solution)
    print_fields(exact_summary(name, solution, seconds))
    print_line()
    for sentence in rule.sentences():
        print_line(sentence)
    print_line()
    fields = {
        f"Rule's {value_name(rule.mdp)}": f"{number(rule.value, 6)} {start_text(rule.mdp)}",
        "Regret": number(rule.regret, 4),
    }
    for it in rule.constraints:
        fields[f"With {it}"] = number(rule.measures[it.measure], 6)
    print_fields(fields)
    print_line()
    print_rows(["leaves", "regret"], [*rule.regret_by_leaves.items()], lambda it: number(it, 4))


def print_rule_as_json(name: str, solution: Solution, seconds: float, rule: Rule) -> None:
    fields = {
        "sentences": rule.sentences(),
        "leaves": rule.leaves,
        "value": rule.value,
        "regret": rule.regret,
        "regret_by_leaves": rule.regret_by_leaves,
        "measures": rule.measures,
    }
    about = {**log_fields(solution), **exact_fields(solution, seconds)}
    print_json({"problem": name, **about, "start_value": start_value(solution), "rule": fields})
