"""The policy of a solution, which acts on beliefs by looking one step ahead to alpha vectors.

No vector exceeds its own backup, so the policy that is greedy for them earns at least their best
value. Looking ahead also finds the actions that are good only far from the beliefs searched. It
multiplies the work by the number of actions and observations, so a policy with very many vectors
takes the action of the best vector instead, which has the same guarantee.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bellmark.core.arrays import Floats, Integers, frozen, spans
from bellmark.core.controller import FiniteController, ObservationPolicy
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.learning.settings import checked_count
from bellmark.core.objective import Objective
from bellmark.core.policy import Carry
from bellmark.core.pomdp import POMDP, BeliefBatch
from bellmark.core.rows import widest_gap
from bellmark.pomdp.search import SearchResult, search

_SECONDS_FOR_A_NEW_BELIEF = 1.0
_CELLS_AT_ONCE = 2_000_000
_MAX_LOOKAHEAD_WORK = 2_000_000  # multiplications for one decision


class VectorSet(NamedTuple):
    """Alpha vectors, as rewards, for the beliefs that allow no other states than these."""

    time: int  # 0 without a horizon
    states: Integers
    vectors: Floats  # [vectors, states]
    actions: Integers  # [vectors]: the first action of each


class Memory(NamedTuple):
    time: int
    beliefs: BeliefBatch  # when the last actions were taken
    actions: Integers


def vector_sets(result: SearchResult, objective: Objective, time: int = 0) -> list[VectorSet]:
    """Return the values of the nodes in each block, for a search that began at this time."""
    model, controller, _, _ = result
    per_time = len(model.offered) // (objective.horizon or 1)
    order = np.argsort(controller.block, kind="stable")
    blocks, firsts = np.unique(controller.block[order], return_index=True)
    sets = []
    for block, nodes in zip(blocks.tolist(), np.split(order, firsts[1:]), strict=True):
        states = model.slot_state[model.first_slot[block] : model.first_slot[block + 1]]
        vectors = controller.values[controller.first_value[nodes, None] + np.arange(len(states))]
        when, actions = time + block // per_time, controller.action[nodes]
        sets.append(VectorSet(when, states.astype(np.int64), vectors, actions))
    return sets


def starting_from(pomdp: POMDP, belief: BeliefBatch) -> POMDP:
    start = np.zeros(len(pomdp.states))
    start[belief.state] = belief.probability
    return replace(pomdp, mdp=replace(pomdp.mdp, start=frozen(start)))


class BeliefPolicy(ObservationPolicy):
    """Call it with a belief, and with a horizon the `time`, to get an action.

    `episode()` returns a function of each observation, None at first, that keeps the belief itself.
    """

    def __init__(
        self,
        pomdp: POMDP,
        objective: Objective,
        tolerance: float,
        sets: Iterable[VectorSet],
        controller: FiniteController,
    ) -> None:
        self.controller = controller  # It has the same guarantee from the start.
        self.pomdp, self.objective, self.tolerance = pomdp, objective, tolerance
        self._sets: dict[int, list[VectorSet]] = defaultdict(list)
        self._add(sets)
        branches = len(pomdp.actions) * widest_gap(pomdp.observation_rows.first)
        largest = max((each.vectors.size for each in self.sets), default=0)
        self._looks_ahead = branches * largest <= _MAX_LOOKAHEAD_WORK

    @property
    def sets(self) -> list[VectorSet]:
        return [each for sets in self._sets.values() for each in sets]

    def __call__(self, belief: Any, /, time: int = 0) -> Label:
        return self.pomdp.actions[self.choose(self.pomdp.read_live_belief(belief), time)[0]]

    def batch(self, observations: Iterable[Any], mask: Any = None, time: Any = None) -> list[Label]:
        """Return the action for each of many beliefs."""
        return [self(belief, time or 0) for belief in observations]

    def initial_state(self, count: int) -> Memory:
        return Memory(0, self.pomdp.live_start.repeated(count), np.empty(0, np.int64))

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[list[Label], Memory]:
        pomdp, (steps, beliefs, actions) = self.pomdp, carry
        if steps == 0:
            self.check_first(observations)
        else:
            seen = np.array([*map(pomdp.observations.index, observations)])
            beliefs = pomdp.update_batch(beliefs, actions, seen)
        actions = self.choose(beliefs, steps)
        return [pomdp.actions[action] for action in actions], Memory(steps + 1, beliefs, actions)

    def table(self) -> Any:
        return self.controller.to_frame()

    def choose(self, beliefs: BeliefBatch, time: int) -> Integers:
        actions: Integers = self.action_values(beliefs, time).argmax(axis=1)
        return actions

    def action_values(self, beliefs: BeliefBatch, time: int) -> Floats:
        """Return [beliefs, actions]: the reward that each first action is sure of, or -inf."""
        horizon = self.objective.horizon
        time = checked_count("The time", time, at_least=0, below=horizon) if horizon else 0
        best, actions = self._best_after_search(beliefs, time)
        if self._looks_ahead:
            return self._lookahead_values(beliefs, time)
        values = np.full((beliefs.size, len(self.pomdp.actions)), -np.inf)
        values[np.arange(beliefs.size), actions] = best
        return values

    def _lookahead_values(self, beliefs: BeliefBatch, time: int) -> Floats:
        pomdp, horizon = self.pomdp, self.objective.horizon
        offered, rows = pomdp.offered(beliefs), pomdp.mdp.rows
        entry, action = np.nonzero(offered[beliefs.owner])
        choice = beliefs.owner[entry] * offered.shape[1] + action
        pair = pomdp.pair_table[beliefs.state[entry], action]
        taken = sparse.csr_array(
            (beliefs.probability[entry], (choice, pair)), (offered.size, len(rows.reward))
        )
        predicted, final = taken @ self._moves, pomdp.mdp.final_reward
        if time + 1 != horizon:
            later = self._values_after(predicted, time + 1 if horizon else 0)
        else:
            later = np.zeros(offered.size) if final is None else predicted @ final
        with np.errstate(invalid="ignore"):
            values = taken @ rows.reward + np.nan_to_num(
                self.objective.discount * later, neginf=-np.inf
            )
        return np.where(offered, values.reshape(offered.shape), -np.inf)

    def _values_after(self, predicted: sparse.csr_array, time: int) -> Floats:
        """Return the mean over observations of the best vector, for each belief and action."""
        pomdp, seen, arrivals = self.pomdp, self.pomdp.observation_rows, predicted.tocoo()
        choice, state = (each.astype(np.int64) for each in arrivals.coords)
        row = choice % len(pomdp.actions) * len(pomdp.states) + state
        first = seen.first[row].astype(np.int64)
        lengths = seen.first[row + 1] - first
        arrival, entries = np.repeat(np.arange(len(row)), lengths), spans(first, lengths)
        keys = choice[arrival] * len(pomdp.observations) + seen.observation[entries]
        branches, branch = np.unique(keys, return_inverse=True)
        joint = arrivals.data[arrival] * seen.probability[entries]
        best, _ = self._best(BeliefBatch(len(branches), branch, state[arrival], joint), time)
        return np.bincount(branches // len(pomdp.observations), best, predicted.shape[0]).astype(
            float
        )

    def _best(self, beliefs: BeliefBatch, time: int) -> tuple[Floats, Integers]:
        """Return the best value of any vector that covers each belief, or -inf, and its action."""
        sets, best = self._sets[time], np.full(beliefs.size, -np.inf)
        chosen = np.zeros(beliefs.size, np.int64)
        shape, places = (beliefs.size, len(self.pomdp.states)), (beliefs.owner, beliefs.state)
        weights = sparse.csr_array((beliefs.probability, places), shape)
        allowed = sparse.csr_array((np.ones(weights.nnz), weights.indices, weights.indptr), shape)
        inside = (allowed @ self._members(time)).tocoo()
        belief, number = (
            it[inside.data == np.diff(allowed.indptr)[inside.row]] for it in inside.coords
        )
        for each in np.unique(number):
            _, states, vectors, actions = sets[each]
            covered = belief[number == each]
            for part in np.array_split(
                covered, 1 + len(covered) * max(vectors.shape) // _CELLS_AT_ONCE
            ):
                values = weights[part][:, states].toarray() @ vectors.T
                winner = values.argmax(axis=1)
                value = values[np.arange(len(part)), winner]
                chosen[part] = np.where(value > best[part], actions[winner], chosen[part])
                best[part] = np.maximum(best[part], value)
        return best, chosen

    def _best_after_search(self, beliefs: BeliefBatch, time: int) -> tuple[Floats, Integers]:
        """Return `_best`, after a search from each belief whose states no vector covers."""
        best, actions = self._best(beliefs, time)
        while len(missing := np.flatnonzero(best == -np.inf)):
            belief = beliefs.select(np.arange(beliefs.size) == missing[0])
            if not self.pomdp.offered(belief).any():
                raise BellmarkError("No action is legal in every state that the belief allows.")
            horizon = self.objective.horizon
            rest = replace(self.objective, horizon=horizon - time) if horizon else self.objective
            pomdp = starting_from(self.pomdp, belief)
            found = search(pomdp, rest, self.tolerance, _SECONDS_FOR_A_NEW_BELIEF)
            self._add(vector_sets(found, rest, time))
            best, actions = self._best(beliefs, time)
        return best, actions

    def _add(self, sets: Iterable[VectorSet]) -> None:
        for each in sets:
            self._sets[each.time].append(each)
        self._members_at: dict[int, sparse.csr_array] = {}

    def _members(self, time: int) -> sparse.csr_array:
        """Return [states, sets]: 1 where a set of this time has the state."""
        if time not in self._members_at:
            sets = self._sets[time]
            state = np.concatenate([np.empty(0, np.int64), *(each.states for each in sets)])
            number = np.repeat(np.arange(len(sets)), [len(each.states) for each in sets])
            shape = len(self.pomdp.states), len(sets)
            self._members_at[time] = sparse.csr_array((np.ones(len(state)), (state, number)), shape)
        return self._members_at[time]

    @cached_property
    def _moves(self) -> sparse.csr_array:
        rows = self.pomdp.mdp.rows
        arrays = rows.probability, rows.next_state, rows.first_outcome
        return sparse.csr_array(arrays, (len(rows.reward), rows.state_count), copy=True)

    def __repr__(self) -> str:
        return f"<policy over beliefs on {len(self.pomdp.states):,} states>"
