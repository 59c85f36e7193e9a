"""Policy evaluation over a finite horizon, by backward induction on the induced Markov chain."""

from bellmark.core.objective import FiniteHorizon
from bellmark.core.system.progress import Progress
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.horizon.results import HorizonValuation, values_at
from bellmark.exact.horizon.solver import final_values
from bellmark.exact.horizon.timeline import Timeline


def evaluate_horizon(
    policy: BoundPolicy, objective: FiniteHorizon, tolerance: float
) -> tuple[HorizonValuation, float]:
    """Return a policy's values and a bound on their error."""
    mdp = policy.mdp
    chain = policy.compact_chain() if policy.is_stationary else policy.compact_chain
    timeline = Timeline(chain, final_values(mdp), objective, tolerance)
    with Progress("Evaluating") as progress:
        for time in timeline.compute():
            progress.update(1 - time / timeline.horizon)
    values, next_values = (values_at(mdp, timeline, time) for time in (0, 1))
    valuation = HorizonValuation(
        mdp=mdp, objective=objective, values=values, next_values=next_values, timeline=timeline
    )
    return valuation, float(timeline.error)
