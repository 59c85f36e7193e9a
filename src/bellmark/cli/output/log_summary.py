"""The counts and intervals that come first when a model was estimated from a log."""

import math
from typing import Any

import numpy as np

from bellmark.api.reporting.wording import RARE_LOSS, value_name
from bellmark.cli.output.printing import MAX_ROWS, number, print_line, print_more, print_rows
from bellmark.cli.output.results import Exact, action_cells, state_columns, state_keys


def print_log_summary(result: Exact) -> None:
    mdp, resampling = result.mdp, result.resampling
    if resampling is None:
        return
    acting = np.flatnonzero(resampling.counts)
    survivals = np.nan_to_num(resampling.survivals[acting], nan=2.0)
    shown = acting[np.lexsort((resampling.counts[acting], survivals))][:MAX_ROWS]
    print_line(
        f"What {mdp.notes['logged']:,} logged steps support, in {resampling.resamples:,} "
        "resamples, weakest decision first:"
    )
    states = state_columns(mdp.states, [mdp.states[index] for index in shown])
    print_rows(
        [*states, "action", "count", "survives"],
        zip(
            *states.values(),
            action_cells(mdp.actions, result.policy.choices[shown]),
            resampling.counts[shown].tolist(),
            [
                "only action seen" if math.isnan(share) else f"{math.floor(100 * share):>7}%"
                for share in resampling.survivals[shown]
            ],
            strict=True,
        ),
    )
    print_more(len(acting) - len(shown), remedy="")
    used, logged = int(mdp.notes["counts"].sum()), mdp.notes["logged"]
    if used < logged:
        print_line(f"Steps left out as too rare or unfinished: {logged - used:,}.")
    if mdp.notes["gaps"]:
        print_line(
            f"Steps left out at gaps in the histories: {mdp.notes['gaps']:,}. If the rows are "
            "events, each one step after the last, give --step row."
        )
    low, high = (number(end, 5) for end in resampling.interval)
    print_line()
    print_line(
        f"The policy's {value_name(mdp)} {resampling.where} is "
        f"{number(resampling.mean, 5)}, with a 95% interval of {low} to {high}."
    )
    print_line(RARE_LOSS)
    print_line("The figures below, and any error bound, take the estimated model as true.")
    print_line()


def log_fields(result: Exact) -> dict[str, Any]:
    """Return the same counts and intervals, for JSON."""
    resampling = result.resampling
    if resampling is None:
        return {}
    keys = state_keys(result.mdp)
    by_state = {
        "count": resampling.counts,
        "survival": resampling.survivals,
        "intervals": resampling.intervals,
    }
    return {
        "resampling": {
            "logged": result.mdp.notes["logged"],
            "gaps": result.mdp.notes["gaps"],
            "value": resampling.mean,
            "interval": resampling.interval,
            "resamples": resampling.resamples,
            **{name: dict(zip(keys, it.tolist(), strict=True)) for name, it in by_state.items()},
        }
    }
