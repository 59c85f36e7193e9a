"""What `bellmark solve` prints."""

import math
from typing import Any

import numpy as np

from bellmark.api.reporting.wording import value_name
from bellmark.cli.output.log_summary import log_fields, print_log_summary
from bellmark.cli.output.printing import (
    MAX_ROWS,
    print_fields,
    print_json,
    print_line,
    print_more,
    print_rows,
)
from bellmark.cli.output.results import (
    action_cells,
    action_labels,
    exact_fields,
    exact_summary,
    state_columns,
    state_keys,
    to_tolerance,
)
from bellmark.core.arrays import Integers
from bellmark.core.results.solution import Solution


def print_summary(name: str, solution: Solution, seconds: float) -> None:
    print_log_summary(solution)
    print_fields(_summary(name, solution, seconds))
    print_line()
    _print_policy(solution)


def print_as_json(name: str, solution: Solution, seconds: float) -> None:
    fields = json_fields(name, solution, seconds)
    if solution.mdp.measures:
        from bellmark.api.reporting.measures import measures_of

        fields["measures"] = dict(measures_of(solution, solution.policy))
    print_json(fields)


def json_fields(name: str, solution: Solution, seconds: float) -> dict[str, Any]:
    """With a horizon, the values and the policy are those of the first step."""
    mdp = solution.mdp
    keys = state_keys(mdp)

    def by_state(items: Any) -> dict[str, Any]:
        return dict(zip(keys, items, strict=True))

    result = {
        "problem": name,
        **log_fields(solution),
        **exact_fields(solution, seconds),
        "start_value": start_value(solution),
        "values": by_state(solution.values.tolist()),
        "policy": by_state(action_labels(mdp.actions, solution.policy.choices)),
    }
    if solution.biases is not None:
        result["biases"] = by_state(solution.biases.tolist())
    return result


def _summary(name: str, solution: Solution, seconds: float) -> dict[str, str]:
    fields = exact_summary(name, solution, seconds)
    if (start := start_value(solution)) is not None:
        fields["From the start"] = to_tolerance(start, solution)
    if solution.mdp.measures:
        from bellmark.api.reporting.measures import measures_of
        from bellmark.cli.output.measures import measure_summary

        where = ", as a mean over states" * (start is None)
        totals = measure_summary(measures_of(solution, solution.policy))
        fields |= {key: text + where for key, text in totals.items()}
    gains = solution.mdp.sign * solution.values
    for name, is_infinite, reason in [
        ("Endless loss", gains == -math.inf, "where no policy is sure to end or to stop losing"),
        ("Endless gain", gains == math.inf, "where a policy can go on gaining for ever"),
    ]:
        if is_infinite.any():
            fields[name] = f"in {is_infinite.sum():,} of the states, {reason}"
    return fields


def _print_policy(solution: Solution) -> None:
    mdp, shown = solution.mdp, states_to_show(solution)
    others = solution.runners_up(shown)
    is_terminal = mdp.is_terminal[shown]
    chosen = action_cells(mdp.actions, solution.policy.choices[shown])
    columns = {
        **state_columns(mdp.states, [mdp.states[index] for index in shown]),
        "action": [
            "(terminal)" if end else it for end, it in zip(is_terminal, chosen, strict=True)
        ],
        value_name(mdp): solution.values[shown].tolist(),
        **({} if solution.biases is None else {"bias": solution.biases[shown].tolist()}),
        "runner-up": action_cells(mdp.actions, others.choices),
        "would lose": others.losses.tolist(),
    }
    if solution.objective.horizon is not None:
        print_line("At the first step:")
    rows = zip(*columns.values(), strict=True)
    print_rows(list(columns), rows, lambda value: to_tolerance(value, solution))
    print_more(len(mdp.states) - len(shown))


def states_to_show(solution: Solution, first: Integers | None = None) -> Integers:
    """If not all states fit, begin with the start and `first`, and end with infinite values."""
    start = solution.mdp.start
    rank = np.zeros(len(solution.values), np.int8)
    if len(rank) > MAX_ROWS:
        rank[~np.isfinite(solution.values)] = 1
        if first is not None:
            rank[first] = -1
        if start is not None and np.count_nonzero(start) < MAX_ROWS:
            rank[start > 0] = -1
    return np.argsort(rank, kind="stable")[:MAX_ROWS]


def start_value(solution: Solution) -> float | None:
    start = solution.mdp.start
    if start is None:
        return None
    with np.errstate(invalid="ignore"):
        return float(start[start > 0] @ solution.values[start > 0])
