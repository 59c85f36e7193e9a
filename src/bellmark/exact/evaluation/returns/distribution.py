"""Choosing between the exact distribution of a policy's return and a simulated one."""

from functools import cached_property

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count
from bellmark.core.objective import Objective
from bellmark.core.results.returns import Returns
from bellmark.core.seeds import checked_seed
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.episodes import MAX_EPISODES
from bellmark.exact.evaluation.grids.episodes import simulate_off_grid
from bellmark.exact.evaluation.returns.enumeration import enumerate_returns
from bellmark.exact.evaluation.returns.sampling import longest_episode, sample_returns
from bellmark.exact.evaluation.returns.steps import Remainder

_FEWEST_EPISODES, _USUAL_EPISODES, _MOST_EPISODES = 1_000, 10_000, 1_000_000
_GRID_EPISODES = 400  # Each step off a grid calls the user's functions.
_USUAL_STEPS = 30_000_000  # over all episodes
_EPISODES_IN_TAIL = 20


class ReturnDistribution:
    """The return of a policy's episodes from the start. The latest simulation is kept."""

    def __init__(self, policy: BoundPolicy, objective: Objective, values: Floats) -> None:
        if objective.average:
            raise BellmarkError(
                "A long-run average has no episodes, so it has no quantile or CVaR. Evaluate "
                "with the period that matters, such as horizon=52, or with a discount."
            )
        if policy.mdp.notes.get("mean_rewards"):
            raise BellmarkError(
                "A bandit problem is evaluated from its arms' mean rewards, which give no quantile "
                "or CVaR. List the rewards as outcomes in from_function."
            )
        self._policy, self._objective, self._values = policy, objective, values
        self._latest: tuple[tuple[int, int], Returns] | None = None

    def for_tail(self, p: float, episodes: int | None, seed: int) -> Returns:
        seed = checked_seed(seed)
        if episodes is not None:
            episodes = checked_count("episodes", episodes, at_least=1, at_most=MAX_EPISODES)
        found = self._exact or self._simulated(episodes or self._default_episodes(p), seed)
        if np.isnan(found.gains).any():
            raise BellmarkError(
                "An episode may go on gaining and losing for ever, so its total has no "
                "distribution. Evaluate with a horizon or a discount."
            )
        return found

    @cached_property
    def _remainder(self) -> Remainder:
        return Remainder.of(self._policy, self._objective, self._values)

    @cached_property
    def _exact(self) -> Returns | None:
        mdp = self._policy.mdp
        if mdp.rates is not None or mdp.grid is not None:
            return None
        found = enumerate_returns(self._policy, self._objective, self._remainder)
        return None if found is None else Returns(*found, mdp.sign, origin=mdp.origin)

    def _default_episodes(self, p: float) -> int:
        steps = longest_episode(self._policy, self._objective)
        usual = _USUAL_EPISODES if np.isinf(steps) else min(_USUAL_STEPS / steps, _USUAL_EPISODES)
        usual = max(usual, _FEWEST_EPISODES) if self._policy.mdp.grid is None else _GRID_EPISODES
        return int(min(max(usual, _EPISODES_IN_TAIL / p), _MOST_EPISODES))

    def _simulated(self, episodes: int, seed: int) -> Returns:
        if self._latest is None or self._latest[0] != (episodes, seed):
            policy, objective, mdp = self._policy, self._objective, self._policy.mdp
            if mdp.grid is None:
                gains = sample_returns(policy, objective, self._remainder, episodes, seed)
                returns = mdp.sign * gains
            else:  # Sharing a state among nodes keeps its mean, but adds to the spread.
                run = simulate_off_grid(mdp, policy.given, objective, episodes, None, seed)
                returns = run.returns
            self._latest = (episodes, seed), Returns.of_sample(returns, mdp.sign, mdp.origin)
        return self._latest[1]
