"""What a UCI `go` line asks for, and how much of the clock a move may take."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_NUMBERED = ("wtime", "btime", "winc", "binc", "movestogo", "depth", "nodes", "mate", "movetime")
_KEYWORDS = (*_NUMBERED, "perft", "infinite", "ponder", "searchmoves")
_NUMBER = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]*)?")
_USUAL_MOVES_TO_GO = 25
_SECONDS_WITH_NO_LIMIT = 1.0


class Allowance(NamedTuple):
    """Seconds, or None for no limit."""

    enough: float | None  # After this, no deeper search is begun.
    most: float | None


@dataclass
class Go:
    numbers: dict[str, int] = field(default_factory=dict)
    moves: list[str] = field(default_factory=list)
    is_infinite: bool = False
    is_pondering: bool = False
    ignored: list[str] = field(default_factory=list)

    def count(self, name: str) -> int | None:
        return max(self.numbers[name], 1) if name in self.numbers else None

    def allowance(self, side: int, overhead_seconds: float) -> Allowance:
        seconds = {name: max(number, 0) / 1000 for name, number in self.numbers.items()}
        fixed, left = seconds.get("movetime"), seconds.get("wb"[side] + "time")
        if self.is_infinite:
            return Allowance(None, None)
        if left is None:
            has_limit = any(name in self.numbers for name in ("movetime", "depth", "nodes", "mate"))
            return Allowance(None, fixed if has_limit else _SECONDS_WITH_NO_LIMIT)
        safe = 0.7 * max(left - overhead_seconds, 0)
        if fixed is not None:
            return Allowance(None, min(fixed, safe))
        moves = min(max(self.numbers.get("movestogo", 0), 0) or 99, _USUAL_MOVES_TO_GO)
        gained = (moves - 1) * seconds.get("wb"[side] + "inc", 0)
        share = max(left + gained - moves * overhead_seconds, safe / 4) / moves
        return Allowance(0.6 * share, min(2.5 * share, safe))


def read_go(words: list[str]) -> Go:
    """Read what follows `go`. As the protocol asks, words that make no sense are passed over."""
    go, keyword = Go(), ""
    for word in words:
        if word in _KEYWORDS:
            keyword = word
            go.is_infinite |= word == "infinite"
            go.is_pondering |= word == "ponder"
        elif keyword == "searchmoves":
            go.moves.append(word)
        elif keyword in (*_NUMBERED, "perft") and _NUMBER.fullmatch(word):
            go.numbers[keyword], keyword = int(word.partition(".")[0]), ""
        else:
            go.ignored.append(word)
    return go
