"""`bellmark uci`."""

import sys


def command() -> None:
    """Be a chess engine, speaking UCI on standard input and output."""
    from bellmark.games.chess.uci import serve

    # Not `sys.stdin` itself: a stray byte must not stop the engine.
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as lines:
        serve(lines, _write)


def _write(line: str) -> None:
    print(line.encode("ascii", "backslashreplace").decode(), flush=True)
