"""A user's game in Numba's subset of Python, compiled into the callback of `CallbackRules`."""

import hashlib
import re
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np

from bellmark.core.arrays import SUM_TOLERANCE
from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game, is_scored
from bellmark.core.game.chance import CHANCE, has_chance, is_chance
from bellmark.core.game.optional import HasEstimate, HasPlanes
from bellmark.core.game.rules import DRAW, CompiledGame, Encoding, Position
from bellmark.core.game.search_hints import MAX_EVAL
from bellmark.core.labels import Label
from bellmark.core.records import field_names
from bellmark.jit.bits import scrambled
from bellmark.jit.user_code import compile_callback
from bellmark.jit.words import bit_field_coders, from_words, pointer, row_accessors, to_words
from bellmark.search.adapters import checks
from bellmark.search.adapters.callbacks import (
    ARGUMENT,
    CHANCE_MOVE,
    ESTIMATE,
    FAILED,
    KEY,
    LIST,
    MESSAGE_WORDS,
    OUTPUT,
    PLANES,
    PLAY,
    PLAYER,
    POSITION,
    RANDOM_MOVE,
    RANDOM_RANGE,
    REQUEST,
    SCORE,
    WINNER,
    CallbackRules,
)
from bellmark.search.adapters.freezing import ConstantNamespace, fingerprint, with_unique_name
from bellmark.search.adapters.plain import PlainGame
from bellmark.search.adapters.words import MOVE_BITS, decode_move, encode_move, normalise

_HERE = Path(__file__).resolve().parent
_METHODS = ["player", "moves", "play", "winner", "estimate", "planes"]
_MISMATCH = "`play` gives {found} where the start has {expected}"
_MOVE_MISMATCH = (
    "a move is {found} where the first is {expected}: all, by chance too, need one form"
)
_loaded: dict[Hashable, Any] = {}  # callbacks, by all that they depend on


class JittedGame(CompiledGame):
    def __init__(self, game: Game) -> None:
        self._game = game
        self.has_chance, self.is_scored = has_chance(game), is_scored(game)
        self._example = normalise(game.start())
        self._move = normalise(next(iter(game.legal_moves(game.start())), 0))
        encode_move(self._move)
        listed = checks.all_moves(game)
        self._listed = np.array([encode_move(normalise(move)) for move in listed], np.int64)
        self.max_moves = min(len(listed) or checks.MAX_MOVES, checks.MAX_MOVES)
        self._callback = self._compile()
        width = len(to_words(self._example))
        self.rules = CallbackRules.at_address(self._callback.address, width, self)

    @cached_property
    def encoding(self) -> Encoding:
        return checks.encoding_of(self._game)

    def pack(self, state: Any) -> Position:
        state = normalise(state)
        if _layout(state) != _layout(self._example):
            raise BellmarkError(f"The state {state!r} is not shaped like the game's start.")
        return to_words(state)

    def unpack(self, position: Position) -> Any:
        return from_words(position, self._example)

    def identity(self, state: Any) -> Hashable:
        return checks.identity(state)

    def move_label(self, move: int) -> Label:
        return decode_move(move, self._move)

    def raise_failure(self) -> None:
        """Compiled code cannot report the error, so repeat the call in Python to raise it."""
        message, game = self.rules.message, self._game
        if not message[FAILED]:
            return
        message[FAILED], state = 0, self.unpack(message[MESSAGE_WORDS:])
        try:
            checks.checked_winner(game, state)
            if message[REQUEST] == SCORE:
                checks.checked_score(game, state)
            is_players = not is_chance(game, state)
            if is_players or message[REQUEST] == LIST:
                PlainGame(game).move_numbers(state)
            for move in game.legal_moves(state):
                encode_move(normalise(move))
                self.pack(game.play(state, move))
                if is_players:
                    checks.checked_player(game, state)
                    if isinstance(game, HasEstimate):
                        checks.checked_estimate(game, state)
            if message[REQUEST] == PLANES:
                checks.checked_planes(game, state, self.encoding)
        except Exception as error:
            raise checks.locate_error(error, game) from error
        raise BellmarkError(
            f"{type(game).__name__} fails in the state {state!r}, but only when compiled. Look for "
            "a number that does not fit in 64 bits."
        )

    def _compile(self) -> Any:
        game = self._game
        methods = _METHODS + ["chances"] * self.has_chance + ["score"] * self.is_scored
        code = fingerprint(game, methods)
        start = checks.first_decision(game)
        cells = int(np.size(game.planes(start))) if isinstance(game, HasPlanes) else 0
        shapes = _layout(self._example), _layout(self._move), self._listed.tolist(), cells
        key = hashlib.sha256(repr((code, shapes)).encode()).hexdigest()
        cache_key = key if code else (id(game), repr(vars(game)), key)
        if cache_key not in _loaded:
            answer = _make_callback(game, key, self._example, self._move, self._listed, cells)
            try:
                callback = compile_callback(answer, key if code else None)
            except numba.NumbaError as error:
                raise BellmarkError(
                    f"{type(game).__name__} does not keep to Numba's subset. Change it, or leave "
                    f"out `compiled = True` to run it as it is. {_numba_message(error)}"
                ) from error
            _loaded[cache_key] = callback, game  # Holding the game keeps its id from being reused.
        return _loaded[cache_key][0]


