"""Reading recorded games in Portable Game Notation."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellmark.core.errors import BellmarkError
from bellmark.core.game_record import GameRecord
from bellmark.games.chess.fen import START, read_fen
from bellmark.games.chess.game import Chess
from bellmark.games.chess.moves import is_cut_short
from bellmark.games.chess.notation import after, coordinates, quoted, read_move

_WINNERS = {"1-0": 0, "0-1": 1, "1/2-1/2": None, "½-½": None}
_ORDINARY_VARIANTS = ("", "standard", "chess", "normal", "from position")
_TOKEN = re.compile(
    r"""
      (?P<tag> \[ \s* \w+ \s+ " (?: [^"\\] | \\. | "(?!\s*\]) )* " \s* \] )
    | (?P<comment> \{ [^}]* \}? )
    | ;.* | \$\d+ | e\.p\. | \d*[.…]+ | [-+=!?±∓∞/]+ (?<!--) (?=[\s)]|$)
    | (?P<word> [()*] | [^\s(){;$.]+ )
    """,
    re.VERBOSE,
)


def read_pgn(path: Path) -> Iterator[GameRecord]:
    """Yield the main line of each game. Comments, variations and other tags are passed over.

    If the players went on after a draw could be claimed, the moves stop there and the result stays.
    """
    try:
        # Old files have Latin-1 in names and comments, which are not used.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from _games(_main_line(file, path), path)
    except OSError as error:
        raise BellmarkError(f"Cannot read {path}: {error.strerror}.") from None


def _main_line(lines: Iterable[str], path: Path) -> Iterator[tuple[int, str]]:
    """Yield the tags, moves and results, each with the number of its line."""
    comment_line = 0
    variation_lines: list[int] = []
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise BellmarkError(f"{path} is not UTF-8 text. Unpack it, or save it again as UTF-8.")
        if comment_line and line.startswith('[Event "'):
            break
        if comment_line:
            line = "{" + line
        elif line.startswith("%"):
            continue
        # Files that were joined keep their byte order marks, and old ones end in Ctrl-Z.
        for token in _TOKEN.finditer(line.strip("\ufeff\x1a").replace("–", "-")):
            if token["comment"]:
                comment_line = 0 if token[0].endswith("}") else comment_line or number
            elif token[0] == "(":
                variation_lines.append(number)
            elif token[0] == ")" and variation_lines:
                variation_lines.pop()
            elif token.lastgroup and not variation_lines:
                yield number, token[0]
    if comment_line:
        raise BellmarkError(
            f"{path}:{comment_line}: a comment opens here with {{ and never closes."
        )
    if variation_lines:
        raise BellmarkError(
            f"{path}:{variation_lines[0]}: a variation opens here and never closes."
        )


def _games(tokens: Iterable[tuple[int, str]], path: Path) -> Iterator[GameRecord]:
    game, count = _Recording(), 0
    for line, token in tokens:
        try:
            if token.startswith("[") and game.is_complete_before(token):
                yield game.record("*")
                game, count = _Recording(), count + 1
            if token in _WINNERS or token == "*":
                yield game.record(token)
                game, count = _Recording(), count + 1
            elif token.startswith("["):
                game.add_tag(token)
            elif not token.isdecimal():
                game.add_move(token)
        except BellmarkError as error:
            raise BellmarkError(f"{path}:{line}, game {count + 1}: {error}") from None
    if game.tags or game.has_moves:
        yield game.record("*")
    elif not count:
        raise BellmarkError(f"{path} has no games in it.")


class _Recording:
    """One game, as far as it has been read."""

    def __init__(self) -> None:
        self.tags: dict[str, str] = {}
        self.has_moves = False
        self._start = self._position = read_fen(START)
        self._moves: list[str] = []
        self._is_drawn = False

    def is_complete_before(self, tag: str) -> bool:
        return self.has_moves or (tag.startswith("[Event ") and "event" in self.tags)

    def add_tag(self, tag: str) -> None:
        parts = re.fullmatch(r'\[\s*(\w+)\s+"(.*)"\s*\]', tag)
        if parts is None:
            raise BellmarkError(f'{quoted(tag)} does not begin a tag such as [Result "1-0"].')
        name, value = parts[1].casefold(), parts[2].strip()
        self.tags[name] = value
        if name == "variant" and value.casefold() not in _ORDINARY_VARIANTS:
            raise BellmarkError(f"The variant is {quoted(value)}. Only ordinary chess can be read.")
        if name == "fen":
            self._start = self._position = read_fen(value)

    def add_move(self, text: str) -> None:
        move = read_move(self._position, text)
        self.has_moves = True
        self._is_drawn = self._is_drawn or is_cut_short(self._position)
        if not self._is_drawn:
            self._moves.append(coordinates(move))
        self._position = after(self._position, move)

    def record(self, mark: str) -> GameRecord:
        """Return the game. Its result is the closing mark's, the tag's or else the board's."""
        chess, tag = Chess(), self.tags.get("result", "*")
        winners = {_WINNERS[result] for result in (mark, tag) if result in _WINNERS}
        if len(winners) > 1:
            raise BellmarkError(f"The Result tag says {tag}, but the moves end in {mark}.")
        end = chess.unpack(self._position)
        if not winners and chess.ending(end):
            winners = {chess.winner(end)}
        winner = next(iter(winners), None)
        return GameRecord(chess.unpack(self._start), tuple(self._moves), winner, bool(winners))
