"""The recorded games that AlphaZero starts from."""

import os
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.record import GameRecord, skip_bad_records
from bellmark.core.game.training_examples import Examples
from bellmark.core.results.match import Match
from bellmark.core.system.paths import expand_path
from bellmark.core.system.progress import Progress
from bellmark.search.compilation import compile_game
from bellmark.search.encoded_position import recorded_examples

_SUFFIXES = ".pgn", ".sgf"


def recorded_positions(game: Game, source: Any, size: int) -> Generator[Examples, None, None]:
    """Yield the positions of whole games, about `size` at a time."""
    form, parts, held, total = compile_game(game), [], 0, 0
    with Progress("Learning from recorded games") as progress:
        for record in skip_bad_records(_records(game, source)):
            parts.append(recorded_examples(game, form, record))
            held, total = held + len(record.moves), total + len(record.moves)
            progress.update(None, f"{total:,} recorded moves")
            if held >= size:
                yield Examples.concatenate(parts)
                parts, held = [], 0
    if not total:
        raise BellmarkError("The recorded games have no moves to learn from.")
    if held:
        yield Examples.concatenate(parts)


def _records(game: Game, source: Any) -> Iterator[GameRecord | BellmarkError]:
    if isinstance(source, GameRecord):
        yield source
    elif isinstance(source, Match):
        yield from source.games
    elif isinstance(source, str | os.PathLike):
        for path in _files(expand_path(source)):
            try:
                yield from game.read_games(path)
            except BellmarkError as error:
                if not path.is_file():
                    raise
                yield error  # Collections often have one game in each file.
    elif isinstance(source, Iterable):
        for part in source:
            yield from _records(game, part)
    else:
        raise BellmarkError(
            f"{source!r} is not a recorded game. Give PGN or SGF files, a Match, or GameRecords."
        )


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [it for it in path.rglob("[!.]*") if it.suffix.lower() in _SUFFIXES]
    if not found:
        raise BellmarkError(f"The folder {path} has no {' or '.join(_SUFFIXES)} file in it.")
    return sorted(found)
