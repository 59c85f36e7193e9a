"""The table of solvers, one for each type of objective, and the entry point that uses it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.mdp import MDP
from bellmark.core.objective import Average, Discounted, FiniteHorizon, Objective, Total
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.results.solution import Solution
from bellmark.core.system.interrupts import interruptibly
from bellmark.core.two_stage import two_stage
from bellmark.exact.bellman.advantages import reward_errors
from bellmark.exact.monitor import SolverMonitor
from bellmark.exact.tolerance import attainable_tolerance, default_tolerance, warn_if_above
from bellmark.exact.two_stage import flat_copy, shares_little, solve_in_two_stages
from bellmark.models.uniformisation import discrete_equivalent


class Solver(NamedTuple):
    """The functions for one type of objective, each as "module:function" within this package."""

    solve: str  # (mdp, objective, method, monitor) -> Solution
    # (bound policy, objective, tolerance) -> (Valuation, error bound).
    # Without one, a policy is evaluated by solving the Markov chain that it induces.
    evaluate: str | None = None
    # The same, for a model with post-decision states. With one, `solve` must take such a model.
    # Without one, both are done on the model's two-stage form.
    evaluate_shared: str | None = None


SOLVERS: Mapping[type[Objective], Solver] = {
    Discounted: Solver(
        "discounted.solver:solve_discounted",
        "discounted.evaluation:evaluate_discounted",
        "discounted.shared_evaluation:evaluate_shared",
    ),
    Total: Solver("total.solver:solve_total"),
    Average: Solver("average.solver:solve_average"),
    FiniteHorizon: Solver(
        "horizon.solver:solve_horizon",
        "horizon.evaluation:evaluate_horizon",
        "horizon.evaluation:evaluate_horizon",
    ),
}

METHODS = (
    "auto",
    "value-iteration",
    "gauss-seidel",
    "policy-iteration",
    "modified-policy-iteration",
    "linear-program",
)


def solve_mdp(
    mdp: MDP,
    objective: Objective,
    tolerance: float | None = None,
    method: str = "auto",
    record_values: bool = False,
) -> Solution:
    """Solve a model, and warn if the tolerance cannot be proved."""
    solution = solve_within(
        mdp, objective, tolerance or default_tolerance(mdp), method, record_values
    )
    if tolerance is None and not solution.converged:
        wider = attainable_tolerance(solution.tolerance, solution.error_bound, mdp, solution.values)
        solution = replace(solution, tolerance=wider)
    warn_if_above(solution.tolerance, solution.error_bound)
    return solution


def solve_within(
    mdp: MDP,
    objective: Objective,
    tolerance: float,
    method: str = "auto",
    record_values: bool = False,
) -> Solution:
    """Solve to within the tolerance, or as closely as can be proved, without a warning."""
    if mdp.rates is not None:
        return _solve_in_continuous_time(mdp, objective, tolerance, method, record_values)
    if isinstance(mdp, PostDecisionMDP):

        def solve(model: MDP, target: float) -> Solution:
            return solve_within(model, objective, target, method, record_values)

        if objective.horizon is None and shares_little(mdp):
            return replace(solve(flat_copy(mdp), tolerance), mdp=mdp)
        if SOLVERS[type(objective)].evaluate_shared is None:
            staged = two_stage(mdp, reward_errors(mdp))
            return solve_in_two_stages(mdp, staged, objective, tolerance, solve)
    with SolverMonitor(tolerance, record_values=record_values) as monitor:
        solver = load_function(SOLVERS[type(objective)].solve)
        # A long horizon makes a small model a large job.
        solution: Solution = interruptibly(
            partial(solver, mdp, objective, _checked_method(method), monitor),
            max(mdp.transition_count, len(mdp.pair_action)) * (1 + (objective.horizon or 0) // 100),
        )
    return solution


def _solve_in_continuous_time(
    mdp: MDP, objective: Objective, tolerance: float, method: str, record_values: bool
) -> Solution:
    objective = mdp.checked_objective(objective)
    if _checked_method(method) == "linear-program":
        raise BellmarkError("There is no linear program in continuous time. Leave out the method.")
    same = discrete_equivalent(mdp, objective)
    found = solve_within(same.mdp, same.objective, same.target(tolerance), method, record_values)
    return replace(
        found,
        mdp=mdp,
        objective=objective,
        values=same.values(found.values),
        biases=same.biases(found.biases),
        pairs=found.pairs[: same.state_count],
        error_bound=same.error_bound(found.error_bound, found.values),
        tolerance=tolerance,
        history=tuple(
            step if step.values is None else step._replace(values=same.values(step.values))
            for step in found.history
        ),
    )


@cache
def load_function(path: str) -> Callable[..., Any]:
    """Import a function that `SOLVERS` names. Start-up does not pay for the other objectives."""
    function: Callable[..., Any] = resolve_name(f"bellmark.exact.{path}")
    return function


def _checked_method(method: str) -> str:
    name = str(method).lower().replace("_", "-").replace(" ", "-")
    if name not in METHODS:
        raise BellmarkError(
            f"There is no method {method!r}.{suggestion(method, METHODS)} "
            f"The methods are {', '.join(METHODS)}."
        )
    return name
