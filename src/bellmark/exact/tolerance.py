"""The default tolerance, which adapts to the scale of a model's rewards."""

import math
from dataclasses import replace

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import ConvergenceWarning, warn
from bellmark.core.mdp import MDP, stage_models
from bellmark.core.outcomes import Outcomes
from bellmark.core.results.rounding import rounded_up
from bellmark.core.rows import Rows
from bellmark.jit.decorators import compiled, lean

_DEFAULT_TOLERANCE = 1e-6
_SAMPLE_SIZE = 1000


def default_tolerance(mdp: MDP) -> float:
    """Return the error bound to aim for: 1e-6, or less if the rewards are small.

    The scale is taken from each state's best reward, using the median as well as the maximum, so
    that a few large penalties do not hide how small the other rewards are.
    """
    if mdp.rates is not None:  # A total adds rewards by event, and an average by unit of time.
        per_time, totals = mdp.rates.rewards_per_time(mdp.rows), mdp.rates.totals(mdp.rows)
        return min(
            default_tolerance(replace(mdp, rows=Rows.of(*mdp.rows[:4], rewards), rates=None))
            for rewards in (per_time, per_time / np.where(totals > 0, totals, 1))
        )
    # The first states usually show that the rewards are not small, without a full pass.
    if len(mdp.pair_reward) > 10 * _SAMPLE_SIZE:
        first_pair = mdp.first_pair[: len(mdp.states) // 50 + 2]
        if _reward_scale(_best_magnitudes(first_pair, mdp.pair_reward)) >= 1:
            return _DEFAULT_TOLERANCE
    best = [_best_magnitudes(model.first_pair, model.pair_reward) for model in stage_models(mdp)]
    is_single = len(best) == 1 and mdp.final_reward is None
    magnitudes = best[0] if is_single else _magnitudes([*best, mdp.final_reward])
    scale = _reward_scale(magnitudes)
    if scale <= mdp.reward_error and magnitudes.max(initial=0.0) <= mdp.reward_error:
        scale = _reward_scale(_all_magnitudes(mdp))  # for example, if every bet is fair
    return _DEFAULT_TOLERANCE * min(scale or 1.0, 1.0)


def attainable_tolerance(tolerance: float, error_bound: float, mdp: MDP, values: Floats) -> float:
    """Raise a default tolerance that float64 cannot reach to the next power of ten.

    It is raised only if the bound proves six digits of the largest value or of a typical reward.
    """
    if error_bound <= tolerance:
        return tolerance
    rewards = _all_magnitudes(mdp)
    largest = float(abs(values).max(initial=0.0, where=np.isfinite(values)))
    scale = max(largest, _median(rewards), min(rewards.max(initial=0.0), 1.0))
    # Twice the bound leaves room for another solve that is asked for this tolerance.
    is_enough = error_bound <= _DEFAULT_TOLERANCE * scale
    return float(f"1e{math.ceil(math.log10(2 * error_bound))}") if is_enough else tolerance


def warn_if_above(tolerance: float, error_bound: float) -> None:
    if not error_bound <= tolerance:
        warn(
            f"Rounding in float64 limits what can be proved for these values: the error bound is "
            f"{rounded_up(error_bound):.2g}, above the tolerance of {tolerance:.3g}. "
            "The bound still holds. If it is close enough, ask for a tolerance above it.",
            ConvergenceWarning,
        )


def _all_magnitudes(mdp: MDP) -> Floats:
    tables = [Outcomes.of(model) for model in stage_models(mdp)]
    rewards = [part for table in tables for part in (table.pair_reward, table.outcome_reward)]
    return _magnitudes([*rewards, mdp.final_reward])


def _magnitudes(rewards: list[Floats | None]) -> Floats:
    magnitudes: Floats = abs(np.concatenate([part for part in rewards if part is not None]))
    return magnitudes[magnitudes > 0]


def _reward_scale(magnitudes: Floats) -> float:
    """Return the largest magnitude, or down to a millionth of it if most are far smaller."""
    largest, mostly_small = _largest_and_mostly_small(magnitudes)
    if not mostly_small:
        return float(largest)
    return min(float(largest), max(100 * _median(magnitudes), 1e-6 * largest))


@lean
def _largest_and_mostly_small(magnitudes: Floats) -> tuple[float, bool]:
    """Return the maximum, and whether the median is below a hundredth of it, without sorting."""
    largest, small = 0.0, 0
    for magnitude in magnitudes:
        largest = max(largest, magnitude)
    for magnitude in magnitudes:
        small += 100 * magnitude < largest
    return largest, 2 * small >= len(magnitudes)


@compiled
def _best_magnitudes(first_pair: Indices, rewards: Floats) -> Floats:
    """Return the magnitude of each state's best reward, leaving out zeros."""
    magnitudes, count = np.empty(len(first_pair)), 0
    for state in range(len(first_pair) - 1):
        best = -np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            best = max(best, rewards[pair])
        magnitudes[count] = abs(best)
        count += 0 < abs(best) < np.inf
    return magnitudes[:count]


def _median(magnitudes: Floats) -> float:
    sample = np.sort(magnitudes[:: len(magnitudes) // _SAMPLE_SIZE + 1])
    return float(sample[(len(sample) - 1) // 2]) if len(sample) else 0.0
