"""A network that was trained on a table, as a function of the table's own columns and labels."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np

from bellmark.core.labels import Label
from bellmark.core.policy import Carry, as_distribution, drawn
from bellmark.datasets.arrays import take
from bellmark.datasets.schema import Schema
from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.policy import NetworkPolicy
from bellmark.envs.spaces import Discrete


class LabelledPolicy(NetworkPolicy):
    """Call it with a row: a dict or a Series by column name, or the values in order."""

    def __init__(self, learner: DeepLearner, state: LearnerState, schema: Schema) -> None:
        super().__init__(learner, state)
        self.schema, self._numbered = schema, NetworkPolicy(learner, state)
        self._sign = -1.0 if schema.minimize else 1.0

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        return self.act([observation], None, mask=None if mask is None else [mask])[0][0]

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[list[Any], Carry]:
        """Return the actions for a list of rows, or for a DataFrame."""
        batch = self.schema.observation.encode(observations)
        actions, carry = self._numbered.act(batch, carry, mask=mask)
        if not len(actions):
            return [], carry
        if isinstance(actions[0], Mapping):
            return list(map(self._labelled, actions)), carry
        return self.schema.action.decode(actions), carry

    def stochastic(self, rng: Any = None) -> "LabelledPolicy":
        sampling = copy(self)
        sampling._numbered = self._numbered.stochastic(rng)
        return sampling

    def probabilities(self, observation: Any, mask: Any = None) -> dict[Label, float]:
        if not self.is_stochastic:
            return as_distribution(self(observation, mask))
        return self._labelled(self._numbered.probabilities(self._one(observation), mask))

    def sample(self, observation: Any, mask: Any = None, *, rng: Any = None) -> Any:
        return drawn(self.stochastic(rng := np.random.default_rng(rng))(observation, mask), rng)

    def value(self, state: Any, mask: Any = None, carry: Carry = None) -> float:
        return self._sign * self._numbered.value(self._one(state), mask)

    def q(self, state: Any, mask: Any = None, action: Any = None) -> Any:
        if action is not None and not isinstance(self.actions.space, Discrete):
            action = self.schema.action.encode([action])[0]
        values = self._numbered.q(self._one(state), mask, action)
        if not isinstance(values, dict):
            return self._sign * values
        return self._labelled({at: self._sign * value for at, value in values.items()})

    def __repr__(self) -> str:
        observed, chosen = (", ".join(it.names) for it in self.schema[:2])
        return f"<policy learnt by {self.algorithm}, from {observed} to {chosen}>"

    def _one(self, observation: Any) -> Any:
        return take(self.schema.observation.encode([observation]), 0)

    def _labelled(self, by_action: Mapping[Any, float]) -> dict[Label, float]:
        labels = self.schema.action.decode(np.array(list(by_action)))
        return dict(zip(labels, by_action.values(), strict=True))


def network_policy(
    learner: DeepLearner, state: LearnerState, schema: Schema | None
) -> NetworkPolicy:
    return (
        NetworkPolicy(learner, state) if schema is None else LabelledPolicy(learner, state, schema)
    )
