"""A quick bound on the regret of a policy that can only be simulated, for a learning curve."""

from bellmark.core.objective import Objective
from bellmark.core.policy import Policy
from bellmark.core.pomdp import POMDP
from bellmark.core.results.evaluation import confidence_interval
from bellmark.pomdp.evaluation.agents import agent_for
from bellmark.pomdp.evaluation.simulate import simulate
from bellmark.pomdp.solution import optimum

_EPISODES, _MAX_STEPS = 200, 1_000
_SEED = 0  # The same for every policy, so that a curve does not depend on when it is computed.
_CHEAP_BELIEFS = 64  # transitions for each action


def simulated_regret(pomdp: POMDP, policy: Policy, objective: Objective) -> float:
    """Return the most that a policy loses under a discount below 1, with 95% confidence."""
    mdp, agent = pomdp.mdp, agent_for(pomdp, policy)
    best = max(mdp.sign * bound for bound in optimum(pomdp, objective))
    if agent.needs_beliefs or mdp.transition_count <= _CHEAP_BELIEFS * len(pomdp.actions):
        agent = agent._replace(needs_beliefs=True, averages_rewards=True)
    returns, lengths, _ = simulate(pomdp, agent, objective, _EPISODES, _MAX_STEPS, _SEED)
    # An episode that was cut off is given the worst reward for ever after.
    worst = min(float(mdp.pair_reward.min()), 0) / (1 - objective.discount)
    returns += (lengths == _MAX_STEPS) * objective.discount**_MAX_STEPS * worst
    return max(best - confidence_interval(returns)[0], 0.0)
