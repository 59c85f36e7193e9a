"""How often a stationary policy visits each state, weighted as the objective weights rewards."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats
from bellmark.core.mdp import MDP
from bellmark.core.objective import Discounted, Objective
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.rows import Rows
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.two_stage import discount_per_stage
from bellmark.exact.chains.induced_chain import chain_of
from bellmark.exact.chains.long_run import LongRun, off_diagonal
from bellmark.exact.chains.sweeps import visits_by_sweeps
from bellmark.exact.chains.two_stage import two_stage_chain
from bellmark.exact.chains.visits import expected_visits

# Some states are reached and yet carry no weight: the transient ones under an average, and the
# recurrent ones under a total. Their visits are scaled by this, so that in a mixture of policies
# they keep their actions unless another policy gives them real weight.
_TRACE = 1e-100
_ACCURACY, _WARM_ACCURACY = 1e-14, 1e-10  # of the flow equations, relative to all visits
_FEW_STATES = 1000
_FLAT_GROWTH = 8
_LONGEST_EPISODE = 1000  # in steps. The errors of the sweeps are multiplied by it.


class Visits(NamedTuple):
    weights: Floats  # [states]
    endless: Bools | None = None  # [states], for a total: those that are visited for ever


def visits_of(
    mdp: MDP, choices: SparsePolicy, start: Floats, objective: Objective, guess: Floats | None
) -> Visits:
    """Return a policy's occupation measure, under an objective with no horizon.

    With a guess, such as the visits of a similar policy, it may be quicker and less accurate.
    """
    if not (isinstance(mdp, PostDecisionMDP) and _shares_much(mdp, choices)):
        return _chain_visits(chain_of(mdp, choices).rows, start, objective, guess)
    chain, count = two_stage_chain(mdp, choices).rows, len(start)
    if objective.discount < 1:
        objective = Discounted(discount_per_stage(objective.discount))
    weights, endless = _chain_visits(
        chain, np.pad(start, (0, chain.state_count - count)), objective, None
    )
    # Until an episode ends, half of its stages are in post-decision states.
    scale = np.where(mdp.is_terminal, 1.0, 2.0) if objective.average else 1.0
    return Visits(scale * weights[:count], None if endless is None else endless[:count])


def _shares_much(mdp: PostDecisionMDP, choices: SparsePolicy) -> bool:
    """Return whether the flat chain is far larger. Otherwise it is the quicker to solve."""
    lengths = np.diff(mdp.shared.after.first_outcome)[mdp.shared.post_state[choices.pairs]]
    return int(lengths.sum(dtype=np.int64)) > _FLAT_GROWTH * (len(lengths) + mdp.transition_count)


def _chain_visits(chain: Rows, start: Floats, objective: Objective, guess: Floats | None) -> Visits:
    discount, is_large = objective.discount, len(start) > _FEW_STATES
    accuracy = _ACCURACY if guess is None else _WARM_ACCURACY
    ends = chain.first_pair[1:] == chain.first_pair[:-1]
    if discount < 1:
        visits = visits_by_sweeps(chain, start, discount, accuracy, guess)
        if visits is not None and (visits.sum() < _LONGEST_EPISODE or not ends.any()):
            visits[ends] /= 1 - discount
            return Visits(visits)
        leak = np.full(len(start), 1 - discount)
        return Visits(expected_visits(discount * off_diagonal(chain), leak, start))
    long_run = LongRun(chain, start)
    recurrent, transient = long_run.recurrent, long_run.transient
    loops = recurrent & ~ends
    if is_large and not (objective.average or loops.any()):
        visits = visits_by_sweeps(chain, start, 1.0, accuracy, guess)
        if visits is not None and visits[ends].any() and visits.sum() < _LONGEST_EPISODE:
            return Visits(np.maximum(visits, _TRACE) * (recurrent | transient))
    passing = np.maximum(long_run.transient_visits, _TRACE * transient)
    if not objective.average:
        return Visits(passing + _TRACE**2 * recurrent, recurrent)
    is_swept = is_large and loops.any()
    visits = visits_by_sweeps(chain, loops.astype(float), 1.0, _ACCURACY) if is_swept else None
    shares = long_run.shares(None if visits is None else visits + ends)
    return Visits(np.maximum(shares, _TRACE * (recurrent + passing)))
