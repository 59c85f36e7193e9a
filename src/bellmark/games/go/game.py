"""The game `go`. A move is a vertex such as "D4", or "pass"."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from os import PathLike
from typing import Annotated, Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.record import GameRecord, skip_bad_records
from bellmark.core.game.rules import Encoding, Position
from bellmark.core.learning.settings import checked_count
from bellmark.core.parameter_limits import Limits
from bellmark.games.built_in import BuiltInGame, State, make_move
from bellmark.games.go.board import (
    COLOUR,
    EMPTIES,
    EMPTY,
    LOGGED,
    PASS,
    PASSES,
    TURN,
    WORDS_PER_POINT,
    area_lead,
    clear_board,
    has_liberty,
    log_board,
    place,
    repeats,
)
from bellmark.games.go.planes import CHANNELS
from bellmark.games.go.rules import GoRules
from bellmark.games.go.sgf import MainLine, main_lines, write_sgf
from bellmark.games.go.vertices import LETTERS
from bellmark.games.symmetries import square_orders


class Go(BuiltInGame):
    name = "go"
    side_names = ("Black", "White")
    log_words_per_move = 1

    def __init__(
        self,
        size: Annotated[int, Limits(at_least=5, at_most=19)] = 9,
        komi: Annotated[float, Limits(at_least=-361, at_most=361)] = 7.5,
    ) -> None:
        self.size, self.komi = size, komi
        self.rules = GoRules(size + 1, float(komi))
        self.max_moves = size * size + 1
        self._points = {
            f"{LETTERS[column]}{row + 1}": (row + 1) * (size + 1) + column + 1
            for row in range(size)
            for column in range(size)
        } | {"pass": PASS}
        self._labels = {point: label for label, point in self._points.items()}

    @cached_property
    def encoding(self) -> Encoding:
        cells = square_orders(self.size)
        moves = np.pad(cells, ((0, 0), (0, 1)), constant_values=self.size**2)  # Pass comes last.
        return Encoding(self.size, self.size, CHANNELS, self.max_moves, 1, cells, moves)

    def parameters(self) -> dict[str, Any]:
        return {"size": self.size, "komi": self.komi}

    def start(self) -> State:
        position = np.zeros(self.rules.header_size() + 1, np.int64)
        clear_board(position, self.size + 1)
        return self.unpack(position)

    def unpack(self, position: Position) -> State:
        """Drop what other branches of a search have written beyond the end of the log."""
        return super().unpack(position[: self.rules.header_size() + position[LOGGED]])

    def move_label(self, move: int) -> str:
        return self._labels[move]

    def point(self, vertex: str) -> int:
        return self._points[vertex]

    def read(self, text: str) -> State:
        """Read the moves played, such as "E5 C3 pass"."""
        state: State = self.after(text.replace(",", " ").split())
        return state

    def read_games(self, path: str | PathLike[str]) -> Iterator[GameRecord]:
        """Yield the main line of each game in an SGF file.

        A game played under other rules is truncated where it repeats a board or continues after
        two passes, and keeps its result. A game that cannot be read is skipped with a warning.
        """
        yield from skip_bad_records(map(self._record_or_error, main_lines(path)))

    def sgf(self, record: GameRecord) -> str:
        """Return a game as SGF."""
        state, moves = record.start, []
        for move in record.moves:
            moves.append(str(self.read_move(state, str(move))))
            state = self.play(state, moves[-1])
        result = "0" if record.winner is None else "BW"[record.winner] + "+"
        stones, first = self.stones(record.start), self.player(record.start)
        return write_sgf(
            self.size, self.komi, stones, first, moves, result if record.finished else None
        )

    def start_of(self, line: MainLine) -> State:
        """Return the state before the first move of a recorded game."""
        black, white = ([it for it in line.stones if line.stones[it] == side] for side in (0, 1))
        return self.set_up(black, white, line.moves[0][0] if line.moves else line.first)

    def repeats(self, state: State | str, vertex: str) -> bool:
        """Return whether a move is forbidden by the ko rule alone."""
        position, point, stride = self.pack(state), self._points[vertex], self.size + 1
        is_empty = position[COLOUR + point * WORDS_PER_POINT] == EMPTY
        is_not_suicide = is_empty and has_liberty(position, stride, point, position[TURN])
        return bool(is_not_suicide and repeats(position, stride, point, position[TURN]))

    def play_despite_ko(self, state: State, vertex: str) -> State:
        """Like `play`, but a board may be repeated, as under other rules."""
        if vertex.upper() not in self._points or not self.repeats(state, vertex.upper()):
            return self.play(state, vertex)
        position = self.pack(state)
        make_move(self.rules, position, self._points[vertex.upper()])
        return self.unpack(position)

    def illegal_move_error(self, state: State | str, move: object) -> BellmarkError:
        vertex, position = str(move).upper(), self.pack(state)
        if position[PASSES] >= 2:
            return super().illegal_move_error(state, move)
        if vertex not in self._points:
            corner = f"{LETTERS[self.size - 1]}{self.size}"
            return BellmarkError(
                f"{move!r} is not a move. Give pass or a vertex from A1 to {corner}; there is no I."
            )
        if self.stones(state).get(vertex) is not None:
            return BellmarkError(f"{vertex} is taken.")
        if not self.repeats(state, vertex):
            return BellmarkError(f"{vertex} would be suicide.")
        return BellmarkError(f"{vertex} would repeat an earlier board, which the ko rule forbids.")

    def stones(self, state: State | str) -> dict[str, int]:
        """Return the player who holds each vertex that has a stone."""
        colours = self.pack(state)[COLOUR::WORDS_PER_POINT].tolist()
        return {
            vertex: colours[point]
            for vertex, point in self._points.items()
            if colours[point] < EMPTY
        }

    def score(self, state: State | str) -> float:
        """Return Black's lead by area, less komi, with every stone counted as alive."""
        return area_lead(self.pack(state), self.size + 1) - self.komi

    def extra_targets(self, state: State, player: int) -> dict[str, Any]:
        """Return who owns each point at the end, and the score, as KataGo predicts them."""
        owners, sign = np.zeros(self.size**2, np.float32), 1 - 2 * player
        lead = area_lead(self.pack(state), self.size + 1, owners) - self.komi
        return {"ownership": sign * owners, "score": sign * np.arctan(lead / (2 * self.size))}

    def ending(self, state: State | str) -> str | None:
        lead = 0 if self.moves(state) else abs(self.score(state))
        return f"{lead:g} point{'s' * (lead != 1)}" if lead else None

    def with_turn(self, state: State | str, player: int) -> State:
        """Return the same board with this player to move, and the game going on."""
        position = self.pack(state)
        position[PASSES] = position[PASSES] > 0 and position[TURN] == player
        position[TURN] = player
        return self.unpack(position)

    def set_up(self, black: Iterable[str], white: Iterable[str] = (), player: int = 0) -> State:
        """Return a board on which stones have been placed, as for a handicap or a puzzle."""
        position, stride = self.pack(self.start()), self.size + 1
        for colour, vertices in enumerate((black, white)):
            for vertex in vertices:
                point, empties = self._points.get(vertex.upper(), PASS), position[EMPTIES]
                if position[COLOUR + point * WORDS_PER_POINT] != EMPTY:
                    raise BellmarkError(f"{vertex} is not an empty point of the board.")
                is_not_suicide = has_liberty(position, stride, point, colour)
                if is_not_suicide:
                    place(position, stride, point, colour)
                if not is_not_suicide or position[EMPTIES] >= empties:
                    raise BellmarkError(f"With a stone on {vertex}, a group has no liberty.")
        position[TURN] = checked_count("The player", player, at_least=0, at_most=1)
        if position[EMPTIES] < self.size**2:
            log_board(position, stride)
        return self.unpack(position)

    def show(self, state: State | str) -> str:
        stones, letters = self.stones(state), LETTERS[: self.size]
        rows = [
            f"{row:2} " + " ".join("XO."[stones.get(f"{it}{row}", EMPTY)] for it in letters)
            for row in range(self.size, 0, -1)
        ]
        return "\n".join([*rows, "   " + " ".join(letters)])

    def _record_or_error(self, line: MainLine | BellmarkError) -> GameRecord | BellmarkError:
        if isinstance(line, BellmarkError):
            return line
        try:
            return self._replay(line)
        except BellmarkError as error:
            return BellmarkError(f"{line.place}: {error}")

    def _replay(self, line: MainLine) -> GameRecord:
        if line.size != self.size:
            raise BellmarkError(f"The game's board has size {line.size}, not {self.size}.")
        handicap = 0  # Some files write it as a run of Black's moves.
        for (side, vertex), (next_side, _) in zip(line.moves, line.moves[1:], strict=False):
            if side or next_side or vertex == "pass" or vertex in line.stones:
                break
            line.stones[vertex], handicap = 0, handicap + 1
        line = line._replace(moves=line.moves[handicap:])
        start = state = self.start_of(line)
        moves: list[str] = []
        for number, (side, vertex) in enumerate(line.moves, 1 + handicap):
            if self.player(state) != side and moves[-2:] != ["pass", "pass"]:
                state = self.play(state, "pass")
                moves.append("pass")
            if moves[-2:] == ["pass", "pass"] or self.repeats(state, vertex):
                break
            try:
                state = self.play(state, vertex)
            except BellmarkError as error:
                raise BellmarkError(f"Move {number}: {error}") from None
            moves.append(vertex)
        return GameRecord(start, tuple(moves), line.winner(), line.has_result())