def _numba_message(error: Exception) -> str:
    """Extract the cause and the innermost line of user code from Numba's long message."""
    text = re.sub(r"\x1b\[\d*m|Failed in \w+ mode pipeline.*", "", str(error))
    cause = re.split(r"There are \d+ candidate|During:|File \"", text)[0]
    places = re.findall(r'File "(.+)", line (\d+)', text)
    own = [f" at {file}:{line}" for file, line in places if Path(file).resolve().parent != _HERE]
    return f"Numba stops{own[0] if own else ''}: {' '.join(cause.split())}"


def _layout(value: Any) -> Any:
    if isinstance(value, tuple):
        return field_names(value), *map(_layout, value)
    return (value.dtype.str, value.shape) if isinstance(value, np.ndarray) else type(value).__name__


def _make_callback(
    source: Game, key: str, example: Any, example_move: Any, listed: Any, cells: int
) -> Any:
    """Return the function that serves the requests of `CallbackRules`, ready to compile."""
    game: Any = ConstantNamespace(source, key)
    width = len(to_words(example))
    load, store = row_accessors(example, _MISMATCH)
    encode, decode = bit_field_coders(example_move, MOVE_BITS, _MOVE_MISMATCH)
    max_moves = min(len(listed) or checks.MAX_MOVES, checks.MAX_MOVES)
    has_estimate = isinstance(source, HasEstimate)
    has_planes, has_list = cells > 0, len(listed) > 0
    has_chances, has_score = has_chance(source), is_scored(source)

    def jit(function: Callable[..., Any]) -> Callable[..., Any]:
        return numba.njit(with_unique_name(function, key))  # type: ignore[no-any-return]

    @jit
    def winner_of(state: Any) -> Any:
        winner = game.winner(state)
        if winner is None:
            return DRAW
        if winner != 0 and winner != 1:
            raise ValueError
        return 1 if winner == 1 else 0

    @jit
    def chance_is_due(state: Any) -> Any:
        return has_chances and winner_of(state) == DRAW and game.player(state) == CHANCE

    @jit
    def chance_move(state: Any, draw: float) -> Any:
        chosen, total = 0, 0.0
        if has_chances:
            for probability, move in game.chances(state):
                if not probability >= 0:
                    raise ValueError
                if probability > 0 and total <= draw:
                    chosen = encode(move)
                total += probability
        if not abs(total - 1) <= SUM_TOLERANCE:
            raise ValueError
        return chosen

    @jit
    def list_moves(state: Any, address: int) -> int:
        moves, count = numba.carray(pointer(address), max_moves, np.int32), 0
        if winner_of(state) == DRAW:
            for move in game.moves(state):
                if count == max_moves:
                    raise ValueError
                moves[count] = encode(move)
                count += 1
        return count

    @jit
    def reply(message: Any) -> Any:
        request, number = message[REQUEST], message[ARGUMENT]
        # A copy, since the next state may hold views of this one, and since a failure needs it.
        words = numba.carray(pointer(message[POSITION]), width, np.int64)
        copy = message[MESSAGE_WORDS:]
        for index in range(width):
            copy[index] = words[index]
        state = load(copy, 0)
        if request == PLAY:
            store(words, 0, game.play(state, decode(number)))
            return words[0]
        if request in (LIST, RANDOM_MOVE, CHANCE_MOVE):
            if chance_is_due(state):
                if request == LIST:
                    raise ValueError
                return 1 + chance_move(state, number / RANDOM_RANGE)
            if request == CHANCE_MOVE:
                return 0
            count = list_moves(state, message[OUTPUT])
            if request == LIST or count == 0:
                return count
            return 1 + numba.carray(pointer(message[OUTPUT]), count, np.int32)[number % count]
        if request == PLAYER:
            player = game.player(state) if winner_of(state) == DRAW else 0
            if player != 0 and player != 1:
                for _ in game.moves(state):
                    raise ValueError
            return 1 if player == 1 else 0
        if request == WINNER:
            return winner_of(state)
        if has_score and request == SCORE:
            score = numba.carray(pointer(message[OUTPUT]), 1, np.float64)
            score[0] = game.score(state)
            if not np.isfinite(score[0]):
                raise ValueError
            return 0
        if request == KEY:
            mixed = 0
            for word in words:
                mixed = scrambled(mixed ^ word)
            return mixed
        if request == ESTIMATE:
            estimate = game.estimate(state) if has_estimate else 0.0
            if not abs(estimate) <= 1:
                raise ValueError
            return round(float(estimate) * MAX_EVAL)
        if has_planes and request == PLANES:
            planes = game.planes(state).ravel()
            output = numba.carray(pointer(message[OUTPUT]), cells, np.float32)
            for index in range(cells):
                if len(planes) != cells or not abs(planes[index]) < 2**15:
                    raise ValueError
                output[index] = planes[index]
            return 0
        if has_list:
            for index in range(len(listed)):
                if listed[index] == number:
                    return index
        raise ValueError

    def answer(address: int) -> Any:
        message = numba.carray(pointer(address), MESSAGE_WORDS + width, np.int64)
        try:
            return reply(message)
        except Exception:
            message[FAILED] = 1
            return 0

    return with_unique_name(answer, key)
