"""What `bellmark solve --logs` begins with: the changes to current practice that the log supports.

Where there can be no such comparison, the reason takes the place of the `Improvement`.
"""

from typing import Any

import numpy as np

from bellmark.api.reporting.wording import value_name
from bellmark.cli.output.printing import (
    MAX_ROWS,
    number,
    print_json,
    print_line,
    print_more,
    print_rows,
)
from bellmark.cli.output.results import action_cells, action_labels, state_columns, state_keys
from bellmark.cli.output.solution import json_fields, print_summary
from bellmark.core.results.solution import Solution
from bellmark.exact.improvement.results import Changes, Improvement


def print_log_solution(
    name: str, solution: Solution, seconds: float, better: Improvement | str, as_json: bool
) -> None:
    if as_json:
        print_json({"problem": name} | _fields(better) | json_fields(name, solution, seconds))
    else:
        _print_improvement(better)
        print_summary(name, solution, seconds)


def _print_improvement(result: Improvement | str) -> None:
    if isinstance(result, str):
        print_line(f"No comparison with current practice. {result}")
        print_line()
        return
    mdp, count, level = result.mdp, result.changed_states, result.confidence_text
    steps = f"{mdp.notes['logged']:,} logged steps"
    baseline = "what the log did" if result.before.given is None else "the baseline"
    worth = f"{value_name(mdp)} {result.where}"
    value = number(result.baseline_value, 5)
    if count:
        low, high = (number(end, 4) for end in result.interval)
        print_line(f"At {level} confidence, {steps} support changing {baseline} as follows:")
        _print_changes(result)
        print_line(
            f"This should {'lower' if mdp.minimize else 'raise'} the {worth}, about {value}, by "
            f"{number(result.improvement, 4)}, with a {level} interval of {low} to {high}."
        )
        print_line("That assumes no rare loss larger than any in the log.")
    else:
        print_line(f"Keep to {baseline}: at {level} confidence, {steps} support no change.")
        print_line(f"Its {worth} is about {value}.")
    if unlogged := result.unlogged:
        print_line(
            f"States left as they are, since the log lacks the baseline's action: "
            f"{len(unlogged):,}, such as {unlogged[0]!r}."
        )
    print_line()
    print_line("The rest is about the policy that solves the estimated model. It may be worse.")


def _fields(result: Improvement | str) -> dict[str, Any]:
    """Return the same for JSON. With a horizon, the policy is that of the first step."""
    if isinstance(result, str):
        return {"improvement": None, "improvement_error": result}
    mdp, found, keys = result.mdp, result.change_arrays, state_keys(result.mdp)
    columns = {name: column.tolist() for name, column in found._asdict().items()}
    columns["count"] = columns.pop("action_count")
    columns["state"] = [keys[index] for index in columns["state"]]
    columns["baseline_action"] = action_labels(mdp.actions, found.baseline_action)
    columns["action"] = action_labels(mdp.actions, found.action)
    if result.objective.horizon is None:
        del columns["time"], columns["last_time"]
    rows = zip(*columns.values(), strict=True)
    decisions = (result.policy.probabilities(state, 0).items() for state in mdp.states)
    policy = ([{"action": a, "probability": p} for a, p in it] for it in decisions)
    return {
        "improvement": {
            **result.figures(),
            "changes": [dict(zip(columns, row, strict=True)) for row in rows],
            "unlogged": [keys[index] for index in np.flatnonzero(result.before.unlogged)],
            "policy": dict(zip(keys, policy, strict=True)),
        }
    }


def _print_changes(result: Improvement) -> None:
    """List first the changes that gain most over the logged steps."""
    mdp, every = result.mdp, result.change_arrays
    order = np.argsort(-every.advantage * every.baseline_count, kind="stable")[:MAX_ROWS]
    found = Changes._make(column[order] for column in every)
    times = [f"{first} to {last}" for first, last in zip(found.time, found.last_time, strict=True)]
    columns = [
        *state_columns(mdp.states, [mdp.states[index] for index in found.state]).items(),
        *([("at times", times)] if result.objective.horizon else []),
        ("instead of", action_cells(mdp.actions, found.baseline_action)),
        ("seen", found.baseline_count.tolist()),
        ("take", action_cells(mdp.actions, found.action)),
        ("seen", found.action_count.tolist()),
        ("saving each time" if mdp.minimize else "gain each time", found.advantage.tolist()),
    ]
    headings, cells = zip(*columns, strict=True)
    print_rows(headings, zip(*cells, strict=True), lambda value: number(value, 4))
    print_more(len(every.state) - len(order), "--improved FILE writes the whole policy.")
