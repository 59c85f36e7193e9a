"""Games with dice or points, as users write them."""

import numpy as np

import bellmark as bm

HOLD, ROLL = 0, 1


class Pig(bm.Game):
    """A state is the mover's points, the other's, the turn's total, the mover, and a die due."""

    def __init__(self, target=20):
        self.target = target

    def start(self):
        return 0, 0, 0, 0, False

    def player(self, state):
        return bm.CHANCE if state[4] else state[3]

    def chances(self, state):
        for face in range(1, 7):
            yield 1 / 6, face

    def moves(self, state):
        return HOLD, ROLL

    def play(self, state, move):
        mine, theirs, total, turn, is_rolling = state
        if not is_rolling and move == ROLL:
            return mine, theirs, total, turn, True
        if move <= 1:
            return theirs, mine + total * (move == HOLD), 0, 1 - turn, False
        return mine, theirs, total + move, turn, False

    def winner(self, state):
        return state[3] if state[0] + state[2] >= self.target else None


class CompiledPig(Pig):
    compiled = True


class Reroll(bm.Game):
    """Roll two dice, one by one. Keep the total, or roll both once more, for 7 on average."""

    def start(self):
        return 0, 2, 1  # the total, the dice to roll, and the choices left

    def player(self, state):
        return bm.CHANCE if state[1] else 0

    def chances(self, state):
        return [(1 / 6, face) for face in range(1, 7)]

    def moves(self, state):
        return range(2 * state[2])

    def play(self, state, move):
        if state[1]:
            return state[0] + move, state[1] - 1, state[2]
        return (0, 2, 0) if move == ROLL else (state[0], 0, 0)

    def score(self, state):
        return state[0]

    def all_moves(self):
        return HOLD, ROLL

    def planes(self, state):
        return np.array([state[0] / 12])


class CompiledReroll(Reroll):
    compiled = True


class Ends(bm.Game):
    """Take turns to take a coin from either end. A state is the row, the lead and the turn."""

    def start(self):
        return (8, 15, 3, 7), 0, 0

    def player(self, state):
        return state[2]

    def moves(self, state):
        return ["left", "right"] if state[0] else []

    def play(self, state, move):
        row, lead, turn = state
        coin, rest = (row[0], row[1:]) if move == "left" else (row[-1], row[:-1])
        return rest, lead + coin * (1 - 2 * turn), 1 - turn

    def score(self, state):
        return state[1]


class Walk(bm.Game):
    """Take steps of 1 or 2, at a cost of 3 each, or wait. One player, and no dice."""

    def __init__(self, distance=6):
        self.distance = distance

    def start(self):
        return 0, 0

    def moves(self, state):
        return range(3 * (state[0] < self.distance))

    def play(self, state, move):
        return state[0] + move, state[1] + 3 * (move > 0)

    def score(self, state):
        return -state[1]


class CompiledWalk(Walk):
    compiled = True
