"""Validates a user's symmetries by random play, since a wrong one corrupts the training data."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from random import Random
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.game.chance import after_chance, chance_outcomes, has_chance
from bellmark.core.game.optional import HasSymmetries
from bellmark.core.game.rules import Encoding, Planes
from bellmark.core.labels import Label
from bellmark.search.adapters import checks

_MOVES, _MOVES_WITH_CHANCE = 1_000, 200
_MAX_OUTCOMES = 2_000  # A replay ends at a move with more.
_MAX_IMAGES = 16
_MIN_PLAYS = 10  # of a move, before it is taken to belong to certain cells


class _Symmetry(NamedTuple):
    name: str
    cells: Integers  # The image's cell c is the original's cells[c].
    moves: dict[Label, Label]

    def then(self, other: "_Symmetry") -> "_Symmetry":
        moves = {move: other.moves[image] for move, image in self.moves.items()}
        return _Symmetry(f"{self.name} followed by {other.name}", self.cells[other.cells], moves)


class _Step(NamedTuple):
    """A move and the chance moves after it. A game's first step is its start, with no move."""

    move: Label
    state: Any
    planes: Planes | None  # [cells, channels], unless the game is over
    legal: list[Label]
    result: tuple[int, float]  # who made the move, and the result if the game is over


def check_symmetries(game: Any, encoding: Encoding) -> None:
    if isinstance(game, HasSymmetries):
        try:
            _SymmetryCheck(game, encoding).run()
        except BellmarkError:
            raise
        except Exception as error:
            raise checks.locate_error(error, game) from error


class _SymmetryCheck:
    def __init__(self, game: Any, encoding: Encoding) -> None:
        self._game, self._encoding = game, encoding
        self._starts = self._outcomes(game.start(), None, 0)
        self._games = list(self._random_games())

    def run(self) -> None:
        given, move_cells = list(self._symmetries()), self._move_cells()
        # Two symmetries that each change the starting board may preserve it when composed.
        moving = [it for it in given if not self._keeps_start(it)]
        for symmetry in [*given, *(one.then(other) for one, other in product(moving, repeat=2))]:
            for steps in self._games:
                self._replay(symmetry, steps)
        for symmetry, (move, cells) in product(moving, move_cells.items()):
            image = symmetry.moves[move]
            if image in move_cells and set(symmetry.cells[list(move_cells[image])]) != set(cells):
                fault = f"turns the move {move!r} into {image!r}, but turns its cells elsewhere"
                raise self._error(symmetry, fault)

    def _symmetries(self) -> Iterator[_Symmetry]:
        labels, encoding = checks.all_moves(self._game), self._encoding
        assert encoding.cell_orders is not None
        assert encoding.policy_orders is not None
        orders = zip(encoding.cell_orders[1:], encoding.policy_orders[1:], strict=True)
        for number, (cells, policy_indices) in enumerate(orders, 1):
            moves = {
                labels[policy_index]: image
                for policy_index, image in zip(policy_indices, labels, strict=True)
            }
            yield _Symmetry(f"symmetry {number}", cells, moves)

    def _keeps_start(self, symmetry: _Symmetry) -> bool:
        return any(_shows(start, symmetry, self._games[0][0]) for start in self._starts)

    def _random_games(self) -> Iterator[list[_Step]]:
        game, rng, dice = self._game, Random(0), np.random.default_rng(0)
        left = _MOVES_WITH_CHANCE if has_chance(game) else _MOVES
        while left > 0:
            steps = [self._step(after_chance(game, game.start(), dice), None, 0)]
            while len(steps) <= left and (last := steps[-1]).legal:
                move = rng.choice(last.legal)
                state = after_chance(game, game.play(last.state, move), dice)
                steps.append(self._step(state, move, game.player(last.state)))
            left -= len(steps) - 1 or 1
            yield steps

    def _replay(self, symmetry: _Symmetry, steps: list[_Step]) -> None:
        """Play the transformed moves from the start, which must give the transformed game.

        A symmetry does not transform chance moves, so every outcome of them is tried.
        """
        game = self._game
        images = [start for start in self._starts if _shows(start, symmetry, steps[0])]
        for count, step in enumerate(steps):
            if count:
                move, before, images = symmetry.moves[step.move], images, []
                for it in before:
                    images += self._outcomes(game.play(it.state, move), move, game.player(it.state))
            differences = [_difference(image, symmetry, step) for image in images]
            if images and all(differences):
                moves = [it.move for it in steps[1 : count + 1]]
                turned = [symmetry.moves[move] for move in moves]
                fault = f"turns the moves {moves} into {turned}, but {differences[0]}"
                at_start = "preserves the initial board, but not its legal moves"
                raise self._error(symmetry, fault if count else at_start)
            images = [it for it, differs in zip(images, differences, strict=True) if not differs]
            images = list({checks.identity(it.state): it for it in images}.values())
            if not 0 < len(images) <= _MAX_IMAGES:  # The planes show too little to follow it.
                return

    def _move_cells(self) -> dict[Label, tuple[int, ...]]:
        """Return the cells of each move that always fills or empties the same ones."""
        seen = defaultdict(list)
        for steps in self._games:
            before = None
            for step in steps:
                if step.planes is not None:
                    after = step.planes.any(axis=1)
                    if before is not None:
                        seen[step.move].append(tuple(np.flatnonzero(before != after).tolist()))
                    before = after
        return {
            move: cells[0]
            for move, cells in seen.items()
            if len(cells) >= _MIN_PLAYS and len(set(cells)) == 1 and cells[0]
        }

    def _outcomes(self, state: Any, move: Label, player: int) -> list[_Step]:
        outcomes = chance_outcomes(self._game, state, _MAX_OUTCOMES) or []
        return [self._step(outcome, move, player) for _, outcome in outcomes]

    def _step(self, state: Any, move: Label, player: int) -> _Step:
        if legal := self._game.legal_moves(state):
            return _Step(move, state, self._planes(state), legal, (player, 0.0))
        return _Step(move, state, None, legal, (player, checks.checked_result(self._game, state)))

    def _planes(self, state: Any) -> Planes:
        planes = checks.checked_planes(self._game, state, self._encoding)
        return planes.reshape(-1, self._encoding.channels).copy()

    def _error(self, symmetry: _Symmetry, fault: str) -> BellmarkError:
        return BellmarkError(
            f"In {type(self._game).__name__}.symmetries(), {symmetry.name} {fault}. Each pair must "
            "transform the board and the moves in the same way, and preserve the rules. Correct "
            "it, or leave it out."
        )


def _difference(image: _Step, symmetry: _Symmetry, step: _Step) -> str | None:
    if image.result[0] != step.result[0] or not math.isclose(image.result[1], step.result[1]):
        return "the two games differ in who moves or wins"
    if set(map(symmetry.moves.get, step.legal)) != set(image.legal):
        return "the legal moves after them do not match"
    if step.legal and not _shows(image, symmetry, step):
        return "these do not give the transformed planes"
    return None


def _shows(image: _Step, symmetry: _Symmetry, step: _Step) -> bool:
    """Return whether the image has the step's planes, transformed."""
    if step.planes is None or image.planes is None:
        return False
    return _all_close(step.planes[symmetry.cells], image.planes)


def _all_close(planes: Any, others: Any) -> bool:
    return bool(np.abs(planes - others).max() <= 1e-3 * max(np.abs(planes).max(), 1))
