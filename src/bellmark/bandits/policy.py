"""The greedy policy that a simulated run ends with."""

from copy import deepcopy

import numpy as np
from numpy.typing import ArrayLike

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.checked_rule import checked_rule
from bellmark.bandits.checks import checked_context
from bellmark.bandits.state import MEAN, PULLS, BanditState, choose_once
from bellmark.core.arrays import Floats
from bellmark.core.labels import Label, Labels
from bellmark.core.policy import PointwisePolicy


class BanditPolicy(PointwisePolicy):
    """Call it, with a context if it is contextual, to get the arm of highest estimated mean."""

    def __init__(self, arms: Labels, algorithm: BanditAlgorithm, state: BanditState) -> None:
        self._arms, self._algorithm, self._state = arms, algorithm, deepcopy(state)
        self.needs_context = bool(algorithm.contextual and len(state.context))

    def __call__(self, context: ArrayLike | None = None) -> Label:
        return self._arms[int(np.nanargmax(self._means(context)))]

    def q(self, state: ArrayLike | None = None) -> dict[Label, float]:
        """Return each arm's estimated mean reward in a context: NaN if it has no estimate."""
        return dict(zip(self._arms, self._means(state).tolist(), strict=True))

    def value(self, state: ArrayLike | None = None) -> float:
        return float(np.nanmax(self._means(state)))

    def parts(self) -> tuple[Labels, BanditAlgorithm, BanditState]:
        return self._arms, self._algorithm, self._state

    def __repr__(self) -> str:
        return f"<policy over the arms {self._arms!r}>"

    def _means(self, context: ArrayLike | None) -> Floats:
        arms, overall, rng, *_ = self._state
        features = len(self._state.context)
        if not self.needs_context:
            return np.where(arms[:, PULLS] > 0, arms[:, MEAN], np.nan)
        state = BanditState.of(arms, overall, rng.copy(), features)  # Threads may share a policy.
        state.context[:] = checked_context(context, features, self._algorithm)
        choose_once(checked_rule(self._algorithm.update_rule()), state)
        return state.scores
