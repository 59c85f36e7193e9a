"""Choosing the policy to recommend, and the confidence interval of its improvement."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.exact.evaluation.resampling import max_optimism, state_weights
from bellmark.exact.improvement.baseline import read_baseline
from bellmark.exact.improvement.results import Improvement
from bellmark.exact.improvement.search import (
    BackwardInduction,
    Candidate,
    Estimate,
    PolicyIteration,
    Search,
)

_MAX_HORIZON = 10_000
_MAX_DECISIONS = 10_000_000  # pairs times steps
# The rest of the risk is left for logs that happen to lack a rare loss, which no test can see.
_TESTED_RISK = 0.25


def improve_policy(
    mdp: MDP, objective: Objective, policy: Any, confidence: float, seed: int
) -> Improvement:
    """Return the boldest candidate whose interval does not reach below 0, or else the baseline."""
    longest = max(min(_MAX_HORIZON, _MAX_DECISIONS // len(mdp.pair_action)), 1)
    if (objective.horizon or 0) > longest:
        raise BellmarkError(
            f"Every decision is tested at every step, so for this log the horizon may be at most "
            f"{longest:,}. For a longer one, give a discount or average=True."
        )
    baseline = read_baseline(mdp, policy, objective.horizon)
    method = PolicyIteration if objective.horizon is None else BackwardInduction
    search, (weights, where) = method(mdp, objective, baseline, seed), state_weights(mdp, True)
    limit = max_optimism(mdp, objective.horizon or 1)
    for candidate in reversed(_candidates(search, 1 - confidence)):
        estimate = search.estimate(candidate)
        improvement, low, high = _interval(estimate, weights, confidence, limit)
        if low >= -4 * search.tolerance:
            break
    return Improvement(
        mdp=mdp,
        objective=objective,
        improvement=max(improvement, 0.0),
        interval=(max(low, 0.0), max(high, 0.0)),
        confidence=confidence,
        baseline_value=mdp.sign * float(estimate.baseline @ weights) + 0.0,
        where=where,
        before=baseline,
        target=np.array(candidate.target),
        advantages=estimate.advantages,
    )


def _candidates(search: Search, risk: float) -> list[Candidate]:
    """Return the baseline and up to two policies, each with more changes than the one before.

    The first shares part of the risk among all tests (Bonferroni), so an optimal baseline is rarely
    changed. Only if that finds a change does the second give each test the whole risk.
    """
    strict = search.improve(search.unchanged, _TESTED_RISK * risk / search.tests)
    if np.array_equal(strict.target, search.unchanged.target):
        return [search.unchanged]
    bold = search.improve(strict, risk)
    if np.array_equal(bold.target, strict.target):
        return [search.unchanged, strict]
    return [search.unchanged, strict, bold._replace(optimism=bold.optimism + bold.near_misses)]


def _interval(
    estimate: Estimate, weights: Floats, confidence: float, limit: float
) -> tuple[float, float, float]:
    """Return the improvement without its optimism, and the two ends of its interval.

    The optimism is at most `limit` standard deviations. Its sum over the states can be far more,
    since each change in a chain that leads to one uncertain reward counts that same doubt again.
    """
    gain, draws = float(estimate.gains @ weights), estimate.draws @ weights
    deviation = float(draws.std(ddof=1))
    optimism = min(float(estimate.optimism @ weights), limit * deviation)
    margin = float(stdtrit(len(draws) - 1, (1 + confidence) / 2) * deviation)
    # Pseudo-observations shift the resamples from the estimate, and either may be more accurate.
    low, high = sorted([gain, float(draws.mean())])
    return gain - optimism, low - optimism - margin, high + margin
