"""The output that solutions and exact evaluations share."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from bellmark.api.reporting.wording import goal_text
from bellmark.cli.output.printing import number
from bellmark.core.arrays import Integers
from bellmark.core.label_parts import label_texts, part_table
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.records import named_text, names_of
from bellmark.core.results.rounding import rounded_up
from bellmark.core.table_policy import NO_ACTION

if TYPE_CHECKING:
    from bellmark.core.results.solution import Solution
    from bellmark.exact.evaluation.result import ExactEvaluation

Exact: TypeAlias = "Solution | ExactEvaluation"


def exact_summary(
    name: str, result: Exact, seconds: float, notes: dict[str, str] | None = None
) -> dict[str, str]:
    mdp = result.mdp
    bound = rounded_up(result.error_bound)
    verdict = "within" if result.converged else "NOT CONVERGED: above"
    grid = {}
    if (accuracy := result.grid_accuracy) is not None:
        grid["Grid error"] = f"{accuracy.error_text}: an estimate of the largest error in any value"
        grid["Grid ends"] = accuracy.ends_text
    return {
        **grid,
        "Problem": name,
        **as_headings((notes or {}) | mdp.file_notes),
        "Size": f"{len(mdp.states):,} states, {len(mdp.pair_action):,} state-action pairs, "
        f"{mdp.transition_count:,} transitions",
        "Objective": goal_text(mdp, result.objective),
        "Error bound": f"{bound:.2g}, {verdict} the tolerance of {result.tolerance:.2g}"
        + ", in the estimated model only" * mdp.is_estimated
        + ", in the grid's own model only" * bool(grid),
        "Time": f"{seconds:.3f} s",
    }


def exact_fields(result: Exact, seconds: float) -> dict[str, Any]:
    """Return the same fields for JSON."""
    mdp = result.mdp
    return {
        **(result.grid_accuracy.fields() if result.grid_accuracy else {}),
        **mdp.file_notes,
        "states": len(mdp.states),
        "pairs": len(mdp.pair_action),
        "transitions": mdp.transition_count,
        "objective": result.objective.summary() | {"minimize": mdp.minimize},
        "error_bound": result.error_bound,
        "tolerance": result.tolerance,
        "converged": result.converged,
        "seconds": seconds,
    }


def as_headings(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("_", " ").capitalize(): text for name, text in fields.items()}


def state_keys(mdp: MDP) -> list[str]:
    """Return a distinct text for each state."""
    return label_texts(mdp.states)


def state_columns(states: Labels, shown: Sequence[Label]) -> dict[str, list[Any]]:
    """Return the columns that show these states: one for each part, if the parts have names."""
    headings, rows, _ = part_table("state", Labels("state", shown, states.names))
    if not (headings and any(map(names_of, shown))):
        return {"state": list(shown)}
    blank = (None,) * (len(headings) - 1)
    rows = [row or (label, *blank) for row, label in zip(rows, shown, strict=True)]
    return {
        heading: [str(row[at]) if isinstance(row[at], float) else row[at] for row in rows]
        for at, heading in enumerate(headings)
    }


def action_cells(actions: Labels, choices: Integers) -> list[Label]:
    """Like `action_labels`, but for printing, with the names of their parts."""
    return [named_text(it) if names_of(it) else it for it in action_labels(actions, choices)]


def action_labels(actions: Labels, choices: Integers) -> list[Label]:
    labels = {choice: actions[choice] for choice in set(choices.tolist()) - {NO_ACTION}}
    return list(map(labels.get, choices.tolist()))


def to_tolerance(value: float, result: Exact) -> str:
    """Round a value to the decimal place of the tolerance, or of the error bound if larger."""
    decimals = -math.log10(max(result.error_bound, result.tolerance))
    if not 0 <= decimals <= 10 or abs(value) >= 1e12:
        return number(value)
    return f"{round(value, math.ceil(decimals)) + 0.0:.{math.ceil(decimals)}f}"
