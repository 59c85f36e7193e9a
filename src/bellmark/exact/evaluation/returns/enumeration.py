"""The exact distribution of the return, by following that of (state, return so far) in time.

Equal returns are merged, so the work stays small for rewards on a lattice or for few paths.
"""

import math
from itertools import count

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Integers, offsets, spans
from bellmark.core.objective import Objective
from bellmark.core.outcomes import Outcomes
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.evaluation.regret import start_of
from bellmark.exact.evaluation.returns.steps import PossibleSteps, Remainder

# Work is counted in branches: a state, a return so far, an action and an outcome.
_MAX_BRANCHES, _MAX_BRANCHES_IN_STEP, _STEP_OVERHEAD = 40_000_000, 2_000_000, 3_000
_NEGLIGIBLE = 1e-26  # All branches that are this improbable together stay below EPSILON / 100.
_SAME = 1e-12  # Returns that are this near, relatively, differ only by rounding.


def enumerate_returns(
    policy: BoundPolicy, objective: Objective, remainder: Remainder
) -> tuple[Floats, Floats] | None:
    """Return the possible gains and their probabilities, or None if there are too many."""
    start, discount = start_of(policy.mdp), objective.discount
    last = objective.horizon or math.inf
    if objective.horizon is None and discount < 1:
        last = math.ceil(math.log(EPSILON) / math.log(discount)) if discount else 1
    is_endless = not (remainder.is_settled.any() or policy.ends_at(objective.horizon or 0).any())
    state = np.flatnonzero(start)
    gains, level, mass = np.zeros(1), np.zeros(len(state), np.int64), start[state]
    ended, work, unit = [], 0, math.inf
    for time in count():
        weight = discount**time
        stops = (policy.ends_at(time) | remainder.is_settled | (time == last))[state]
        rest = remainder.gain[state[stops]] if time == last or objective.horizon is None else 0.0
        ended.append((gains[level[stops]] + weight * rest, mass[stops]))
        goes_on = ~stops & (mass > _NEGLIGIBLE)
        if not goes_on.any():
            break
        states, which = _distinct(state[goes_on], len(start))
        if _branch_count(policy, time, states) > _MAX_BRANCHES_IN_STEP:
            return None
        steps = PossibleSteps.of(policy.mdp.at(time), policy.choices(time), states)
        counts = steps.counts[which]
        work += (size := int(counts.sum())) + _STEP_OVERHEAD + len(start) // 50
        foreseen = (last - time - 1) * (size + _STEP_OVERHEAD) if is_endless else 0
        if size > _MAX_BRANCHES_IN_STEP or work + foreseen > _MAX_BRANCHES:
            return None
        branch = spans(offsets(steps.counts)[which], counts)
        rewards, reward = np.unique(steps.reward, return_inverse=True)
        unit = abs(rewards).min(initial=unit, where=rewards != 0)
        combined = level[goes_on].repeat(counts) * len(rewards) + reward[branch]
        sums, summed = _distinct(combined, len(gains) * len(rewards))
        totals = gains[sums // len(rewards)] + weight * rewards[sums % len(rewards)]
        gains, merged = _merged(totals, unit)
        reached = merged[summed] * len(start) + steps.next_state[branch]
        keys, key = _distinct(reached, len(gains) * len(start))
        mass = np.bincount(key, mass[goes_on].repeat(counts) * steps.probability[branch]).astype(
            float
        )
        level, state = np.divmod(keys, len(start))
    gains, mass = map(np.concatenate, zip(*ended, strict=True))
    order = gains.argsort()
    return gains[order], mass[order]


def _branch_count(policy: BoundPolicy, time: int, states: Integers) -> int:
    """Count these states' steps without listing them, which could fill the memory."""
    table, (first, pairs, _) = Outcomes.of(policy.mdp.at(time)), policy.choices(time)
    firsts = first[states].astype(np.int64)
    rows = table.rows_of(pairs[spans(firsts, first[states + 1] - firsts)])
    return int((table.stored.first_outcome[rows + 1] - table.stored.first_outcome[rows]).sum())


def _distinct(keys: Integers, limit: int) -> tuple[Integers, Integers]:
    """Return the distinct keys, which are below `limit`, and each key's position among them."""
    if limit > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.zeros(limit, bool)
    occurs[keys] = True
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[keys]


def _merged(totals: Floats, unit: float) -> tuple[Floats, Integers]:
    """Return the totals that differ by more than rounding, and each total's position among them."""
    distinct, position = np.unique(totals, return_inverse=True)
    is_new = np.append(True, np.diff(distinct) > _SAME * (abs(distinct[1:]) + unit))
    return distinct[is_new], (is_new.cumsum() - 1)[position]
