"""What `bellmark evaluate` prints."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from heapq import nlargest
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from bellmark.api.reporting.wording import value_name
from bellmark.cli.output.dataset import print_estimate
from bellmark.cli.output.log_summary import log_fields, print_log_summary
from bellmark.cli.output.measures import Tails, measure_summary, tail_fields, tail_summary
from bellmark.cli.output.printing import (
    MAX_ROWS,
    number,
    print_fields,
    print_json,
    print_line,
    print_more,
    print_rows,
)
from bellmark.cli.output.results import (
    action_cells,
    as_headings,
    exact_fields,
    exact_summary,
    state_columns,
    state_keys,
    to_tolerance,
)
from bellmark.core.errors import BellmarkError
from bellmark.core.records import named_text, names_of
from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.core.results.evaluation import SimulatedEvaluation
from bellmark.core.results.state_distribution import StateDistribution
from bellmark.exact.evaluation.result import ExactEvaluation

if TYPE_CHECKING:
    from bellmark.pomdp.evaluation.results import ControllerEvaluation

_MAX_PROBABILITIES = 10
_Figure = TypeVar("_Figure")


def print_evaluation(
    name: str,
    result: "ExactEvaluation | ControllerEvaluation | SimulatedEvaluation | DatasetEvaluation",
    seconds: float,
    as_json: bool,
    policy_notes: dict[str, str],
    tails: Tails,
) -> None:
    heading = {"problem": name, **policy_notes}
    if isinstance(result, DatasetEvaluation):
        if as_json:
            print_json(result.summary() | heading | {"seconds": seconds})
        else:
            print_estimate(result)
        return
    if isinstance(result, SimulatedEvaluation):
        from bellmark.cli.output.pomdp import regret_fields, regret_summary

        heading = ({"model": result.origin} if result.origin else {}) | heading
        if as_json:
            print_json(
                {
                    **heading,
                    **_simulated_fields(result),
                    **tail_fields(tails),
                    **regret_fields(result),
                    "seconds": seconds,
                }
            )
        else:
            print_fields(
                {
                    **as_headings(heading),
                    **_simulated_summary(result),
                    **tail_summary(tails),
                    **regret_summary(result),
                    "Time": f"{seconds:.3f} s",
                }
            )
        return
    if not isinstance(result, ExactEvaluation):
        from bellmark.cli.output.pomdp import print_exact_value

        print_exact_value(name, result, as_json)
        return
    figures = _figures(result)
    if as_json:
        fields = log_fields(result) | exact_fields(result, seconds) | _json_fields(result, figures)
        print_json(heading | fields | tail_fields(tails))
    else:
        print_log_summary(result)
        _print_summary(exact_summary(name, result, seconds, policy_notes), result, figures, tails)


def _unit(result: ExactEvaluation | SimulatedEvaluation) -> str:
    return "units of time" if result.objective.is_continuous else "steps"


def _figures(result: ExactEvaluation) -> dict[str, Any]:
    """Return the figures that apply. One that cannot be computed is None, with a warning."""
    figures = {"mean": result.mean, "interval": result.interval}
    figures["regret"] = regret = _or_none("regret", lambda: result.regret)
    figures["worst_regret"] = None if regret is None else result.worst_regret
    mdp = result.mdp
    if (mdp.is_terminal if mdp.stages is None else mdp.stages.terminal).any():
        figures["expected_length"] = _or_none("expected length", result.expected_length)
        figures["endings"] = _or_none("probability of each ending", result.endings)
    if mdp.measures:
        with redirect_stdout(sys.stderr):
            figures["measures"] = dict(result.measures)
    if result.objective.average:
        figures["long_run_shares"] = _or_none("long-run shares", result.long_run_shares)
    return figures


def _or_none(name: str, compute: Callable[[], _Figure]) -> _Figure | None:
    try:
        with redirect_stdout(sys.stderr):  # This may call the user's policy again.
            return compute()
    except BellmarkError as error:
        print(f"Warning: the {name} cannot be computed. {error}", file=sys.stderr)
        return None


def _json_fields(result: ExactEvaluation, figures: dict[str, Any]) -> dict[str, Any]:
    """Return the figures for JSON, with those for each state keyed by its label."""
    keys, fields = state_keys(result.mdp), dict(figures)
    regrets = None if figures["regret"] is None else result.regrets
    for name, array in [("values", result.values), ("regrets", regrets), ("biases", result.biases)]:
        if array is not None:
            fields[name] = dict(zip(keys, array.tolist(), strict=True))
    for name, probabilities in figures.items():
        if isinstance(probabilities, StateDistribution):
            fields[name] = {
                keys[at]: probabilities.array[at] for at in np.flatnonzero(probabilities.array)
            }
    return fields


def _print_summary(
    fields: dict[str, str], result: ExactEvaluation, figures: dict[str, Any], tails: Tails
) -> None:
    where = "Mean over states" if result.mdp.start is None else "From the start"
    fields[where] = to_tolerance(result.mean, result)
    if figures["regret"] is not None:
        regret, worst = (to_tolerance(figures[key], result) for key in ("regret", "worst_regret"))
        fields["Regret"] = f"{regret}, and {worst} in the worst state"
    if figures.get("expected_length") is not None:
        fields["Expected length"] = f"{number(figures['expected_length'], 6)} {_unit(result)}"
    print_fields(fields | measure_summary(result.measures) | tail_summary(tails))
    print_line()
    _print_states(result, with_regret=figures["regret"] is not None)
    for key, header in [
        ("endings", ["ending", "probability"]),
        ("long_run_shares", ["state", "share"]),
    ]:
        if probabilities := figures.get(key):
            print_line()
            largest = nlargest(_MAX_PROBABILITIES, probabilities.items(), key=lambda item: item[1])
            rows = [(named_text(it) if names_of(it) else it, share) for it, share in largest]
            print_rows(header, rows, lambda probability: number(probability, 6))
            print_more(len(probabilities) - len(largest), "--json gives them all.")


def _print_states(result: ExactEvaluation, with_regret: bool) -> None:
    mdp = result.mdp
    acting = np.flatnonzero(result.policy.choices >= 0)
    if with_regret:
        acting = acting[np.argsort(-result.regrets[acting], kind="stable")]
    shown = acting[:MAX_ROWS]
    first, _, weights = result.choices
    actions = action_cells(mdp.actions, result.policy.choices[shown])
    probabilities = [weights[first[index] : first[index + 1]].max() for index in shown]
    columns = {
        **state_columns(mdp.states, [mdp.states[index] for index in shown]),
        "action": [
            action if probability == 1 else f"{action} ({100 * probability:.4g}%)"
            for action, probability in zip(actions, probabilities, strict=True)
        ],
        value_name(mdp): result.values[shown].tolist(),
    }
    if with_regret:
        columns["best action"] = action_cells(mdp.actions, result.best.policy.choices[shown])
        columns["regret"] = result.regrets[shown].tolist()
    if result.objective.horizon is not None:
        print_line("At the first step:")
    rows = zip(*columns.values(), strict=True)
    print_rows(list(columns), rows, lambda value: to_tolerance(value, result))
    print_more(len(acting) - len(shown))


def _simulated_fields(result: SimulatedEvaluation) -> dict[str, Any]:
    return {
        "objective": result.objective.summary(),
        "mean": result.mean,
        "interval": result.interval,
        "episodes": len(result.returns),
        "mean_length": float(result.lengths.mean()),
        "max_steps": result.max_steps,
        "capped": result.capped,
        "seed": result.seed,
    }


def _simulated_summary(result: SimulatedEvaluation) -> dict[str, str]:
    mean, low, high = (number(figure, 5) for figure in (result.mean, *result.interval))
    within = " if the estimated model is true" * bool(result.origin)
    fields = {
        "Objective": str(result.objective),
        "Simulated": f"{len(result.returns):,} episodes from seed {result.seed}",
        "Mean": f"{mean}, with a 95% interval of {low} to {high}{within}",
        "Mean length": f"{number(float(result.lengths.mean()), 5)} {_unit(result)}",
    }
    if result.capped:
        fields["Capped"] = f"{result.capped:,} episodes, at {result.max_steps:,} steps"
    return fields
