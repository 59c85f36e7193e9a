"""What `bellmark solve` prints."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.cli.printing import number, print_facts, print_json, print_line, print_rows
from bellmark.cli.results import action_labels, exact_facts, exact_fields, proved_digits, state_keys
from bellmark.core.arrays import Integers
from bellmark.core.decisions import runners_up
from bellmark.core.solution import Solution

if TYPE_CHECKING:
    from bellmark.verbs.resample import Resampling

_FIRST_ROWS = 20


def print_summary(
    name: str, solution: Solution, seconds: float, resampling: "Resampling | None"
) -> None:
    if resampling is not None:
        _print_support(resampling)
        print_line()
    print_facts(_facts(name, solution, seconds))
    print_line()
    _print_policy(solution)


def print_as_json(
    name: str, solution: Solution, seconds: float, resampling: "Resampling | None"
) -> None:
    """With a horizon, the values and the policy are those of the first step."""
    mdp = solution.mdp
    keys = state_keys(mdp)

    def by_state(items: Any) -> dict[str, Any]:
        return dict(zip(keys, items, strict=True))

    result: dict[str, Any] = {"problem": name}
    if resampling is not None:
        result["resampling"] = {
            "value": resampling.mean,
            "interval": resampling.interval,
            "resamples": resampling.resamples,
            "count": by_state(resampling.counts.tolist()),
            "survival": by_state(resampling.survivals.tolist()),
        }
    result |= {
        **exact_fields(solution, seconds),
        "start_value": _start_value(solution),
        "values": by_state(solution.values.tolist()),
        "policy": by_state(action_labels(mdp.actions, solution.policy.choices)),
    }
    if solution.biases is not None:
        result["biases"] = by_state(solution.biases.tolist())
    print_json(result)


def _facts(name: str, solution: Solution, seconds: float) -> dict[str, str]:
    facts = exact_facts(name, solution, seconds)
    if (start := _start_value(solution)) is not None:
        facts["From the start"] = proved_digits(start, solution)
    gains = solution.mdp.sign * solution.values
    for name, endless, reason in [
        ("Endless loss", gains == -math.inf, "where no policy is sure to end or to stop losing"),
        ("Endless gain", gains == math.inf, "where a policy can go on gaining for ever"),
    ]:
        if endless.any():
            facts[name] = f"in {endless.sum():,} of the states, {reason}"
    return facts


def _print_policy(solution: Solution) -> None:
    mdp, shown = solution.mdp, _states_to_show(solution)
    others = runners_up(solution, shown)
    is_terminal = mdp.is_terminal[shown]
    chosen = action_labels(mdp.actions, solution.policy.choices[shown])
    columns = {
        "state": [mdp.states[index] for index in shown],
        "action": [
            "(terminal)" if end else it for end, it in zip(is_terminal, chosen, strict=True)
        ],
        "cost" if mdp.minimize else "value": solution.values[shown].tolist(),
        **({} if solution.biases is None else {"bias": solution.biases[shown].tolist()}),
        "runner-up": action_labels(mdp.actions, others.choices),
        "would lose": others.losses.tolist(),
    }
    if solution.objective.horizon is not None:
        print_line("At the first step:")
    rows = zip(*columns.values(), strict=True)
    print_rows(list(columns), rows, lambda value: proved_digits(value, solution))
    if len(mdp.states) > _FIRST_ROWS:
        print_line(f"... and {len(mdp.states) - _FIRST_ROWS:,} more. --out FILE writes them all.")


def _states_to_show(solution: Solution) -> Integers:
    """Where not all fit, begin with the start, and pass over those whose values are not finite."""
    start = solution.mdp.start
    rank = np.zeros(len(solution.values), np.int8)
    if len(rank) > _FIRST_ROWS:
        rank[~np.isfinite(solution.values)] = 1
        if start is not None and np.count_nonzero(start) < _FIRST_ROWS:
            rank[start > 0] = -1
    return np.argsort(rank, kind="stable")[:_FIRST_ROWS]


def _print_support(resampling: "Resampling") -> None:
    solution = resampling.solution
    mdp = solution.mdp
    acting = np.flatnonzero(resampling.counts)
    doubt = np.nan_to_num(resampling.survivals[acting], nan=2.0)
    shown = acting[np.lexsort((resampling.counts[acting], doubt))][:_FIRST_ROWS]
    print_line(
        f"What {mdp.notes['logged']:,} logged steps support, in {resampling.resamples:,} "
        "resamples, weakest decision first:"
    )
    print_rows(
        ["state", "action", "count", "survives"],
        zip(
            [mdp.states[index] for index in shown],
            action_labels(mdp.actions, solution.policy.choices[shown]),
            resampling.counts[shown].tolist(),
            [
                "no rival seen" if math.isnan(share) else f"{math.floor(100 * share):>7}%"
                for share in resampling.survivals[shown]
            ],
            strict=True,
        ),
    )
    if len(acting) > _FIRST_ROWS:
        print_line(f"... and {len(acting) - _FIRST_ROWS:,} more.")
    used, logged = int(mdp.notes["counts"].sum()), mdp.notes["logged"]
    if used < logged:
        print_line(f"Steps left out as too rare or unfinished: {logged - used:,}.")
    if mdp.notes["gaps"]:
        print_line(
            f"Gaps in the histories, across which no step is counted: {mdp.notes['gaps']:,}."
        )
    low, high = (number(end, 5) for end in resampling.interval)
    where = "over the logged states" if mdp.start is None else "from the start"
    print_line()
    print_line(
        f"The policy's {'cost' if mdp.minimize else 'value'} {where} is "
        f"{number(resampling.mean, 5)}, with a 95% interval of {low} to {high}."
    )
    print_line("No interval can allow for a rare, large loss of which the log has no trace.")
    print_line("The error bound below covers only the solver, as if the estimated model were true.")


def _start_value(solution: Solution) -> float | None:
    start = solution.mdp.start
    if start is None:
        return None
    with np.errstate(invalid="ignore"):
        return float(start[start > 0] @ solution.values[start > 0])
