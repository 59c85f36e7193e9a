"""Evaluating a given policy."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.errors import BellmarkError, ModelError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_count, checked_number
from bellmark.core.mdp import MDP
from bellmark.core.objective import MAX_HORIZON, Objective, Total
from bellmark.core.policy import Policy, policy_of
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Environments, FixedLog, Problem
from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.core.results.evaluation import SimulatedEvaluation
from bellmark.core.seeds import checked_seed
from bellmark.core.system.paths import PathLike, expand_path
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.episodes import DEFAULT_MAX_STEPS, MAX_EPISODES
from bellmark.exact.evaluation.result import ExactEvaluation, evaluate_exactly
from bellmark.io.reading.table import TableFile
from bellmark.models.options import FinalReward, with_final_reward
from bellmark.models.policies.adapters import as_policy
from bellmark.store.policy_sources import load_if_folder, policy_for

if TYPE_CHECKING:
    from bellmark.envs.opening import Environment
    from bellmark.pomdp.evaluation.results import ControllerEvaluation

DEFAULT_EPISODES = 100


@explains_keywords
def evaluate(
    problem: Any,
    policy: Any = None,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    final_reward: FinalReward | None = None,
    tolerance: float | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    sample: bool = False,
    video: PathLike | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> "ExactEvaluation | ControllerEvaluation | SimulatedEvaluation | DatasetEvaluation":
    """Evaluate a policy: exactly if there is a model and an objective, and else by simulation.

    Args:
        problem: An `MDP`, a `POMDP`, a bandit problem, a `Simulator`, a `Dataset`, a Gymnasium
            environment, its id or a function that makes one, or the name of a file or a built-in
            problem.
        policy: A function or a mapping from a state to an action or to `{action: probability}`,
            an array, a policy file or DataFrame, a solution, a run or a saved folder. A function
            may also take `time` and `mask`. States with one action may be omitted, so a model
            with no choices needs no policy. For a `POMDP`, give a `FiniteController`, one action
            or a mapping from the last observation, which are evaluated exactly, or a function of
            the belief, which is simulated.
        discount, horizon, average, final_reward, tolerance: As for `solve`.
        episodes: The number of episodes to simulate, by default 100, or 1,000 in a `POMDP`. If it
            is given, an environment is simulated even if it has a transition table, and so is a
            `POMDP` or a model that has no objective. A model on a grid is then simulated with its
            own functions, off the grid.
        seed: The random seed of a simulation.
        max_steps: The step at which a simulated episode is truncated. By default the horizon, or
            the environment's time limit, or 10,000.
        sample: Evaluate the stochastic policy that PPO, SAC or another policy gradient has learnt,
            not its greedy action. With a model this is exact too. Other policies are unchanged.
        video: A .gif, .webp, .mp4 or .webm file in which to record one episode.
        sheet, encoding: How to read a policy file, as for `from_table`.

    Returns:
        An `ExactEvaluation` or a `SimulatedEvaluation`. With no objective, a simulation sums
        each episode's rewards. In a `POMDP` the result has `mean`, `interval` and `regret_bounds`.
        A `Dataset` gives a `DatasetEvaluation`, by fitted Q evaluation.
    """
    objective = Objective.given(discount, horizon, average)
    if tolerance is not None:
        tolerance = checked_number("tolerance", tolerance, above=0)
    if episodes is not None:
        episodes = checked_count("episodes", episodes, at_least=1, at_most=MAX_EPISODES)
    if max_steps is not None:
        max_steps = checked_count("max_steps", max_steps, at_least=1, at_most=MAX_HORIZON)
    resolved = resolve_problem(problem)
    if resolved.view(FixedLog) is not None:
        from bellmark.api.evaluate_dataset import on_dataset

        return on_dataset(
            resolved.data, with_reading_options(policy, sheet, encoding), objective, seed, sample,
            final_reward=final_reward, tolerance=tolerance, episodes=episodes,
            max_steps=max_steps, video=video,
        )  # fmt: skip
    if video is not None:
        from bellmark.api.video import record_video

        seed = checked_seed(seed)
        given = with_reading_options(load_if_folder(policy), sheet, encoding)
        limit = max_steps or (objective.horizon if objective else None)
        record_video(video, resolved, _sampling(given, seed) if sample else given, limit, seed)
    if (pomdp := resolved.view(POMDP)) is not None:
        from bellmark.pomdp.evaluation.results import evaluate_pomdp
        from bellmark.pomdp.solution import ending_with, objective_for

        if not names_action(pomdp, policy) or sheet or encoding:
            policy = policy_for(with_reading_options(policy, sheet, encoding), pomdp)
        is_plain_sum = episodes and not (objective or resolved.objective)
        objective = Total() if is_plain_sum else objective_for(pomdp, discount, horizon, average)
        return evaluate_pomdp(
            ending_with(pomdp, final_reward, objective), policy, objective,
            tolerance=tolerance, episodes=episodes, max_steps=max_steps, seed=checked_seed(seed),
            sample=sample,
        )  # fmt: skip
    policy = with_reading_options(load_if_folder(policy), sheet, encoding)
    if sample:
        policy = _sampling(policy, seed := checked_seed(seed))
    if (environments := resolved.view(Environments)) is None:
        mdp, policy = _as_mdp(resolved, policy)
    else:
        from bellmark.envs.opening import open_environment

        objective = objective or resolved.objective
        with open_environment(environments.source) as env:
            table = _table_of(env, policy) if objective and episodes is None else None
            if table is None:
                if final_reward is not None:
                    raise BellmarkError("A final reward needs a model. Use from_gymnasium.")
                return _simulate(env, policy, objective, episodes, max_steps, checked_seed(seed))
        mdp = table
    if episodes is not None and mdp.grid is not None:
        from bellmark.exact.evaluation.grids.episodes import simulate_off_grid

        objective = mdp.checked_objective(objective or mdp.objective or Total())
        mdp = with_final_reward(mdp, final_reward, objective)
        policy = policy_for(policy, mdp)
        return simulate_off_grid(mdp, policy, objective, episodes, max_steps, checked_seed(seed))
    if episodes is not None and not (objective or mdp.objective):
        from bellmark.exact.evaluation.simulate import simulate_model

        bound_policy = BoundPolicy(mdp, policy_for(policy, mdp))
        return simulate_model(bound_policy, episodes, max_steps, checked_seed(seed))
    objective = mdp.objective_for(discount, horizon, average)
    mdp = with_final_reward(mdp, final_reward, objective)
    if mdp.objective is not objective:
        mdp = replace(mdp, objective=objective)
    result = evaluate_exactly(mdp, objective, policy_for(policy, mdp), tolerance)
    if result.grid_accuracy is not None:
        result.grid_accuracy.refuse_if_too_narrow(result.error_bound)
    return result


def _sampling(policy: Any, seed: int) -> Any:
    found = policy_of(policy)
    return found.stochastic(seed) if isinstance(found, Policy) and found.is_stochastic else policy


def _as_mdp(problem: Problem, policy: Any) -> tuple[MDP, Any]:
    """Return an MDP and its policy unchanged, or a bandit problem as an MDP of one step."""
    if (mdp := problem.view(MDP)) is not None:
        return mdp, policy
    from bellmark.bandits.as_mdp import one_pull
    from bellmark.bandits.problem import BanditProblem

    return one_pull(problem.require(BanditProblem, "a single-agent problem"), policy)


def names_action(pomdp: POMDP, policy: Any) -> bool:
    """Return whether a policy is an action, or a word that is no file and so should be one."""
    if isinstance(policy, str) and policy.isidentifier() and not os.path.lexists(policy):
        return True
    return policy in pomdp.actions


def may_need_environment(policy: Any) -> bool:
    """Return whether a policy uses action masks or memory, which a transition table lacks."""
    if not callable(policy := policy_of(policy)):
        return False
    policy = as_policy(policy)
    return bool(policy.needs_mask or policy.has_memory)


def _table_of(env: "Environment", policy: Any) -> MDP | None:
    """Return the environment's model, if it has one in which the policy acts the same."""
    from bellmark.envs.from_gymnasium import from_gymnasium
    from bellmark.envs.masks import action_mask
    from bellmark.envs.to_gymnasium import ModelEnvironment

    if isinstance(env.unwrapped, ModelEnvironment):  # It has renumbered its model's states.
        return None
    if callable(policy := policy_of(policy)):
        policy = as_policy(policy)
        is_masked = policy.needs_mask and action_mask(env, env.reset()[1]) is not None
        if is_masked or policy.has_memory:  # A table holds neither masks nor histories.
            return None
    with suppress(ModelError):
        return from_gymnasium(env)
    return None


def _simulate(
    env: "Environment",
    policy: Any,
    objective: Objective | None,
    episodes: int | None,
    max_steps: int | None,
    seed: int,
) -> SimulatedEvaluation:
    from bellmark.envs.opening import time_limit
    from bellmark.envs.simulate import simulate_environment

    objective = objective or Total()
    policy = policy_for(policy, env)
    if isinstance(policy, Policy):
        env = policy.wrap_env(env)
    max_steps = max_steps or objective.horizon or time_limit(env) or DEFAULT_MAX_STEPS
    return simulate_environment(
        env, policy, objective, episodes or DEFAULT_EPISODES, max_steps, seed
    )


def with_reading_options(policy: Any, sheet: str | None, encoding: str | None) -> Any:
    """Attach the sheet and encoding to a policy file. Return any other policy unchanged."""
    if isinstance(policy, str | os.PathLike) and not expand_path(policy).is_dir():
        return TableFile(policy, sheet, encoding)
    if sheet is not None or encoding is not None:
        raise BellmarkError("A sheet or an encoding is given for a policy that is not a file.")
    return policy
