"""What `bellmark solve` prints under constraints."""

from typing import Any

import numpy as np

from bellmark.api.reporting.wording import value_name
from bellmark.cli.output.printing import (
    number,
    print_fields,
    print_json,
    print_line,
    print_more,
    print_rows,
)
from bellmark.cli.output.results import action_cells, exact_summary, state_columns, state_keys
from bellmark.cli.output.solution import json_fields, start_value, states_to_show
from bellmark.core.labels import Label
from bellmark.core.results.rounding import rounded_up
from bellmark.exact.constrained.results import ConstrainedSolution

_DIGITS = 7


def print_summary(name: str, solution: ConstrainedSolution, seconds: float) -> None:
    fields = exact_summary(name, solution, seconds)
    if solution.deterministic:
        fields["Error bound"] = (
            f"{rounded_up(solution.error_bound):.2g}, from the best deterministic policy"
            + ", in the grid's own model only" * bool(solution.mdp.grid)
        )
    fields["From the start"] = _short(start_value(solution) or 0.0)
    print_fields(fields | {"Mixes": solution.mixing_text})
    print_line()
    print_rows(["measure", "total", "limit", "price"], solution.measure_rows(), _short)
    print_line()
    _print_policy(solution)


def print_as_json(name: str, solution: ConstrainedSolution, seconds: float) -> None:
    """With a horizon, the values and the policy are those of the first step."""
    result, keys = json_fields(name, solution, seconds), state_keys(solution.mdp)
    mixed = {keys[state]: _probabilities(solution, state) for state in solution.choices.mixed()}
    print_json(
        result
        | {
            "policy": result["policy"] | mixed,
            "constraints": [constraint._asdict() for constraint in solution.constraints],
            "measures": solution.measures,
            "prices": solution.prices,
            "deterministic": solution.deterministic,
        }
    )


def _print_policy(solution: ConstrainedSolution) -> None:
    mdp, mixed = solution.mdp, solution.choices.mixed()
    shown = states_to_show(solution, first=mixed)
    actions: list[Any] = action_cells(mdp.actions, solution.policy.choices[shown])
    for row in np.flatnonzero(mdp.is_terminal[shown]):
        actions[row] = "(terminal)"
    for row in np.flatnonzero(np.isin(shown, mixed)):
        shares = _probabilities(solution, shown[row]).items()
        actions[row] = " or ".join(f"{action} ({100 * share:.4g}%)" for action, share in shares)
    columns = {
        **state_columns(mdp.states, [mdp.states[index] for index in shown]),
        "action": actions,
        value_name(mdp): solution.values[shown].tolist(),
        **({} if solution.biases is None else {"bias": solution.biases[shown].tolist()}),
    }
    if solution.objective.horizon is not None:
        print_line("At the first step:")
    print_rows(list(columns), zip(*columns.values(), strict=True), _short)
    print_more(len(mdp.states) - len(shown))


def _probabilities(solution: ConstrainedSolution, state: int) -> dict[Label, float]:
    mdp, (_, pairs, weights) = solution.mdp, solution.choices.part(state, state + 1)
    actions = map(str, action_cells(mdp.actions, mdp.pair_action[pairs].astype(np.int64)))
    return dict(zip(actions, weights.tolist(), strict=True))


def _short(value: float) -> str:
    return number(value, _DIGITS)
