"""Solving a model with post-decision states by the flat solvers, in two stages or flattened."""

from collections.abc import Callable
from dataclasses import replace

from bellmark.core.arrays import Floats
from bellmark.core.mdp import MDP
from bellmark.core.objective import Average, Objective
from bellmark.core.post_decision import PostDecisionMDP, common_fields
from bellmark.core.results.solution import Solution
from bellmark.core.two_stage import DerivedMDP, TwoStageMDP
from bellmark.exact.bellman.advantages import reward_errors

_FEW_STATES = 1000  # Any form of such a model is solved quickly.
_FEW_ACTIONS = 8  # per state, on average
_FLAT_GROWTH = 4


def shares_little(mdp: PostDecisionMDP) -> bool:
    """Return whether the flat form is not much larger. Its solvers are then the quicker."""
    states, pairs = len(mdp.states), len(mdp.pair_action)
    return (
        states > _FEW_STATES
        and pairs <= _FEW_ACTIONS * states
        and mdp.flat_transition_count <= _FLAT_GROWTH * (pairs + mdp.transition_count)
    )


def flat_copy(mdp: PostDecisionMDP) -> MDP:
    """Return the flat form with the model's own rounding errors. The model does not keep it."""
    return DerivedMDP(rows=replace(mdp).rows, pair_errors=reward_errors(mdp), **common_fields(mdp))


def solve_in_two_stages(
    mdp: MDP,
    model: TwoStageMDP,
    objective: Objective,
    tolerance: float,
    solve: Callable[[MDP, float], Solution],
) -> Solution:
    """Solve `model`, a two-stage form of `mdp`, and keep the results for the states of `mdp`."""
    scale = 2 if isinstance(objective, Average) else 1  # A step gains twice as much as a stage.

    def own(values: Floats) -> Floats:
        return scale * values[: model.own_states]

    found = solve(model, tolerance / scale)
    # The biases of the two stages differ by the gain on average, and are centred together.
    biases = None if found.biases is None else found.biases - found.values / 2
    return replace(
        found,
        mdp=mdp,
        values=own(found.values),
        biases=None if biases is None else biases[: model.own_states],
        pairs=found.pairs[: model.own_states].copy(),
        error_bound=scale * found.error_bound,
        tolerance=tolerance,
        history=tuple(
            step._replace(
                error_bound=scale * step.error_bound,
                values=None if step.values is None else own(step.values),
            )
            for step in found.history
        ),
    )
