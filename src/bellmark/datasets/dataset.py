"""A fixed log of transitions."""

from collections.abc import Collection
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from bellmark.core.arrays import Bools, Floats, frozen
from bellmark.core.errors import ModelError
from bellmark.core.mdp import MDP
from bellmark.core.problem import FixedLog
from bellmark.core.seeds import checked_seed
from bellmark.datasets.arrays import (
    Batch,
    any_in_row,
    check_lengths,
    conform,
    infer_action_space,
    infer_observation_space,
    leaves,
    map_batch,
    to_batch,
)
from bellmark.datasets.headings import with_roles
from bellmark.datasets.minari import read_minari
from bellmark.datasets.schema import Schema
from bellmark.envs.spaces import Space
from bellmark.io.reading.table import Source
from bellmark.models.builders.label_columns import Columns
from bellmark.models.builders.logs.steps import Step


class Dataset(FixedLog):
    """A fixed log, from which `learn` and `evaluate` work with no environment.

    Each array has a row for each step, with the steps of an episode together and in order.
    They are copied, and kept as read-only attributes of the same names.

    Args:
        observations: An array, or a dict of arrays.
        actions: Whole numbers for discrete actions, or real numbers.
        rewards: The reward of each step.
        next_observations: What was observed after each step, before any reset.
        terminated: Whether the episode ended with the step, so that no more reward can follow.
        truncated: Whether the episode was cut short after the step, as by a time limit. By
            default it is true where the observations jump after the same number of steps each time.
        action_space: A Gymnasium space. By default, the range of the logged actions.
        observation_space: By default `Discrete` for one whole number, and otherwise a `Box`.
    """

    schema: Schema | None = None  # the user's columns and labels, if it was read from a table

    def __init__(
        self,
        *,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        terminated: Any,
        truncated: Any = None,
        action_space: Space[Any] | None = None,
        observation_space: Space[Any] | None = None,
    ) -> None:
        observations = to_batch("observations", observations, observation_space)
        parts = observation_space
        if parts is None and isinstance(observations, dict):
            check_lengths({"observations": observations})
            parts = infer_observation_space(observations)
        given = {
            "observations": observations,
            "actions": to_batch("actions", actions, action_space),
            "rewards": to_batch("rewards", rewards),
            "next_observations": to_batch("next_observations", next_observations, parts),
            "terminated": to_batch("terminated", terminated),
        }
        if truncated is not None:
            given["truncated"] = to_batch("truncated", truncated)
        check_lengths(given)
        if observation_space is None:
            observation_space = infer_observation_space(observations, given["next_observations"])
        if action_space is None:
            action_space = infer_action_space(given["actions"])
        self.observation_space, self.action_space = observation_space, action_space
        self.observations: Batch = conform("observations", observations, observation_space, False)
        self.next_observations: Batch = conform(
            "next_observations", given["next_observations"], observation_space, False
        )
        self.actions: Batch = conform("actions", given["actions"], action_space, True)
        self.rewards: Floats = frozen(_scalars("rewards", given["rewards"]).astype(float))
        self.terminated = _flags("terminated", given["terminated"])
        self.truncated = _flags(
            "truncated", self._unmarked_limits() if truncated is None else given["truncated"]
        )

    @classmethod
    def from_table(
        cls,
        source: Source,
        *,
        columns: Columns | None = None,
        unit: str | None = None,
        time: str | None = None,
        step: Step | None = None,
        categories: Collection[str] = (),
        action_space: Space[Any] | None = None,
        minimize: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Self:
        """Read a log from a CSV, Excel or Parquet file, or from a DataFrame.

        Args:
            source: A row for each step, with an observation, an `action`, a `reward` or `cost`,
                and optionally `terminated` and `truncated`. The next observation is in columns
                such as `next_speed`, or in the next row of the episode.
            columns: Other headings, as in `{"observation": ["age", "wear"], "action": "job"}`.
                By default the observation is the columns that are named as one, or that have a
                next value, or else all the other columns.
            unit: The column that identifies each episode, if it is not `episode`.
            time: The column that orders an episode's rows, if it is not `time` or `step`.
            step, sheet, encoding: As for `from_logs`.
            categories: Columns whose numbers are labels, and not amounts.
            action_space: A Gymnasium space for actions that are numbers. By default a few
                different values are choices, and many are amounts within the logged range.
            minimize: Treat the rewards as costs.
        """
        from bellmark.datasets.tables import read_dataset

        arrays, schema = read_dataset(
            source, with_roles(columns, unit, time), step, categories, action_space, minimize,
            sheet=sheet, encoding=encoding,
        )  # fmt: skip
        return cls(**arrays).with_schema(schema)

    @classmethod
    def from_minari(cls, source: Any) -> Self:
        """Read a local Minari data set, given its folder, its id or a `MinariDataset`."""
        return cls(**read_minari(source))

    @classmethod
    def record(
        cls,
        env: Any,
        policy: Any = None,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        exploration: float = 0.0,
        seed: int | None = None,
    ) -> Self:
        """Record what a policy does in an environment.

        Args:
            env: A Gymnasium environment, its id, a function that makes one, or an `MDP`.
            policy: A function, a mapping, a solution or a run. By default, actions are random.
            steps, episodes: How much to record. Give one of them.
            exploration: The probability of a random action at each step.
            seed: The random seed.
        """
        from bellmark.datasets.recording import record_steps

        dataset = cls(**record_steps(env, policy, steps, episodes, exploration, checked_seed(seed)))
        if isinstance(env, MDP) and env.dynamics is None:
            return dataset.with_schema(Schema.of_labels(env.states, env.actions, env.minimize))
        return dataset

    def with_schema(self, schema: Schema | None) -> Self:
        """Return the same steps, described in the user's columns and labels."""
        dataset = copy(self)
        dataset.schema = schema
        return dataset

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"<dataset of {len(self):,} steps in {self.episodes:,} episodes>"

    @cached_property
    def is_first(self) -> Bools:
        """Whether each step begins an episode."""
        return frozen(np.append(True, (self.terminated | self.truncated)[:-1]))

    @cached_property
    def is_last(self) -> Bools:
        """Whether the next row does not follow from each step: the episode ends, or has a gap."""
        return frozen(self.terminated | self.truncated | self._jumps())

    @property
    def episodes(self) -> int:
        """The number of episodes."""
        return int(np.count_nonzero(self.is_first))

    def returns(self, discount: float = 1.0, horizon: int | None = None) -> Floats:
        """Return the sum of each episode's logged rewards, or of its first `horizon`."""
        episode = np.cumsum(self.is_first) - 1
        time = np.arange(len(self)) - np.flatnonzero(self.is_first)[episode]
        weight = discount**time * (time < (horizon or len(self)))
        return np.bincount(episode, self.rewards * weight).astype(float)

    def _jumps(self) -> Bools:
        """Mark each step whose next observation is not that of the next row."""
        differs = map_batch(
            lambda after, then: any_in_row(~np.isclose(after[:-1], then[1:], 1e-6, 0)),
            self.next_observations,
            self.observations,
        )
        return np.append(np.any(list(leaves(differs)), axis=0), True)

    def _unmarked_limits(self) -> Bools:
        """Tell a time limit from missing rows: most jumps come after the same number of steps."""
        last = np.flatnonzero(self.terminated | self._jumps())
        lengths = np.diff(last, prepend=-1)
        counts = np.bincount(lengths[~self.terminated[last]], minlength=1)
        if (limit := counts.argmax()) < 2 or counts[limit] <= max(counts.sum() / 2, 1):
            return np.zeros(len(self), bool)
        steps_left = np.repeat(last, lengths) - np.arange(len(self))
        return np.asarray(
            ((np.repeat(lengths, lengths) - steps_left) % limit == 0) & ~self.terminated
        )


def _scalars(name: str, array: Any) -> Any:
    if isinstance(array, dict) or array.size != len(array):
        raise ModelError(f"Each row of {name} must be a single value.")
    return array.ravel()


def _flags(name: str, given: Any) -> Bools:
    array = _scalars(name, given)
    for row in np.flatnonzero((array != 0) & (array != 1))[:1]:
        raise ModelError(f"Row {row} of {name} is {array[row]}. Give true or false, or 1 or 0.")
    flags: Bools = array.astype(bool)
    return frozen(flags)
