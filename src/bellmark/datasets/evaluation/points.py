"""Observations and actions as flat arrays, and asking a policy for its actions in that form."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError, ModelError, warn
from bellmark.core.policy import PointwisePolicy, Policy
from bellmark.datasets.arrays import Batch, leaves, map_batch, template, to_batch
from bellmark.datasets.dataset import Dataset
from bellmark.envs import spaces
from bellmark.envs.spaces import Space, unbatch
from bellmark.models.policies.adapters import explain_type_error
from bellmark.models.policies.forms import checked_probabilities


class Points(NamedTuple):
    """A batch of observations or of actions."""

    numbers: Floats  # [rows, n]: the parts that are in a Box
    codes: Integers  # [rows, k]: the other parts

    @classmethod
    def of(cls, space: Space[Any], batch: Batch) -> "Points":
        parts = list(zip(leaves(template(space)), leaves(batch), strict=True))
        count = len(parts[0][1])
        numbers, codes = [np.empty((count, 0))], [np.empty((count, 0), np.int64)]
        for part, array in parts:
            flat = array.reshape(count, math.prod(part.shape))
            (numbers if isinstance(part, spaces.Box) else codes).append(flat)
        return cls(np.hstack(numbers), np.hstack(codes).astype(np.int64))

    def batch(self, space: Space[Any]) -> Batch:
        left = list(self)

        def next_part(part: Any) -> Any:
            kind = 0 if isinstance(part, spaces.Box) else 1
            array, left[kind] = np.split(left[kind], [math.prod(part.shape)], axis=1)
            return array.reshape(len(array), *part.shape).astype(part.dtype)

        return map_batch(next_part, template(space))

    def take(self, rows: Any) -> "Points":
        return Points(self.numbers[rows], self.codes[rows])

    def then(self, other: "Points") -> "Points":
        return Points._make(map(np.vstack, zip(self, other, strict=True)))


class Steps(NamedTuple):
    """A dataset's steps, in any order."""

    state: Points
    action: Points
    reward: Floats
    next_state: Points
    terminated: Any
    episode: Integers  # A long one may count as several.
    start: Points  # the first observation of each whole episode
    start_episode: Integers

    @classmethod
    def of(cls, dataset: Dataset, episode: Integers) -> "Steps":
        state = Points.of(dataset.observation_space, dataset.observations)
        return cls(
            state,
            Points.of(dataset.action_space, dataset.actions),
            dataset.rewards,
            Points.of(dataset.observation_space, dataset.next_observations),
            dataset.terminated,
            episode,
            state.take(dataset.is_first),
            episode[dataset.is_first],
        )

    def take(self, rows: Integers) -> "Steps":
        """Return some of the steps, with every episode's start."""
        return Steps._make([*(part.take(rows) for part in self[:-2]), *self[-2:]])


class Choices(NamedTuple):
    """Each action that a policy may take at each of some observations."""

    row: Integers  # the observation, in ascending order
    action: Points
    probability: Floats

    def sample(self, rng: np.random.Generator) -> Points:
        """Return one action for each observation."""
        count = self.row[-1] + 1
        if len(self.row) == count:
            return self.action
        drawn = np.searchsorted(np.cumsum(self.probability), np.arange(count) + rng.random(count))
        return self.action.take(np.minimum(drawn, len(self.row) - 1))


def ask_policy(policy: Policy, dataset: Dataset, states: Points) -> Choices:
    """Call a policy on observations in the user's form. An action need not be in the log."""
    space, schema = dataset.action_space, dataset.schema
    observations = states.batch(dataset.observation_space)
    if schema is not None:
        observations = schema.observation.decode(observations)
    elif isinstance(policy, PointwisePolicy) or not policy.is_network:
        observations = unbatch(dataset.observation_space, observations)
    try:
        answers = policy.batch(observations)
    except TypeError:
        explain_type_error(policy)
        raise
    rows, probability = np.arange(len(states.codes)), np.ones(len(states.codes))
    is_mixed = isinstance(answers, list) and any(isinstance(it, Mapping) for it in answers)
    if is_mixed and not isinstance(space, spaces.Dict):
        rows, answers, probability = _expand(observations, answers)
    if isinstance(answers, list) and any(it is None for it in answers):
        row = rows[[it is None for it in answers].index(True)]
        raise BellmarkError(f"In state {observations[row]!r} the policy gives no action.")
    try:
        if schema is None:
            batch = to_batch("its actions", answers, space)
        elif (labels := schema.action.columns[0].labels) is not None:
            batch = np.array([-1 if at is None else at for at in map(labels.find, answers)])
            for row in np.flatnonzero(batch < 0)[:1]:
                if isinstance(word := answers[row], str):  # It may be misspelt.
                    warn(f"The policy takes {word!r}, but the log has only {labels!r:.200}.")
        else:
            batch = schema.action.encode(answers)
        return Choices(rows, Points.of(space, batch), probability)
    except (ModelError, ValueError) as error:
        raise BellmarkError(f"The policy must give an action in {space}. {error}") from None


def _expand(observations: Any, answers: list[Any]) -> tuple[Integers, list[Any], Floats]:
    """List the actions of each answer, which may be `{action: probability}`."""
    entries = [
        (row, action, probability)
        for row, answer in enumerate(answers)
        for action, probability in (
            zip(answer, checked_probabilities(observations[row], answer), strict=True)
            if isinstance(answer, Mapping)
            else [(answer, 1.0)]
        )
        if probability > 0
    ]
    rows, actions, probabilities = zip(*entries, strict=True)
    return np.array(rows), list(actions), np.array(probabilities)
