"""A bandit problem as a one-step MDP, in which a policy can be evaluated exactly."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from bellmark.bandits.offline.logs import plain_policy
from bellmark.bandits.problem import BanditProblem
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.io.reading.table import TableFile
from bellmark.models.builders.functions import from_function

_END = "pulled"


def one_pull(problem: BanditProblem, policy: Any) -> tuple[MDP, Any]:
    """Return the MDP whose states are the contexts, and the bandit policy as a policy for it."""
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
    plain = plain_policy(policy, problem.arms)
    return mdp, lambda context: plain(context or None) if callable(plain) else plain
