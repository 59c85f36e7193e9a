"""A partially observable Markov decision process."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import SUM_TOLERANCE, Bools, Floats, Indices, Integers, frozen, owners
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP, pair_table
from bellmark.core.rows import outcomes_of


class ObservationRows(NamedTuple):
    """The probability of each observation, in a sparse row for each action and next state.

    The row of `action` and `state` is number `action * states + state`. It is empty if the state is
    terminal, and may be empty if the action never leads there. Any other row has positive
    probabilities of distinct observations, and is normalised like a row of `Rows`.
    """

    first: Indices  # [actions * states + 1]
    observation: Indices  # [entries]: positions in `POMDP.observations`
    probability: Floats  # [entries]


class BeliefBatch(NamedTuple):
    """Several sparse beliefs, with their entries sorted by belief and then by state."""

    size: int
    owner: Integers  # [entries]: which belief
    state: Integers  # [entries]
    probability: Floats  # [entries], all positive

    def repeated(self, count: int) -> "BeliefBatch":
        """Return copies of a single belief."""
        owner = np.repeat(np.arange(count), len(self.state))
        return BeliefBatch(
            count, owner, np.tile(self.state, count), np.tile(self.probability, count)
        )

    def select(self, kept: Bools) -> "BeliefBatch":
        """Return the beliefs that are marked."""
        entries = kept[self.owner]
        owner = (np.cumsum(kept) - 1)[self.owner[entries]]
        return BeliefBatch(int(kept.sum()), owner, self.state[entries], self.probability[entries])

    def first_entries(self) -> Integers:
        """Return where each belief's entries begin, and where the last end."""
        return np.searchsorted(self.owner, np.arange(self.size + 1))

    def labelled(self, states: Labels) -> list[dict[Label, float]]:
        beliefs: list[dict[Label, float]] = [{} for _ in range(self.size)]
        columns = self.owner.tolist(), self.state.tolist(), self.probability.tolist()
        labels = {state: states[state] for state in set(columns[1])}
        for owner, state, probability in zip(*columns, strict=True):
            beliefs[owner][labels[state]] = probability
        return beliefs


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class POMDP:
    """An MDP whose state is seen only through observations. `partially_observed` makes one.

    A belief is `{state: probability}`. The end of an episode is seen, and rewards are not.

    Attributes:
        mdp: The model with its state in view. Its start is the first belief, and it does not change
            with time.
        observations: The observations' labels.
    """

    mdp: MDP
    observations: Labels
    observation_rows: ObservationRows

    @property
    def states(self) -> Labels:
        """The labels of the hidden states."""
        return self.mdp.states

    @property
    def actions(self) -> Labels:
        """Every action that is legal somewhere."""
        return self.mdp.actions

    @property
    def start(self) -> dict[Label, float]:
        """The belief before the first action."""
        return self.read_belief(self.mdp.start).labelled(self.states)[0]

    def update(self, belief: Any, action: Label, observation: Label) -> dict[Label, float]:
        """Return the belief after an action and the observation that followed, by Bayes's rule."""
        taken, seen = [self.actions.index(action)], [self.observations.index(observation)]
        before = self.read_live_belief(belief)
        return self.update_batch(before, np.array(taken), np.array(seen)).labelled(self.states)[0]

    def legal_actions(self, belief: Any) -> list[Label]:
        """Return the actions that are legal in every state that a belief allows."""
        offered = self.offered(self.read_live_belief(belief))[0]
        return [self.actions[action] for action in np.flatnonzero(offered)]

    def read_belief(self, belief: Any) -> BeliefBatch:
        """Check a user's belief: a mapping, or a probability for each state in their order."""
        is_listed = isinstance(belief, list | tuple | np.ndarray)
        try:
            given = dict(enumerate(belief) if is_listed else belief.items())
        except (AttributeError, TypeError):
            given = {}
        if not given or (is_listed and len(given) != len(self.states)):
            raise BellmarkError(
                f"The belief is {belief!r:.200}. Give {{state: probability}}, such as "
                f"{{{self.states[0]!r}: 1.0}}, or {len(self.states):,} probabilities in the order "
                "of the states."
            )
        weights = np.zeros(len(self.states))
        for key, probability in given.items():
            state = key if is_listed else self.states.index(key)
            if not (isinstance(probability, Real) and float(probability) >= 0):
                raise BellmarkError(
                    f"The belief gives the state {self.states[state]!r} the probability "
                    f"{probability!r}. Give a number from 0 to 1."
                )
            weights[state] += float(probability)
        if abs((total := weights.sum()) - 1) > SUM_TOLERANCE:
            raise BellmarkError(
                f"The belief's probabilities sum to {total:.12g}, not 1. Correct them, or divide "
                "them by their sum."
            )
        return _single(weights)

    def read_live_belief(self, belief: Any) -> BeliefBatch:
        """Check a user's belief, and condition it on the episode not having ended."""
        _, _, state, probability = self.read_belief(belief)
        weights = np.bincount(state, probability * self.is_live[state])
        if not weights.any():
            raise BellmarkError(
                "The belief allows only terminal states, so the episode has ended and there is "
                "no action to take."
            )
        return _single(weights)

    @cached_property
    def live_start(self) -> BeliefBatch:
        return self.read_live_belief(self.mdp.start)

    @cached_property
    def is_live(self) -> Bools:
        """[states]: not terminal."""
        return frozen(~self.mdp.is_terminal)

    @cached_property
    def pair_table(self) -> Integers:
        """[states, actions]: each pair's number, or -1 where the action is not legal."""
        return frozen(pair_table(self.mdp))

    def offered(self, beliefs: BeliefBatch) -> Bools:
        """Return [beliefs, actions]: whether every state that the belief allows offers it."""
        legal = self.pair_table[beliefs.state] >= 0
        offered: Bools = np.logical_and.reduceat(legal, beliefs.first_entries()[:-1])
        return offered

    def pairs_for(self, states: Integers, actions: Integers) -> Integers:
        """Return the pair of each state and action, or raise an error if one is not legal."""
        pairs: Integers = self.pair_table[states, actions]
        for entry in np.flatnonzero(pairs < 0)[:1]:
            raise BellmarkError(
                f"The action {self.actions[actions[entry]]!r} is not on offer: the state may be "
                f"{self.states[states[entry]]!r}, where it is not legal. Take an action that is "
                "legal in every state that the belief allows; `legal_actions(belief)` lists them."
            )
        return pairs

    def update_batch(
        self, beliefs: BeliefBatch, actions: Integers, observations: Integers
    ) -> BeliefBatch:
        """Apply Bayes's rule to beliefs over live states, with an action and observation each."""
        rows, count = self.mdp.rows, len(self.states)
        edges, outcomes = outcomes_of(rows, self.pairs_for(beliefs.state, actions[beliefs.owner]))
        entry = owners(edges)
        arrivals = beliefs.owner[entry] * count + rows.next_state[outcomes]
        keys, place = np.unique(arrivals, return_inverse=True)
        owner, state = np.divmod(keys, count)
        predicted = np.bincount(place, beliefs.probability[entry] * rows.probability[outcomes])
        joint = predicted * self._likelihoods(actions[owner], state, observations[owner])
        totals = np.bincount(owner, joint, beliefs.size)
        for failed in np.flatnonzero(totals == 0)[:1]:
            raise self._impossible(actions[failed], state[owner == failed], observations[failed])
        kept = joint > 0
        return BeliefBatch(
            beliefs.size, owner[kept], state[kept], joint[kept] / totals[owner[kept]]
        )

    def _likelihoods(self, action: Any, state: Any, observation: Any) -> Floats:
        keys, probability = self._observation_lookup
        wanted = (action * len(self.states) + state) * len(self.observations) + observation
        found = np.searchsorted(keys, wanted)
        likelihoods: Floats = probability[found] * (keys[found] == wanted)
        return likelihoods

    @cached_property
    def _observation_lookup(self) -> tuple[Integers, Floats]:
        """The sorted keys of the entries, then one that is above all, and their probabilities."""
        first, observation, probability = self.observation_rows
        keys = owners(first) * len(self.observations) + observation
        keys = np.append(keys, np.iinfo(np.int64).max)
        order = np.argsort(keys, kind="stable")
        return keys[order], np.append(probability, 0.0)[order]

    def _impossible(self, action: int, arrivals: Integers, observation: int) -> BellmarkError:
        first, observed, _ = self.observation_rows
        rows = action * len(self.states) + arrivals
        seen = {each for row in rows for each in observed[first[row] : first[row + 1]].tolist()}
        possible = Labels("observation", [self.observations[each] for each in sorted(seen)])
        instead = f"The possible observations are {possible!r}" if seen else "It ends the episode"
        return BellmarkError(
            f"The observation {self.observations[observation]!r} is impossible after the action "
            f"{self.actions[action]!r} from this belief. {instead}. If it really happened, the "
            "belief or the model is wrong: give it a small probability."
        )

    def __repr__(self) -> str:
        origin = self.mdp.origin
        return (
            f"<POMDP{origin and ' '}{origin}: {len(self.states):,} states, "
            f"{len(self.actions):,} actions, {len(self.observations):,} observations>"
        )


def _single(weights: Any) -> BeliefBatch:
    state = np.flatnonzero(weights)
    return BeliefBatch(1, np.zeros_like(state), state, weights[state] / weights.sum())
