"""Evaluating the result of a run, as exactly as its problem allows."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellmark.bandits.problem import BanditProblem
from bellmark.core.errors import ModelError
from bellmark.core.game.base import Game
from bellmark.core.mdp import MDP
from bellmark.core.objective import Total
from bellmark.core.policy import Policy
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Environments, Problem
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.run import Run
from bellmark.core.results.scores import Scores

_TRIFLE = 0.01  # a relative difference between two scores


def assess(
    problem: Problem, run: Run, episodes: int, scored: Problem | None = None
) -> dict[str, Any]:
    """Return metrics by name, from the evaluation environment `scored` if there is one.

    With a model they are exact: the policy's `value` from the start and its `regret`, or a
    prediction's `error`. In an environment the policy also plays episodes for its `mean_return`.
    In a game it plays as many games against MCTS with rollouts, for its `score`. If the model came
    from a log, `estimate` is the evaluation, with its counts and confidence interval. With hidden
    state there are bounds on the `optimum`, and so `regret_bounds`. With only a dataset, `from_log`
    is the evaluation on it.

    These are for the greedy policy. If the stochastic one that was learnt scores differently, there
    is also its `stochastic_value`, or its `stochastic_return` and `stochastic_interval`.
    """
    if scored is not None:
        if isinstance(run.problem, POMDP):
            from bellmark.pomdp.learnt import in_positions

            run = in_positions(run)
        return _in_environment(scored, run, episodes, trained=math.nan)
    if (mdp := problem.view(MDP)) is not None:
        return (metrics := _in_model(mdp, run)) | _stochastic_in_model(mdp, run, metrics)
    if (pomdp := problem.view(POMDP)) is not None:
        return _with_hidden_state(pomdp, run)
    if (arms := problem.view(BanditProblem)) is not None:
        last = _last_row(run, "mean_reward", "regret", "total_regret")
        return last if arms.features or arms.catalogue else {"best_arm": run.policy()} | last
    if (game := problem.view(Game)) is not None:
        return _in_game(game, run, episodes)
    if problem.view(Environments) is None:
        return _on_dataset(problem, run)
    trained = _last_row(run, "mean_return").get("mean_return", math.nan)
    return _in_environment(problem, run, episodes, trained)


def for_user(run: Run) -> Run:
    """Give a run what depends on its problem: labels for observations, or a confidence interval."""
    if isinstance(run.problem, POMDP):
        from bellmark.pomdp.learnt import in_labels

        return in_labels(run)
    return replace(run, resampler=_resample) if run.origin and run.state is not None else run


def _in_game(game: Game, run: Run, games: int) -> dict[str, Any]:
    from bellmark.training.trainers.self_play import trial_match

    played = trial_match(game, run.policy.on(game), run.algorithm, games, run.seed)
    if isinstance(played, Scores):
        return {"mean_return": played.mean, "interval": played.interval, "episodes": games}
    return {"score": played.score, "interval": played.interval, "games": len(played.games)}


def _resample(run: Run) -> Resampling | None:
    estimate = _in_model(run.problem, run).get("estimate")
    return None if estimate is None else estimate.resampling


def _in_model(mdp: MDP, run: Run) -> dict[str, Any]:
    last = _last_row(run, "regret", "error")
    if np.isnan(last.get("regret", np.nan)):
        return last
    found = _evaluate(mdp, run)
    return {"value": found.mean} | last | ({"estimate": found} if found.resampling else {})


def _stochastic_in_model(mdp: MDP, run: Run, greedy: dict[str, Any]) -> dict[str, Any]:
    if "value" not in greedy or not _is_stochastic(run):
        return {}
    value = _evaluate(mdp, replace(run, policy=run.policy.stochastic())).mean
    return _if_different((greedy["value"],) * 2, (value, value), {"stochastic_value": value})


def _is_stochastic(run: Run) -> bool:
    return isinstance(run.policy, Policy) and run.policy.is_stochastic


def _if_different(
    greedy: tuple[float, float], sampled: tuple[float, float], metrics: dict[str, Any]
) -> dict[str, Any]:
    """Return the metrics if two intervals are apart by more than a trifle."""
    (_, below), (above, _) = sorted([greedy, sampled])
    return metrics if below < above and not math.isclose(below, above, rel_tol=_TRIFLE) else {}


def _simulated(sampled: Any) -> dict[str, Any]:
    return {"stochastic_return": sampled.mean, "stochastic_interval": sampled.interval}


def _with_hidden_state(pomdp: POMDP, run: Run) -> dict[str, Any]:
    from bellmark.pomdp.evaluation.results import ControllerEvaluation, evaluate_pomdp
    from bellmark.pomdp.solution import has_finite_weight

    assert run.objective is not None
    evaluate = partial(evaluate_pomdp, pomdp, for_user(run).policy, run.objective, seed=run.seed)
    found = evaluate()
    metrics: dict[str, Any] = {"value": found.mean}
    if not isinstance(found, ControllerEvaluation):
        metrics = {
            "mean_return": found.mean,
            "interval": found.interval,
            "episodes": len(found.returns),
        }
    if _is_stochastic(run):
        sampled = evaluate(sample=True)
        is_exact = isinstance(sampled, ControllerEvaluation)
        shown = {"stochastic_value": sampled.mean} if is_exact else _simulated(sampled)
        metrics |= _if_different(found.interval, sampled.interval, shown)
    if has_finite_weight(run.objective):
        metrics |= {"optimum": found.optimum, "regret_bounds": found.regret_bounds}
    return metrics


def _on_dataset(problem: Problem, run: Run) -> dict[str, Any]:
    """Estimate an episode's return, or the run's objective if the log has no common limit."""
    from bellmark.datasets.dataset import Dataset
    from bellmark.datasets.evaluation.estimate import FEWEST_EPISODES, evaluate_dataset, time_limit

    dataset = problem.require(Dataset, "a dataset")
    objective = (
        None if time_limit(dataset) and dataset.episodes >= FEWEST_EPISODES else run.objective
    )
    return {"from_log": evaluate_dataset(dataset, run.policy, objective, seed=0)}


def _in_environment(problem: Problem, run: Run, episodes: int, trained: float) -> dict[str, Any]:
    """`trained` is the mean return of the last training episodes, if they were played here."""
    from bellmark.envs.from_gymnasium import from_gymnasium
    from bellmark.envs.opening import open_environment, time_limit
    from bellmark.envs.simulate import simulate_environment
    from bellmark.exact.chains.episodes import DEFAULT_MAX_STEPS

    source, objective = problem.require(Environments, "an environment").source, problem.objective
    with open_environment(source) as env:
        env = run.policy.wrap_env(env) if isinstance(run.policy, Policy) else env
        limit = (objective and objective.horizon) or time_limit(env) or DEFAULT_MAX_STEPS

        def play(policy: Any) -> Any:
            return simulate_environment(
                env, policy, objective or Total(), episodes, limit, run.seed
            )

        played = play(run.policy)
        metrics = {"mean_return": played.mean, "interval": played.interval}
        # Training episodes sample their actions, so they show when no more need be played.
        if _is_stochastic(run) and not played.interval[0] <= trained <= played.interval[1]:
            sampled = play(run.policy.stochastic(run.seed))
            metrics |= _if_different(played.interval, sampled.interval, _simulated(sampled))
    with suppress(ModelError):  # It has no transition table.
        exact = _evaluate(from_gymnasium(source), run)
        metrics |= {"value": exact.mean, "regret": exact.regret}
    return metrics


def _evaluate(mdp: MDP, run: Run) -> Any:
    from bellmark.exact.evaluation.result import evaluate_exactly

    assert run.objective is not None
    objective = mdp.checked_objective(run.objective)
    return evaluate_exactly(replace(mdp, objective=objective), objective, run.policy)


def _last_row(run: Run, *names: str) -> dict[str, Any]:
    return {name: float(run.columns[name][-1]) for name in names if name in run.columns}
