"""Transitions, and running totals of their rewards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bellmark.core.simulator import Namespace
from bellmark.deep.backend.portable import Array, Tree, linear_scan, tree_map
from bellmark.deep.networks.observations import Observation


class Transition(NamedTuple):
    """One step of each environment. In a rollout, the leading axes are [time, copies]."""

    observation: Observation
    action: Array
    exploratory: Array  # The action was not the greedy one. None except for DQN.
    reward: Array
    next_observation: Observation  # before any reset
    terminated: Array
    truncated: Array
    elapsed: Array  # steps since the episode began
    valid: Array  # False for a vector environment's autoreset step.
    lost_life: Array = None  # For Atari. The replay buffer does not store it.
    carry: Array = None  # What a policy with memory remembered before this step.
    info: Array = None  # [n]: the numbers in `info` that hindsight replay needs, if any


class EpisodeTotals(NamedTuple):
    """Totals of the training rewards since the last evaluation point."""

    running: Array  # [copies]: the return of each current episode so far
    episodes: Array
    returns: Array  # of the finished episodes
    rewards: Array
    steps: Array

    @classmethod
    def start(cls, running: Array) -> "EpisodeTotals":
        return cls(running, *np.zeros((4, *running.shape[:-1]), running.dtype))

    def update(self, xp: Namespace, rollout: Transition) -> "EpisodeTotals":
        rewards = rollout.reward.astype(self.running.dtype)
        running = linear_scan(xp, rewards, rollout.elapsed > 0, self.running)
        done = rollout.terminated | rollout.truncated
        return EpisodeTotals(
            running[-1],
            self.episodes + done.sum(),
            self.returns + (running * done).sum(),
            self.rewards + rewards.sum(),
            self.steps + rollout.valid.sum(),
        )


def flatten_batch(tree: Tree) -> Tree:
    """Merge the first two axes of every array."""
    return tree_map(lambda array: array.reshape(-1, *array.shape[2:]), tree)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return tree_map(lambda *arrays: np.concatenate(arrays), *trees)


def take_rows(tree: Tree, rows: Array) -> Tree:
    return tree_map(lambda array: array.take(rows, axis=0, mode="clip"), tree)
