"""The state distribution after a fixed sequence of actions."""

from collections.abc import Iterable

import numpy as np

from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.results.state_distribution import StateDistribution
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import TablePolicy
from bellmark.exact.chains.induced_chain import step_forward
from bellmark.exact.evaluation.policy_transfer import legal_pairs
from bellmark.exact.evaluation.regret import start_of
from bellmark.exact.evaluation.result import Start
from bellmark.models.policies.forms import choices_of


def distribution_after(
    mdp: MDP, actions: Iterable[Label], start: Start = None
) -> StateDistribution:
    """Return the state distribution after a fixed (open-loop) sequence of actions.

    Terminal states are absorbing. It is an error if an action is illegal in any state that may
    have been reached by then. In continuous time, each action is kept for one unit of time.

    Args:
        mdp: The model.
        actions: The actions to take, in order.
        start: A state, or a mapping from states to probabilities. By default, the model's own.
    """
    mdp = resolve_problem(mdp).to_mdp()
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise BellmarkError(f"The actions are {actions!r}. Give a list, such as [{actions!r}].")
    plan = [mdp.actions.index(action) for action in actions]
    if plan and mdp.stages is not None:
        mdp.objective_for(horizon=len(plan))
    live, ended = start_of(mdp, start), np.zeros(len(mdp.states))
    for time, action in enumerate(plan):
        model = mdp.at(time)
        always = TablePolicy(mdp.states, mdp.actions, np.full(len(live), action))
        if mdp.rates is not None:
            from bellmark.exact.chains.transient import distribution_at

            # A state in which the action is illegal keeps its probability, and is refused below.
            live = distribution_at(mdp, SparsePolicy.from_pairs(legal_pairs(always, mdp)), live, 1)
        try:
            choices = choices_of(model, always, live > 0)
        except BellmarkError as error:
            raise BellmarkError(f"At step {time + 1} of the list: {error}") from None
        if mdp.rates is None:
            ended += live * model.is_terminal
            live = step_forward(model, choices, live)
    return StateDistribution(mdp.states, live + ended)
