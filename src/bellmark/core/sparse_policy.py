"""Any stationary policy of an MDP, as sparse arrays that compiled code can read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import Floats, Indices, Integers, frozen
from bellmark.core.rows import NO_PAIR, draw_entry
from bellmark.jit.decorators import inlined


class SparsePolicy(NamedTuple):
    """The state-action pairs that a policy may take, and their probabilities."""

    first: Indices  # [states + 1]: state s owns entries first[s] to first[s + 1]; none if terminal
    pairs: Indices  # [entries]
    weights: Floats  # [entries]: positive, and summing to 1 in each state

    @classmethod
    def of(cls, counts: ArrayLike, pairs: ArrayLike, weights: ArrayLike) -> "SparsePolicy":
        """Build it from the number of entries of each state. The arrays become read-only."""
        first = np.zeros(np.size(counts) + 1, np.uint32)
        np.cumsum(counts, out=first[1:], dtype=np.uint32)
        return cls(
            frozen(first),
            frozen(np.ascontiguousarray(pairs, np.uint32)),
            frozen(np.ascontiguousarray(weights, np.float64)),
        )

    @classmethod
    def from_pairs(cls, pairs: Indices) -> "SparsePolicy":
        """Return the policy that takes pair `pairs[s]` in each state s."""
        acting = pairs != NO_PAIR
        return cls.of(acting, pairs[acting], np.ones(np.count_nonzero(acting)))

    def equals(self, other: "SparsePolicy") -> bool:
        return (
            np.array_equal(self.pairs, other.pairs)
            and np.array_equal(self.first, other.first)
            and np.array_equal(self.weights, other.weights)
        )

    def part(self, first: int, stop: int) -> "SparsePolicy":
        """Return the policy of the states from `first` up to `stop`, numbered from 0."""
        edges = self.first[first : stop + 1]
        entries = slice(edges[0], edges[-1])
        return SparsePolicy(frozen(edges - edges[0]), self.pairs[entries], self.weights[entries])

    def mixed(self) -> Integers:
        """Return the states that have more than one pair."""
        return np.flatnonzero(np.diff(self.first) > 1)

    def likeliest(self) -> Indices:
        """Return each state's most probable pair, or NO_PAIR."""
        counts, pairs = np.diff(self.first), self.pairs
        likeliest = np.full(len(counts), NO_PAIR)
        if len(pairs) > np.count_nonzero(counts):
            pairs = pairs[np.lexsort((-self.weights, np.repeat(np.arange(len(counts)), counts)))]
        likeliest[counts > 0] = pairs[self.first[:-1][counts > 0]]
        return likeliest

    def over_pairs(self, pair_count: int) -> Floats:
        """Return the probability of each state-action pair of the model, given its state."""
        return np.bincount(self.pairs, self.weights, pair_count).astype(np.float64, copy=False)


@inlined
def draw_pair(choices: SparsePolicy, state: int, uniform: float) -> int:
    """Return the pair that a uniform draw from [0, 1) selects in a state that is not terminal."""
    entry = draw_entry(choices.weights, choices.first[state], choices.first[state + 1], uniform)
    return int(choices.pairs[entry])
