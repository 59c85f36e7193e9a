"""A bandit problem as a one-step MDP, in which a policy can be evaluated exactly."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from bellmark.bandits.live.bandit import Bandit
from bellmark.bandits.offline.targets import plain_policy, takes_arms
from bellmark.bandits.problem import BanditProblem
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.io.reading.table import TableFile
from bellmark.models.builders.functions import from_function

_END = "pulled"


def one_pull(problem: BanditProblem, policy: Any) -> tuple[MDP, Any]:
    """Return the MDP whose states are the contexts, and the bandit policy as a policy for it."""
    if problem.catalogue is not None:
        return _one_request(problem, policy)
    rows, means = defaultdict(list), problem.means
    for row, context in enumerate(problem.distributions.contexts.tolist()):
        rows[tuple(context)].append(row)
    rewards = {context: means[matching].mean(axis=0).tolist() for context, matching in rows.items()}

    def outcomes(context: Any, arm: Label) -> Iterator[tuple[float, Label, float]]:
        yield 1.0, _END, rewards[context][problem.arms.index(arm)]

    start: Any = {context: len(matching) / len(means) for context, matching in rows.items()}
    mdp = from_function(
        outcomes, actions=list(problem.arms), start=start, terminal=_END, discount=0
    )
    mdp = replace(mdp, notes={"mean_rewards": True})
    if isinstance(policy, TableFile) and isinstance(name := policy.source, str):
        policy = name if name in problem.arms or not Path(name).suffix else policy
    if policy is None or isinstance(policy, PathLike | TableFile):
        return mdp, policy
    if isinstance(policy, Bandit) and policy.is_open:
        return mdp, lambda context: policy.probabilities(context or None, list(problem.arms))
    plain = plain_policy(policy, problem.arms)
    return mdp, lambda context: plain(context or None) if callable(plain) else plain


def _one_request(problem: BanditProblem, policy: Any) -> tuple[MDP, Any]:
    """The states are pairs: the row of a context, and the number of an offer."""
    catalogue, means = problem.full_catalogue, problem.means
    if catalogue.shown > 1:
        raise BellmarkError(
            "evaluate scores one arm a pull. For rankings read the regret in a run's curve, or "
            "make the problem with count=1."
        )
    offers = [problem.offer(it) for it in catalogue.offers]

    def outcomes(state: Any, arm: Label) -> Iterator[tuple[float, Label, float]]:
        yield 1.0, _END, means[state[0], problem.arms.index(arm)]

    def actions(state: Any) -> list[Label]:
        return list(offers[state[1]])

    states = product(range(len(means)), range(len(offers)))
    start: Any = dict.fromkeys(states, 1 / (len(means) * len(offers)))
    mdp = from_function(outcomes, actions=actions, start=start, terminal=_END, discount=0)
    policy = policy.source if isinstance(policy, TableFile) else policy
    plain = (
        policy.probabilities if isinstance(policy, Bandit) else plain_policy(policy, problem.arms)
    )
    needs_arms = takes_arms(plain)

    def choose(state: Any) -> Any:
        if not callable(plain):
            return plain
        context = problem.context(state[0])
        return plain(context, offers[state[1]]) if needs_arms else plain(context)

    return replace(mdp, notes={"mean_rewards": True}), None if policy is None else choose
