"""Games as users write them."""

from typing import NamedTuple

import numpy as np

import bellmark as bm


class Nim(bm.Game):
    """Take 1 to 3 stones, and whoever takes the last wins. A multiple of 4 loses."""

    def __init__(self, stones=10):
        self.stones = stones

    def start(self):
        return self.stones, 0

    def player(self, state):
        return state[1]

    def moves(self, state):
        return range(1, min(state[0], 3) + 1)

    def play(self, state, move):
        return state[0] - move, 1 - state[1]

    def winner(self, state):
        return 1 - state[1] if state[0] == 0 else None

    def all_moves(self):
        return 1, 2, 3

    def planes(self, state):
        return np.arange(self.stones + 1) == state[0]


class Graph(bm.Game):
    """Each state maps to its player and {move: next state}. The ends are named for the result."""

    def __init__(self, **states):
        self.states = states

    def start(self):
        return next(iter(self.states))

    def player(self, state):
        return self.states[state][0]

    def moves(self, state):
        return self.states[state][1] if state in self.states else []

    def play(self, state, move):
        return self.states[state][1][move]

    def winner(self, state):
        return {"first wins": 0, "second wins": 1}.get(state)


LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class Board(NamedTuple):
    marks: np.ndarray
    turn: int


def has_line(marks, mark):
    cells = marks.ravel()
    for a, b, c in LINES:  # noqa: SIM110
        if cells[a] == mark and cells[b] == mark and cells[c] == mark:
            return True
    return False


class Noughts(bm.Game):
    """Tic-tac-toe on an array, with a move as a row and a column."""

    def start(self):
        return Board(np.zeros((3, 3), np.int8), 0)

    def player(self, state):
        return state.turn

    def moves(self, state):
        return [(r, c) for r in range(3) for c in range(3) if state.marks[r, c] == 0]

    def play(self, state, move):
        marks = state.marks.copy()
        marks[move] = self.mark(state.turn)
        return Board(marks, 1 - state.turn)

    def winner(self, state):
        return 1 - state.turn if has_line(state.marks, self.mark(1 - state.turn)) else None

    def mark(self, player):
        return player + 1


class CompiledNoughts(Noughts):
    compiled = True


class CompiledNim(Nim):
    compiled = True


class SeenGraph(Graph):
    def all_moves(self):
        return ["on", "off"]

    def planes(self, state):
        return np.array([name == state for name in self.states])
