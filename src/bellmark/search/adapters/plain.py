"""A game in plain Python, played by the compiled searches through a callback."""

import ctypes
from array import array
from collections.abc import Generator, Hashable
from functools import cached_property
from itertools import count, cycle
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game, is_scored
from bellmark.core.game.chance import chance_move, endless_chance, has_chance, is_chance
from bellmark.core.game.optional import HasAllMoves, HasEstimate
from bellmark.core.game.rules import CompiledGame, Encoding, Position
from bellmark.core.labels import Label
from bellmark.search.adapters import checks
from bellmark.search.adapters.callbacks import (
    ARGUMENT,
    FAILED,
    FIRST_WORD,
    OUTPUT,
    RANDOM_RANGE,
    REQUEST,
    CallbackRules,
)

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_MAX_POSITIONS = 1024  # that are in use at once
_LINE_LENGTH = 2**40  # The indices set aside for the states that follow from each position.
_MAX_KEYS = 1_000_000


class PlainGame(CompiledGame):
    """A position is one word: the index of its state in a table that Python holds."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self.has_chance, self.is_scored = has_chance(game), is_scored(game)
        self._is_listed = isinstance(game, HasAllMoves)
        self._has_estimate = isinstance(game, HasEstimate)
        self._labels = checks.all_moves(game)
        self._numbers = {label: number for number, label in enumerate(self._labels)}
        self._chance_numbers: dict[Label, int] = {}  # `all_moves` need not list these.
        self.max_moves = min(len(self._labels) or checks.MAX_MOVES, checks.MAX_MOVES)
        self._states: dict[int, Any] = {}
        self._lines = cycle(range(0, _MAX_POSITIONS * _LINE_LENGTH, _LINE_LENGTH))
        self._keys: dict[Hashable, int] = {}
        self._new_keys = count(1)
        self._error: BaseException | None = None
        self.rules = CallbackRules.at_address(0, 1, self)
        self._message: memoryview = self.rules.message.data
        server = self._serve()
        next(server)
        self._callback = _Callback(server.send)
        address = ctypes.cast(self._callback, ctypes.c_void_p).value
        self.rules = self.rules._replace(address=address)

    @cached_property
    def encoding(self) -> Encoding:
        return checks.encoding_of(self._game)

    def pack(self, state: Any) -> Position:
        place = next(self._lines)
        self._states[place] = state
        return np.array([place])

    def unpack(self, position: Position) -> Any:
        return self._states[int(position[0])]

    def identity(self, state: Any) -> Hashable:
        return checks.identity(state)

    def move_label(self, move: int) -> Label:
        return self._labels[move]

    def move_numbers(self, state: Any) -> list[int]:
        if self.has_chance and is_chance(self._game, state):  # The search gave up waiting.
            raise endless_chance(self._game, state)
        numbers = list(map(self._number, self._game.legal_moves(state)))
        if len(numbers) > self.max_moves:
            raise checks.too_many_moves(state, self.max_moves)
        return numbers

    def raise_failure(self) -> None:
        error, self._error, self._message[FAILED] = self._error, None, 0
        if error is not None:
            raise checks.locate_error(error, self._game)

    def _serve(self) -> Generator[int, int, None]:
        """Serve requests from compiled code.

        An exception cannot propagate through compiled code. Ctrl-C could interrupt a function
        before it entered its `try` block, but a generator resumes inside the block.
        """
        handlers = (
            *(self._player, self._list, self._random_move, self._play, self._winner),
            *(self._key, self._estimate, self._policy_index, self._planes),
            *(self._chance_move, self._score),
        )
        message, states, answer = self._message, self._states, 0
        while True:
            try:
                while True:
                    yield answer
                    answer = handlers[message[REQUEST]](states[message[FIRST_WORD]])
            except GeneratorExit:
                raise
            except BaseException as error:
                self._error, message[FAILED], answer = error, 1, 0

    def _player(self, state: Any) -> int:
        try:
            return checks.checked_player(self._game, state)
        except Exception:
            if self._game.legal_moves(state):
                raise
            return 0

    def _list(self, state: Any) -> int:
        numbers = array("i", self.move_numbers(state))
        ctypes.memmove(self._message[OUTPUT], numbers.buffer_info()[0], 4 * len(numbers))
        return len(numbers)

    def _random_move(self, state: Any) -> int:
        if self.has_chance and (answer := self._chance_move(state)):
            return answer
        moves = self._game.legal_moves(state)
        return 1 + self._number(moves[self._message[ARGUMENT] % len(moves)]) if moves else 0

    def _chance_move(self, state: Any) -> int:
        if not is_chance(self._game, state):
            return 0
        move = chance_move(self._game, state, self._message[ARGUMENT] / RANDOM_RANGE)
        number = self._chance_numbers.setdefault(move, len(self._labels))
        if number == len(self._labels):
            self._labels.append(move)
        return 1 + number

    def _score(self, state: Any) -> int:
        self.rules.score[0] = checks.checked_score(self._game, state)
        return 0

    def _play(self, state: Any) -> int:
        place = self._message[FIRST_WORD] + 1
        self._states[place] = self._game.play(state, self._labels[self._message[ARGUMENT]])
        return place

    def _winner(self, state: Any) -> int:
        return checks.checked_winner(self._game, state)

    def _key(self, state: Any) -> int:
        # Python's hash is not enough: hash(-1) equals hash(-2).
        if len(self._keys) > _MAX_KEYS:
            self._keys.clear()
        return self._keys.setdefault(checks.identity(state), next(self._new_keys))

    def _estimate(self, state: Any) -> int:
        return checks.checked_estimate(self._game, state) if self._has_estimate else 0

    def _policy_index(self, state: Any) -> int:
        return self._message[ARGUMENT]

    def _planes(self, state: Any) -> int:
        planes = checks.checked_planes(self._game, state, self.encoding)
        ctypes.memmove(self._message[OUTPUT], planes.ctypes.data, planes.nbytes)
        return 0

    def _number(self, move: Label) -> int:
        number = self._numbers.get(move)
        if number is None:
            if self._is_listed:
                name = type(self._game).__name__
                raise BellmarkError(f"{name}.moves gave {move!r}, which `all_moves` does not list.")
            number = self._numbers[move] = len(self._labels)
            self._labels.append(move)
        return number
