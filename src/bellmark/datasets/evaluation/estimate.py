"""Estimating a policy's return from a dataset, or finding why the log cannot tell."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.objective import FiniteHorizon, Objective, Total
from bellmark.core.policy import Policy
from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.datasets.arrays import leaves
from bellmark.datasets.dataset import Dataset
from bellmark.datasets.evaluation.counts import fit_counts, is_tabular
from bellmark.datasets.evaluation.fitted_q import MAX_UNCOVERED
from bellmark.datasets.evaluation.points import Steps, ask_policy
from bellmark.datasets.evaluation.rollouts import fit_measurements

FEWEST_EPISODES, _ENOUGH_EPISODES, _FEWEST_STEPS = 10, 20, 200
_MAX_UNFINISHED = 0.05
_FEWEST_WHOLE = 0.95  # Long episodes have more gaps, so the mean of the others is biased.
_MAX_DIMENSIONS, _MAX_STEPS = 64, 10_000
_MORE_DATA = "Log more episodes, with some exploration, or keep the policy nearer to the log's."


class _Estimate(NamedTuple):
    mean: float = math.nan
    low: float = -math.inf
    high: float = math.inf
    uncovered: float = math.nan
    doubt: str | None = None
    is_tabular: bool = False


def evaluate_dataset(
    dataset: Dataset, policy: Policy, objective: Objective | None, seed: int
) -> DatasetEvaluation:
    """With no objective, estimate an episode's total reward, up to any time limit of the log."""
    _check_request(policy, objective)
    if objective is None and (limit := time_limit(dataset)):
        objective = FiniteHorizon(horizon=limit)
    episode = _number_episodes(dataset, objective or Total())
    if doubt := _doubt_about_log(dataset, episode[-1] + 1):
        found = _Estimate(doubt=doubt)
    else:
        found = _estimate(dataset, episode, policy, objective, np.random.default_rng(seed))
    objective = objective or Total()
    returns, cut_short = _logged_returns(dataset, objective)
    if found.doubt is None:
        found = _within_reason(found, dataset, objective, returns)
    is_fair_sample = len(returns) >= _FEWEST_WHOLE * dataset.episodes
    minimize = dataset.schema is not None and dataset.schema.minimize
    sign = -1.0 if minimize else 1.0
    low, high = sorted((sign * found.low, sign * found.high))
    return DatasetEvaluation(
        objective=objective,
        mean=sign * found.mean,
        interval=(low, high),
        doubt=found.doubt,
        logged_return=sign * float(returns.mean()) if is_fair_sample else math.nan,
        uncovered=found.uncovered,
        is_tabular=found.is_tabular,
        steps=len(dataset),
        episodes=dataset.episodes,
        cut_short=cut_short,
        minimize=minimize,
        seed=seed,
    )


def time_limit(dataset: Dataset) -> int | None:
    """Return the length at which several episodes were cut short, if none went on past it."""
    lengths = _lengths(dataset)
    is_cut = ~dataset.terminated[np.cumsum(lengths) - 1]
    return int(lengths.max()) if is_cut[lengths == lengths.max()].sum() > 1 else None


def _lengths(dataset: Dataset) -> Integers:
    return np.diff(np.flatnonzero(dataset.is_first), append=len(dataset))


def _number_episodes(dataset: Dataset, objective: Objective) -> Integers:
    """Number each step's episode. If they are few, cut them to the objective's length."""
    begins, (_, reach) = dataset.is_first, objective.weight_range()
    if dataset.episodes < _ENOUGH_EPISODES and reach < len(dataset):
        lengths = _lengths(dataset)
        time = np.arange(len(dataset)) - np.repeat(np.flatnonzero(begins), lengths)
        length = round(max(reach, len(dataset) / (5 * _ENOUGH_EPISODES)))
        begins = begins | ((time % length == 0) & (time + length <= np.repeat(lengths, lengths)))
    return np.cumsum(begins) - 1


def _check_request(policy: Policy, objective: Objective | None) -> None:
    if objective is not None and objective.average:
        raise BellmarkError("A log gives no long-run average. Give a horizon or a discount.")
    if policy.has_memory or policy.needs_time or policy.needs_mask:
        raise BellmarkError(
            "On a dataset, a policy must depend on the observation alone, with no memory, time or "
            "mask. Put what it needs in the observations, or evaluate it in an environment."
        )


