"""What a policy carries from one step of an episode to the next."""

import numpy as np

from bellmark.core.simulator import Namespace
from bellmark.deep.backend.portable import Array, Tree, tree_map
from bellmark.deep.networks.actions import Actions
from bellmark.deep.replay.transitions import Transition, flatten_batch


class Memory:
    """The memory of a policy that has none. Its carry is None, and its sequences are single steps.

    At each step `actor.recall` reads the carry and gives a hidden state, the policy acts, and
    `write` makes the next carry.
    """

    sequence_length = 1

    def start(self, count: int) -> Array:
        """Return the carry at the start of `count` episodes."""

    def write(self, xp: Namespace, hidden: Array, action: Array) -> Array:
        """Return the carry for the next step of the same episodes."""

    def after(self, xp: Namespace, hidden: Array, step: Transition) -> Array:
        """Return the carry for each environment's next step, which may begin a new episode."""

    def to_sequences(self, steps: Tree) -> Tree:
        """Turn a flattened rollout into the rows that are shuffled into minibatches."""
        return steps

    def to_steps(self, sequences: Tree) -> Tree:
        """Turn some of those rows into [sequence_length, sequences], flattened."""
        return sequences


class RecurrentMemory(Memory):
    """The carry of a `RecurrentModule`: its hidden state, the previous action, and a 1."""

    def __init__(self, size: int, actions: Actions, sequence_length: int, copies: int) -> None:
        self._size, self._actions, self._copies = size, actions, copies
        self.sequence_length = sequence_length

    def start(self, count: int) -> Array:
        return np.zeros((count, self._size + self._actions.outputs + 1), np.float32)

    def write(self, xp: Namespace, hidden: Array, action: Array) -> Array:
        has_begun = xp.ones((len(hidden), 1), xp.float32)
        return xp.concatenate([hidden, self._actions.features(xp, action), has_begun], axis=1)

    def after(self, xp: Namespace, hidden: Array, step: Transition) -> Array:
        continues = step.valid & ~(step.terminated | step.truncated)
        return xp.where(continues[:, None], self.write(xp, hidden, step.action), 0)

    def to_sequences(self, steps: Tree) -> Tree:
        def cut(array: Array) -> Array:
            shape = -1, self.sequence_length, self._copies, *array.shape[1:]
            return array.reshape(shape).swapaxes(1, 2)

        return flatten_batch(tree_map(cut, steps))

    def to_steps(self, sequences: Tree) -> Tree:
        return flatten_batch(tree_map(lambda array: array.swapaxes(0, 1), sequences))
