"""Solving a model with post-decision states by the flat solvers, in two stages or flattened."""

from collections.abc import Callable
from dataclasses import replace

from bellmark.core.arrays import Floats
from bellmark.core.mdp import MDP
from bellmark.core.objective import Average, Objective
from bellmark.core.post_decision import PostDecisionMDP, common_fields
from bellmark.core.results.solution import Solution
from bellmark.core.two_stage import DerivedMDP, TwoStageMDP
from bellmark.exact.bellman.advantages import reward_errors, with_rewards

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
    mdp: MDP, model: TwoStageMDP, objective: Objective, solve: Callable[[MDP], Solution]
) -> Solution:
    """Solve `model`, a two-stage form of `mdp`, and keep the results for the states of `mdp`."""
    if isinstance(objective, Average):
        # With doubled rewards, the gain per stage is the gain per step, as is its error bound.
        model = replace(
            model,
            rows=with_rewards(model.rows, 2 * model.rows.reward),
            reward_error=2 * model.reward_error,
            pair_errors=2 * model.pair_errors,
        )

    def own(values: Floats) -> Floats:
        return values[: model.own_states].copy()

    found = solve(model)
    # The biases of the two stages differ by the gain on average, and are centred together.
    biases = None if found.biases is None else own(found.biases / 2 - found.values / 4)
    return replace(
        found,
        mdp=mdp,
        values=own(found.values),
        biases=biases,
        pairs=found.pairs[: model.own_states].copy(),
        history=tuple(
            step if step.values is None else step._replace(values=own(step.values))
            for step in found.history
        ),
    )