def _doubt_about_log(dataset: Dataset, episodes: int) -> str | None:
    breaks = np.count_nonzero(dataset.is_last) - dataset.episodes
    if breaks > (len(dataset) - dataset.episodes) / 2:
        return (
            "most rows do not follow from the row before, so it is unclear where episodes begin. "
            "Keep each episode's steps together and in order."
        )
    if episodes < FEWEST_EPISODES or len(dataset) < _FEWEST_STEPS:
        return (
            f"an interval needs {FEWEST_EPISODES} episodes and {_FEWEST_STEPS} steps, and it has "
            f"{dataset.episodes:,} and {len(dataset):,}. Log more, or check that the end of each "
            "episode is marked as terminated or truncated. With a shorter horizon or a lower "
            "discount, a long episode counts as several."
        )
    if not dataset.rewards.any():
        return "no step in it has a reward. Log episodes that earn one."
    if (size := sum(part[0].size for part in leaves(dataset.observations))) > _MAX_DIMENSIONS:
        return (
            f"an observation has {size:,} numbers, and with over {_MAX_DIMENSIONS} no step is near "
            "another. Describe the state by fewer, or evaluate in an environment."
        )
    return None


def _estimate(
    dataset: Dataset,
    episode: Integers,
    policy: Policy,
    objective: Objective | None,
    rng: np.random.Generator,
) -> _Estimate:
    log, longest = Steps.of(dataset, episode), int(_lengths(dataset).max())
    tabular, given = is_tabular(log), objective or Total()
    discount, end = given.discount, given.horizon or math.inf
    steps = given.horizon or _MAX_STEPS
    if discount < 1:
        negligible = 1e-7 if tabular else 2e-3
        steps = min(steps, math.ceil(math.log(negligible, discount)) if discount else 1)
    elif given.horizon is None and (objective is None or not tabular):
        steps = longest  # A time limit that the log never met may come just after.
    steps, choose = min(steps, _MAX_STEPS), partial(ask_policy, policy, dataset)
    if tabular:
        found = fit_counts(log, choose, discount, steps, rng)
    else:
        found = fit_measurements(log, choose, discount, steps, longest, rng)
    unfinished = found.unfinished if steps < end else 0.0
    refusal = partial(_Estimate, uncovered=found.uncovered, is_tabular=tabular)
    if found.uncovered > MAX_UNCOVERED:
        share = f"{found.uncovered:.0%} of its {'episodes' if tabular else 'steps'}"
        return refusal(doubt=f"the policy leaves what the log covers in {share}. {_MORE_DATA}")
    if (fit := found.fit) is None or unfinished > _MAX_UNFINISHED:
        return refusal(
            doubt=f"the policy's episodes go on past the {min(longest, _MAX_STEPS):,} steps that "
            "the log can show. Evaluate it with at most that horizon, or a lower discount."
        )
    if found.episodes < FEWEST_EPISODES / 2:
        count = f"about {found.episodes:.0f} of its episodes"
        return refusal(doubt=f"only {count} show what the policy does. {_MORE_DATA}")
    spread = float(np.ptp(np.append(fit.values, 0)))  # how much one episode's return can change
    quantile = stdtrit(max(fit.episodes, FEWEST_EPISODES / 2), 0.975)
    sampling = quantile * math.hypot(fit.error, found.error)
    margin = math.hypot(sampling, 2 * spread / found.episodes)  # An event may be too rare to log.
    margin += (max(fit.unknown, found.uncovered) + unfinished) * spread
    low, high = sorted((found.mean, found.alternative))
    return _Estimate(found.mean, low - margin, high + margin, found.uncovered, None, tabular)


def _within_reason(
    found: _Estimate, dataset: Dataset, objective: Objective, returns: Floats
) -> _Estimate:
    """Keep the interval to the returns that the logged rewards allow, and refuse a useless one."""
    extremes = [
        reward * weight if reward else 0.0
        for reward in (float(dataset.rewards.min()), float(dataset.rewards.max()))
        for weight in objective.weight_range()
    ]
    mean, low, high = np.clip([found.mean, found.low, found.high], min(extremes), max(extremes))
    if high - low > max(abs(mean), np.ptp(np.append(returns, mean))):
        doubt = f"the interval is wider than the range of its own returns. {_MORE_DATA}"
        return _Estimate(uncovered=found.uncovered, doubt=doubt, is_tabular=found.is_tabular)
    return found._replace(mean=float(mean), low=float(low), high=float(high))


def _logged_returns(dataset: Dataset, objective: Objective) -> tuple[Floats, int]:
    """Return the return of each episode that has no gap, and how many of those stop early."""
    lengths = _lengths(dataset)
    last = np.cumsum(lengths) - 1
    is_whole = np.add.reduceat(dataset.is_last, last + 1 - lengths, dtype=np.int64) == 1
    is_short = (lengths < (objective.horizon or math.inf)) & (objective.discount**lengths > 0.01)
    returns = dataset.returns(objective.discount, objective.horizon)
    return returns[is_whole], int((is_short & is_whole & ~dataset.terminated[last]).sum())
