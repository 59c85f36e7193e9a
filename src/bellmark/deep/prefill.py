"""Filling an online learner's replay buffer from a dataset, for `learn(dataset=)`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.datasets.dataset import Dataset
from bellmark.deep.algorithms.base import Deep, DeepLearner, LearnerState
from bellmark.deep.algorithms.off_policy import OffPolicy, OffPolicyLearner
from bellmark.deep.backend.portable import tree_map
from bellmark.deep.networks.dataset_scaling import fit_scaling
from bellmark.deep.replay.from_dataset import encode_dataset
from bellmark.deep.replay.transitions import Transition, take_rows
from bellmark.deep.task import DeepTask


def prefilled_learner(
    config: Deep, task: DeepTask, dataset: Dataset, build: Callable[[Deep, DeepTask], DeepLearner]
) -> DeepLearner:
    """Return the learner that `build` makes, with the dataset in the replay buffer at its start."""
    if not isinstance(config, OffPolicy):
        raise BellmarkError(
            f"{config.name} has no replay buffer for the dataset to fill. Use DQN, SAC or TD3, or "
            "learn from the dataset first and give that run as initial=."
        )
    if config.hindsight or (task.masked and not task.encoder.holds_mask):
        lacking = "goals and info" if config.hindsight else "action masks"
        raise BellmarkError(
            f"A dataset does not hold the {lacking} that this replay buffer needs. Learn from the "
            "dataset first, and give that run as initial=."
        )
    log, rows = encode_dataset(dataset, task), len(dataset)
    usual: Any = config.resolve(task)
    if config.capacity is not None and config.capacity < rows:
        raise BellmarkError(
            f"The dataset has {rows:,} steps, but the capacity is {config.capacity:,}. "
            "Give a larger one, or leave it out."
        )
    config = replace(
        config,
        capacity=config.capacity or max(usual.capacity, 2 * rows),
        warm_up=max(usual.warm_up - rows, 0) if config.warm_up is None else config.warm_up,
    )
    learner: Any = build(config, replace(task, logged_rows=rows))
    learner.transfer = partial(_fill, learner, log, learner.transfer)
    return learner  # type: ignore[no-any-return]


def _fill(
    learner: OffPolicyLearner,
    log: Transition,
    transfer: Callable[[LearnerState], LearnerState] | None,
    state: LearnerState,
) -> LearnerState:
    state = state if transfer is None else transfer(state)
    rewards = log.reward.clip(-1, 1) if learner.config.clip_rewards else log.reward
    log, replay_state = log._replace(reward=rewards.astype(np.float32)), state.replay_state
    seen = state.return_stats._replace(running=np.zeros(1, np.float32))
    low, high, _ = seen.update(np, tree_map(lambda it: it[:, None], log), learner.task.discount)
    # Each environment's column holds consecutive rows of the log. The last may end in padding.
    length = learner.logged_rounds * learner.rollout_length
    rows = np.arange(length * learner.copies).reshape(learner.copies, length).T
    for iteration, block in enumerate(np.split(rows, learner.logged_rounds)):
        rollout: Transition = take_rows(log, block)
        valid = block < len(log.reward)
        # Another policy chose these actions, so an n-step return must not follow them.
        if learner.records_exploration:
            elapsed = np.minimum(rollout.elapsed, block % length) * valid
            rollout = rollout._replace(exploratory=np.ones_like(valid), elapsed=elapsed)
        else:
            rollout = rollout._replace(elapsed=np.zeros_like(block))
        replay_state = learner.replay.store(
            np, replay_state, rollout._replace(valid=valid), iteration
        )
    return state._replace(
        normaliser=fit_scaling(state.normaliser, log.observation),
        return_stats=state.return_stats._replace(low=low, high=high),
        replay_state=replay_state,
    )
