"""What `bellmark solve` and `bellmark evaluate` print for a partially observed model."""

from typing import Any

from bellmark.api.reporting.wording import goal_text
from bellmark.cli.output.printing import (
    MAX_ROWS,
    number,
    print_fields,
    print_json,
    print_line,
    print_more,
    print_rows,
)
from bellmark.cli.output.results import as_headings
from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.results.rounding import range_text, rounded_up
from bellmark.pomdp.evaluation.results import ControllerEvaluation, POMDPEvaluation
from bellmark.pomdp.solution import POMDPSolution, has_finite_weight


def print_solution(name: str, solution: POMDPSolution, seconds: float, as_json: bool) -> None:
    pomdp, nodes = solution.pomdp, len(solution.controller.nodes)
    first_action = pomdp.actions[solution.controller.graph.action[0]]
    if as_json:
        figures = ("lower", "upper", "error_bound", "tolerance", "converged")
        print_json(
            _model_fields(name, pomdp, solution.objective)
            | {key: getattr(solution, key) for key in figures}
            | {"full_observation_value": solution.full_observation_value}
            | {"full_observation_gain": solution.full_observation_gain}
            | {"first_action": first_action, "nodes": nodes, "seconds": seconds}
            | {"history": [bounds._asdict() for bounds in solution.history]}
        )
        return
    verdict = f"within the tolerance of {solution.tolerance:.2g}"
    if not solution.converged:
        verdict = f"not yet {verdict}. The bounds hold, and more --seconds may narrow them"
    within = " in the estimated model only" * pomdp.mdp.is_estimated
    attained = "costs at most the upper" if pomdp.mdp.minimize else "earns at least the lower"
    print_fields(
        _model_summary(name, pomdp, solution.objective)
        | {
            "From the start": f"{range_text(solution.lower, solution.upper)}, proved{within}. "
            f"The policy {attained} bound",
            "Error bound": f"{rounded_up(solution.error_bound):.2g}, {verdict}",
            "State in view": f"{number(solution.full_observation_value, 6)}, so a better sensor "
            f"gains at most {number(rounded_up(solution.full_observation_gain, 4))}",
            "Policy": f"a controller of {nodes:,} node{'s' * (nodes > 1)}, starting at node 0",
            "Time": f"{seconds:.3f} s",
        }
    )
    print_line()
    _print_controller(solution)


def _print_controller(solution: POMDPSolution) -> None:
    pomdp, (action, source, observation, target) = solution.pomdp, solution.controller.graph
    rows = []
    for node in range(min(len(action), MAX_ROWS)):
        seen, following = observation[source == node], target[source == node]
        edges = [f"{pomdp.observations[it]}: {to}" for it, to in zip(seen, following, strict=True)]
        edges = [str(following[0])] if len(set(following)) == 1 else edges
        rows.append((node, pomdp.actions[action[node]], ", ".join(edges) or "(end)"))
    print_rows(["node", "action", "next node, by observation"], rows)
    print_more(len(action) - len(rows))


def print_exact_value(name: str, result: ControllerEvaluation, as_json: bool) -> None:
    if as_json:
        figures = {"mean": result.mean, "interval": result.interval, "nodes": result.nodes}
        print_json(
            _model_fields(name, result.pomdp, result.objective) | figures | regret_fields(result)
        )
    else:
        value = {"From the start": f"{number(result.mean)}, exact"}
        print_fields(
            _model_summary(name, result.pomdp, result.objective) | value | regret_summary(result)
        )


def regret_fields(result: object) -> dict[str, Any]:
    """Return the bounds on the optimum and the regret, for a result that has them."""
    if not (isinstance(result, POMDPEvaluation) and has_finite_weight(result.objective)):
        return {}
    return {"optimum": result.optimum, "regret_bounds": result.regret_bounds}


def regret_summary(result: object) -> dict[str, str]:
    if not (fields := regret_fields(result)):
        return {}
    certainty = "proved" if isinstance(result, ControllerEvaluation) else "with 95% confidence"
    return {
        "Optimum": f"{range_text(*fields['optimum'])}, proved",
        "Regret": f"{range_text(*fields['regret_bounds'])}, {certainty}",
    }


def _model_fields(name: str, pomdp: POMDP, objective: Objective) -> dict[str, Any]:
    return {
        **({"model": pomdp.mdp.origin} if pomdp.mdp.origin else {}),
        "problem": name,
        **pomdp.mdp.file_notes,
        "states": len(pomdp.states),
        "actions": len(pomdp.actions),
        "observations": len(pomdp.observations),
        "objective": objective.summary() | {"minimize": pomdp.mdp.minimize},
    }


def _model_summary(name: str, pomdp: POMDP, objective: Objective) -> dict[str, str]:
    fields = _model_fields(name, pomdp, objective)
    sizes = [f"{fields.pop(key):,} {key}" for key in ("states", "actions", "observations")]
    del fields["objective"]
    goal = goal_text(pomdp.mdp, objective)
    return as_headings(fields | {"size": ", ".join(sizes), "objective": goal})
