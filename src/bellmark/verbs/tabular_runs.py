"""Tabular learners on an MDP, scored against its exact solution."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import TablePolicy
from bellmark.core.run import Columns, Run
from bellmark.core.settings import configured
from bellmark.core.solution import Solution
from bellmark.core.threads import in_parallel
from bellmark.exact.chain import chain_of
from bellmark.exact.components import end_components
from bellmark.exact.graph import Graph
from bellmark.models.policies import choices_of
from bellmark.tabular.algorithms import TABULAR
from bellmark.tabular.config import Prediction, Tabular
from bellmark.tabular.learner import DEFAULT_DISCOUNT, Task
from bellmark.tabular.on_model import ModelEstimates, ModelTraining
from bellmark.tabular.recast import UnrolledPolicy, rewards_under, unrolled
from bellmark.tabular.training import experience, train
from bellmark.tabular.world import World
from bellmark.verbs.evaluate import policy_for
from bellmark.verbs.regret import regret_of_pairs
from bellmark.verbs.request import Report, Request, stacked
from bellmark.verbs.solve import solve

_log = logging.getLogger("bellmark")


class TabularOnModel:
    def __init__(self, mdp: MDP, request: Request) -> None:
        request.refuse("an MDP", "features")
        self._mdp, self._request = mdp, request
        objective = request.objective or mdp.objective or default_objective()
        self._objective = objective = mdp.objective_for(
            None if objective.average else objective.discount, objective.horizon, objective.average
        )
        if objective.average and mdp.is_terminal.any():
            raise BellmarkError(
                "An average is learnt only where nothing ends, and this problem has terminal "
                "states. Give a discount, or 1 for the total."
            )
        sampled = mdp
        self._given = None if request.policy is None else policy_for(request.policy, mdp)
        if self._given is not None:
            _check_predictable(objective)
            choices = choices_of(mdp, self._given)
            sampled = replace(chain_of(mdp, choices), outcome_reward=rewards_under(mdp, choices))
        if objective.horizon is not None:
            sampled = unrolled(mdp, objective.horizon, objective.discount)
        self._sampled = replace(sampled, objective=replace(objective, horizon=None))
        limit = request.episode_steps or objective.horizon
        self._world = World.of(sampled, limit)
        self._discount = self._learning_discount()
        self._solving = threading.Lock()

    def configure(self, algorithm: object) -> Tabular:
        has_choices = bool((np.diff(self._mdp.rows.first_pair) > 1).any())
        config = tabular_config(algorithm, self._request, has_choices)
        if isinstance(config, Prediction):
            _check_predictable(self._objective)
        return config

    def run(self, config: Tabular, seed: int, report: Report, earlier: Run | None = None) -> Run:
        training = self._training(config, seed, earlier)
        predicts = isinstance(config, Prediction)
        snapshot = training.state_values if predicts else training.greedy_pairs
        tallies, snapshots = [], []
        for tally in train(training, self._request.checkpoints, report):
            tallies.append(tally)
            snapshots.append(snapshot())
        training.task.check_finite(training.learner)

        def measure() -> Columns:
            if predicts:
                return experience(tallies) | {"error": self._errors(training, snapshots[1:])}
            return experience(tallies) | {"regret": self._regrets(snapshots[1:])}

        return Run(
            algorithm=config,
            objective=self._objective,
            seed=seed,
            steps=tallies[-1].steps,
            policy=self._policy(training),
            measure=continuing(earlier, measure),
            estimates=ModelEstimates(training, self._mdp, self._objective.horizon),
            state=training,
        )

    def results(self, config: Any, seeds: Sequence[int], report: Report) -> dict[str, Floats]:
        return stacked(in_parallel(lambda seed: self.run(config, seed, report).columns, seeds))

    def _training(self, config: Tabular, seed: int, earlier: Run | None) -> ModelTraining:
        roams = self._request.exploring_starts
        if roams is None:
            roams = config.is_automatic()
        world = self._world.with_excursions() if roams else self._world
        if earlier is not None:
            if not isinstance(earlier.state, ModelTraining):
                raise BellmarkError("This run was not learnt on an MDP, so it cannot go on in one.")
            return earlier.state.moved_to(self._sampled, world)
        # With a step size or a start of the user's choosing, the updates are the textbook's.
        automatic = config.step_size is None and config.initial_value == 0 and config.can_centre
        endless = self._discount < 1 and not self._sampled.is_terminal.any()
        task = Task(
            config=config,
            discount=self._discount,
            sign=self._mdp.sign,
            excursions=bool(roams),
            centres=self._objective.average or (endless and automatic),
        )
        return ModelTraining.start(self._sampled, world, task, seed)

    def _learning_discount(self) -> float:
        if self._objective != Objective() or not _has_free_detour(self._sampled):
            return self._objective.discount
        _log.warning(
            "This problem has a loop that pays nothing, so going round it for ever would look as "
            "good as leaving it. Learning discounts by %s; regret is still for the total.",
            DEFAULT_DISCOUNT,
        )
        return DEFAULT_DISCOUNT

    def _policy(self, training: ModelTraining) -> Any:
        if self._given is not None:
            return self._given
        table = TablePolicy.from_pairs(self._sampled, training.greedy_pairs())
        horizon = self._objective.horizon
        return table if horizon is None else UnrolledPolicy(self._mdp, horizon, table)

    def _regrets(self, policies: Sequence[Any]) -> Floats:
        with self._solving:
            best = self._best
        keys = [pairs.tobytes() for pairs in policies]
        distinct: dict[bytes, Indices] = dict(zip(keys, policies, strict=True))
        regrets = {key: regret_of_pairs(best, pairs) for key, pairs in distinct.items()}
        return np.array([regrets[key] for key in keys])

    def _errors(self, training: ModelTraining, estimates: Sequence[Any]) -> Floats:
        """Return the root mean square errors over the states that the run has been in."""
        with self._solving:
            truth = self._best.values
        met = ~self._sampled.is_terminal
        met[met] = training.learner.table.visits[: np.count_nonzero(met)] > 0
        return np.array([np.sqrt(np.mean((values - truth)[met] ** 2)) for values in estimates])

    @cached_property
    def _best(self) -> Solution:
        return solve(self._sampled)


def default_objective() -> Objective:
    _log.warning("The problem has no objective, so learning discounts by %s.", DEFAULT_DISCOUNT)
    return Objective(DEFAULT_DISCOUNT)


def tabular_config(algorithm: object, request: Request, has_choices: bool) -> Tabular:
    usual = "q-learning" if request.policy is None else "td"
    config = configured(usual if algorithm is None else algorithm, TABULAR)
    if request.policy is not None and not isinstance(config, Prediction):
        predictors = [known.name for known in TABULAR if issubclass(known, Prediction)]
        raise BellmarkError(
            f"{config.name} finds a policy of its own, so it takes none. "
            f"To learn the values of yours, use {', '.join(predictors)}."
        )
    if request.policy is None and isinstance(config, Prediction) and has_choices:
        raise BellmarkError(
            f"{config.name} learns the values of a given policy, and this problem has choices. "
            "Pass policy=, or --policy on the command line."
        )
    return config


def continuing(earlier: Run | None, measure: Callable[[], Columns]) -> Callable[[], Columns]:
    """Return a measure whose rows follow those of an earlier run, if there is one."""
    if earlier is None:
        return measure
    before = earlier.measure

    def both() -> Columns:
        first, second = before(), measure()
        return {name: np.concatenate([first[name], second[name]]) for name in first}

    return both


def _check_predictable(objective: Objective) -> None:
    if objective.average or objective.horizon is not None:
        raise BellmarkError(
            "A given policy's values are learnt only for a discount, or 1 for the total. "
            "Give one, or use evaluate, which is exact for every objective."
        )


def _has_free_detour(mdp: MDP) -> bool:
    """Tell whether a policy can roam for ever unpaid through a state that offers a way out."""
    counts, free = np.diff(mdp.rows.first_pair), mdp.rows.reward == 0
    if not (free.any() and (counts > 1).any()):
        return False
    loops = end_components(Graph(mdp.rows), free)
    return bool((np.repeat(loops.members, counts) & ~loops.inside).any())
