"""An MDP prepared for learning: the model that is sampled, and the exact scores of the result."""

import hashlib
import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective, Total
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.results.estimates import TableEstimates
from bellmark.core.results.run import DEFAULT_DISCOUNT
from bellmark.core.results.solution import Solution
from bellmark.core.table_policy import PairProbabilities, TablePolicy
from bellmark.core.two_stage import two_stage_rows
from bellmark.exact.evaluation.regret import mean_over_start, regret_of_pairs
from bellmark.exact.graphs.end_components import end_components
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.solve import solve_mdp
from bellmark.models.uniformisation import uniformised
from bellmark.tabular.reductions import UnrolledPolicy, unrolled
from bellmark.training.options import default_objective


class MDPTask:
    def __init__(
        self, mdp: MDP, objective: Objective | None, scoring: Objective | None = None
    ) -> None:
        """Policies are scored for `scoring`, if given, which has the same horizon."""
        objective = objective or mdp.objective or default_objective()
        self.mdp, self._solving = mdp, threading.Lock()
        self._regrets: dict[bytes, float] = {}  # by policy hash, since each save needs them all
        self.objective = objective = mdp.checked_objective(objective)
        if objective.average and mdp.is_terminal.any():
            raise BellmarkError(
                "An average is learnt only in a continuing task, and this problem has terminal "
                "states. Give a discount, or 1 for the total."
            )
        if objective.horizon is not None:
            mdp = unrolled(mdp, objective.horizon, objective.discount)
        if mdp.rates is None:
            self.sampled = replace(mdp, objective=objective.without_horizon())
        else:
            self.sampled = uniformised(mdp, objective)
        self._scored = self.sampled if scoring is None else MDPTask(self.mdp, scoring).sampled

    @cached_property
    def discount(self) -> float:
        """The discount to learn with."""
        if self.objective != Total() or not _has_zero_reward_loop(self.sampled):
            return self.sampled.objective_for().discount
        logging.getLogger("bellmark").warning(
            "This problem has a zero-reward cycle, so staying in it for ever would look as good "
            "as leaving it. Learning uses a discount of %s; regret is still for the total.",
            DEFAULT_DISCOUNT,
        )
        return DEFAULT_DISCOUNT

    @property
    def best(self) -> Solution:
        with self._solving:
            return self._best

    def estimates(
        self, learner: str, tabulate: Callable[[], tuple[Floats, Floats | None]]
    ) -> TableEstimates:
        return TableEstimates(
            mdp=self.mdp,
            horizon=self.objective.horizon,
            first_pair=self.sampled.first_pair,
            pair_action=self.sampled.pair_action,
            learner=learner,
            tabulate=tabulate,
        )

    def policy(self, pairs: Indices, logits: Floats | None = None) -> Any:
        """`logits` has an entry for each pair, if a stochastic policy was learnt."""
        table, horizon = TablePolicy.from_pairs(self.sampled, pairs), self.objective.horizon
        if logits is not None:
            table = replace(table, learnt=PairProbabilities.softmax(self.sampled, logits))
        return table if horizon is None else UnrolledPolicy(self.mdp, horizon, table)

    def regret(self, pairs: Indices) -> float:
        key = hashlib.sha256(pairs.data).digest()
        if key not in self._regrets:
            self._regrets[key] = regret_of_pairs(self.best, pairs)
        return self._regrets[key]

    def value(self, regret: float) -> float:
        """Return the value from the start, as a reward or a cost, of a policy with this regret."""
        return mean_over_start(self.sampled, self.best.values) - self.mdp.sign * regret

    def rms_error(self, values: Floats) -> float:
        """Return the root mean square error of those state values that are not NaN."""
        return float(np.sqrt(np.mean((values - self.best.values)[~np.isnan(values)] ** 2)))

    @cached_property
    def _best(self) -> Solution:
        return solve_mdp(self._scored, self._scored.objective_for())


def _has_zero_reward_loop(mdp: MDP) -> bool:
    """Tell whether an end component with no reward has an action that leaves it."""
    if not ((mdp.pair_reward == 0).any() and (np.diff(mdp.first_pair) > 1).any()):
        return False
    rows = two_stage_rows(mdp.shared) if isinstance(mdp, PostDecisionMDP) else mdp.rows
    loops = end_components(Graph(rows), rows.reward == 0)
    return bool((np.repeat(loops.members, np.diff(rows.first_pair)) & ~loops.inside).any())
