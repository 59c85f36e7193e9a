"""Standard input and output, for a command that answers line by line."""

import sys
from collections.abc import Iterator


def input_lines() -> Iterator[str]:
    # Not `sys.stdin` itself: a stray byte must not end the dialogue.
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as lines:
        yield from lines


def reply(text: str) -> None:
    print(text.encode("ascii", "backslashreplace").decode(), flush=True)
