"""An MDP as a one-player game, whose moves have rewards and lead to random states."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers, frozen
from bellmark.core.errors import BellmarkError
from bellmark.core.game.rules import (
    DRAW,
    NO_MOVE,
    CompiledGame,
    Encoding,
    Moves,
    Position,
    Rules,
    with_defaults,
)
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.outcomes import Outcomes, concatenated, draw_step
from bellmark.core.seeds import Stream, below, uniform
from bellmark.jit.decorators import inlined

_STATE, _TIME, _PAIR = range(3)  # A position's words. A move is a state-action pair.


@with_defaults(Rules)
class ModelRules(NamedTuple):
    first_pair: Indices  # with the stages of a time-dependent model concatenated
    outcomes: Outcomes  # likewise, with each pair's expected reward
    offsets: Integers  # [horizon], or [1] with no stages: where the rows of each time begin
    final_reward: Floats  # [states], discounted by one step
    horizon: int  # or -1
    rng: Stream

    def header_size(self) -> int:
        return 3

    def to_move(self, position: Position) -> int:
        return 0

    def list_moves(self, position: Position, moves: Moves) -> int:
        first, stop = _pairs(self, position)
        for pair in range(first, stop):
            moves[pair - first] = pair
        return stop - first

    def random_move(self, position: Position, moves: Moves, rng: Stream) -> int:
        first, stop = _pairs(self, position)
        return first + below(rng, stop - first) if stop > first else NO_MOVE

    def make_move(self, position: Position, move: int) -> None:
        position[_STATE] = draw_step(self.outcomes, move, uniform(self.rng))[0]
        position[_TIME] += self.horizon >= 0  # With no horizon, a state is the same at any time.
        position[_PAIR] = move

    def last_reward(self, position: Position) -> float:
        final = self.final_reward[position[_STATE]] if position[_TIME] == self.horizon else 0.0
        return float(self.outcomes.pair_reward[position[_PAIR]] + final)

    def winner_of(self, position: Position) -> int:
        return DRAW

    def position_key(self, position: Position) -> int:
        return int(position[_TIME] << 32 | position[_STATE])


@inlined
def _pairs(rules: ModelRules, position: Position) -> tuple[int, int]:
    if position[_TIME] == rules.horizon:
        return 0, 0
    row = rules.offsets[min(position[_TIME], len(rules.offsets) - 1)] + position[_STATE]
    return int(np.int64(rules.first_pair[row])), int(np.int64(rules.first_pair[row + 1]))


class ModelGame(CompiledGame):
    """Its states are the user's labels, at the given time step."""

    def __init__(self, mdp: MDP, objective: Objective, time: int, rng: Stream) -> None:
        self._mdp, self._time = mdp, time
        models = mdp.stages.models if mdp.stages else [mdp]
        first_pair, stored, post_state = concatenated(models)
        rewards = [model.pair_reward for model in models]
        reward = frozen(np.concatenate(rewards)) if len(rewards) > 1 else rewards[0]
        outcomes = Outcomes(stored, post_state, reward, frozen(np.empty(0)))
        offsets = np.array(mdp.stages.schedule if mdp.stages else [0], np.int64) * len(mdp.states)
        final = np.zeros(len(mdp.states)) if mdp.final_reward is None else mdp.final_reward
        horizon = objective.horizon or -1
        self.rules = ModelRules(
            first_pair, outcomes, offsets, objective.discount * final, horizon, rng
        )
        self.max_moves = int(np.diff(first_pair).max())
        self._models = models
        self._first_pairs = np.cumsum([0, *(len(model.pair_action) for model in models)])

    @property
    def encoding(self) -> Encoding:
        raise BellmarkError("A network trained on a game cannot guide the search of an MDP.")

    def pack(self, state: Label) -> Position:
        return np.array([self._mdp.states.index(state), self._time, 0], np.int64)

    def unpack(self, position: Position) -> Label:
        return self._mdp.states[int(position[_STATE])]

    def identity(self, state: Label) -> Hashable:
        return self._mdp.states.index(state)

    def move_label(self, move: int) -> Label:
        stage = int(np.searchsorted(self._first_pairs, move, side="right")) - 1
        model = self._models[stage]
        return model.actions[model.pair_action[move - self._first_pairs[stage]]]
