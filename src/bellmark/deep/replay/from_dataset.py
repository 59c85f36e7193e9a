"""A dataset in the form that deep learners use."""

from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.datasets.arrays import conform, leaves, take, template
from bellmark.datasets.dataset import Dataset
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.observations import Encoder
from bellmark.deep.replay.transitions import Transition
from bellmark.deep.task import DeepTask
from bellmark.envs import spaces

_NARROWEST = 0.01  # A network's outputs are too coarse for actions in a smaller share of their Box.


def dataset_task(dataset: Dataset, discount: float) -> DeepTask:
    encoder = Encoder(dataset.observation_space)
    space = dataset.action_space
    parts = map(_usable_space, leaves(template(space)), leaves(dataset.actions))
    return DeepTask(
        encoder=encoder,
        actions=make_actions(spaces.nest(space, parts)),
        discount=discount,
        masked=encoder.holds_mask,
        first_images=encoder.encode(np, take(dataset.observations, [0]), 1).images,
    )


def encode_dataset(dataset: Dataset, task: DeepTask) -> Transition:
    """Return the dataset's rows in the task's spaces. A gap in an episode is a truncation."""
    count, encoder = len(dataset), task.encoder
    observation, next_observation = (
        encoder.encode(np, _conformed(name, batch, dataset.observation_space, encoder.space), count)
        for name, batch in (
            ("observations", dataset.observations),
            ("next_observations", dataset.next_observations),
        )
    )
    actions = _conformed("actions", dataset.actions, dataset.action_space, task.actions.space)
    encoded_actions: Any = task.actions
    rows = np.arange(count, dtype=np.int32)
    return Transition(
        observation=observation,
        action=encoded_actions.from_batch(actions, count),
        exploratory=None,
        reward=dataset.rewards,
        next_observation=next_observation,
        terminated=dataset.terminated,
        truncated=dataset.is_last & ~dataset.terminated,
        elapsed=rows - np.maximum.accumulate(rows * np.roll(dataset.is_last, 1)),
        valid=np.ones(count, bool),
    )


def _conformed(name: str, batch: Any, logged: Any, wanted: Any) -> Any:
    """Return a batch in another space, or raise an error that names a row that is not in it."""
    if logged == wanted:
        return batch
    try:
        return conform(f"the dataset's {name}", batch, wanted, name == "actions")
    except (LookupError, TypeError) as error:
        raise BellmarkError(
            f"The dataset's {name} are {logged}, but the problem's are {wanted}."
        ) from error


def _usable_space(space: Any, actions: Any) -> Any:
    """Replace a Box that is unbounded, or far wider than the logged actions, with their range."""
    if not isinstance(space, spaces.Box):
        return space
    low, high = actions.min(axis=0), actions.max(axis=0)
    width = space.high.astype(float) - space.low
    is_too_wide = ((high - low.astype(float)) < _NARROWEST * width).all() and (high > low).any()
    if is_too_wide or not (width < 1e30).all():
        return spaces.Box(np.array(low), np.array(high), space.shape, space.dtype)
    return space
