"""A policy's measures and the tail of its return, as text and as JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from bellmark.cli.output.printing import number
from bellmark.core.errors import BellmarkError
from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.core.results.evaluation import Evaluation, SimulatedEvaluation
from bellmark.core.results.returns import TailValue
from bellmark.exact.evaluation.measures import PolicyMeasures
from bellmark.exact.evaluation.result import ExactEvaluation

Tails = Mapping[str, Mapping[float, TailValue]]  # by "quantile" or "cvar", and then by p

_HEADINGS = {"quantile": "Quantile", "cvar": "CVaR"}


def measure_summary(measures: PolicyMeasures) -> dict[str, str]:
    """Show each measure to the last decimal place that its error bound supports."""
    lines = {}
    for name, total in measures.items():
        bound = measures.error_bound(name)
        shown = round(total, math.floor(-math.log10(bound))) if 0 < bound < 1 else total
        lines[f"Measure {name}"] = number(shown + 0.0, 7)
    return lines


def tails_of(
    result: Evaluation,
    shares: Mapping[str, Sequence[float]],
    episodes: int | None,
    seed: int | None,
) -> Tails:
    options = (
        {"episodes": episodes, "seed": seed or 0} if isinstance(result, ExactEvaluation) else {}
    )
    if any(shares.values()) and isinstance(result, DatasetEvaluation):
        raise BellmarkError(
            "A dataset gives only the mean return. Leave out --quantile and --cvar."
        )
    if any(shares.values()) and not isinstance(result, ExactEvaluation | SimulatedEvaluation):
        raise BellmarkError("With hidden state, --quantile and --cvar need --episodes N.")
    return {
        kind: {p: getattr(result, kind)(p, **options) for p in it} for kind, it in shares.items()
    }


def tail_summary(tails: Tails) -> dict[str, str]:
    return {
        f"{_HEADINGS[kind]}, worst {100 * p:.6g}%": repr(value)
        for kind, values in tails.items()
        for p, value in values.items()
    }


def tail_fields(tails: Tails) -> dict[str, Any]:
    return {
        kind: [
            {
                "p": p,
                "value": float(value),
                "exact": value.exact,
                "interval": value.interval,
                "episodes": value.episodes,
            }
            for p, value in values.items()
        ]
        for kind, values in tails.items()
        if values
    }
