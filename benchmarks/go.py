"""Whole games between `bellmark gtp` and GNU Go, and the engine against its clock. Needs gnugo."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Annotated

import typer

from benchmarks.timing import print_table

Ask = Callable[[str], str]

BELLMARK = [sys.executable, "-m", "bellmark", "gtp"]
GNU_GO_RULES = "--mode gtp --chinese-rules --positional-superko --capture-all-dead --never-resign"


@contextmanager
def engine(command: list[str], size: int) -> Iterator[Ask]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:

        def ask(line: str) -> str:
            assert run.stdout
            print(line, file=run.stdin, flush=True)
            answer = ""
            while (row := run.stdout.readline()).strip():
                answer += row
            if not answer.startswith("="):
                raise RuntimeError(f"{command[0]} answered {line!r} with {answer!r}")
            return answer[1:].strip()

        for line in (f"boardsize {size}", "clear_board", "komi 7.5"):
            ask(line)
        yield ask


def play_out(black: Ask, white: Ask) -> list[float]:
    """Play until two passes, and return the seconds of each move."""
    seconds, passes = [], 0
    for colour, mover, other in cycle([("b", black, white), ("w", white, black)]):
        began = time.perf_counter()
        move = mover(f"genmove {colour}")
        seconds.append(time.perf_counter() - began)
        other(f"play {colour} {move}")
        passes = passes + 1 if move.lower() == "pass" else 0
        if passes == 2:
            break
    return seconds


def against_gnu_go(
    program: str, size: int, level: int, simulations: int, games: int
) -> list[object]:
    wins = agreements = moves = 0
    for game in range(games):
        seed = ["--seed", str(game + 1)]
        with (
            engine([*BELLMARK, "--simulations", str(simulations), *seed], size) as ours,
            engine([program, *GNU_GO_RULES.split(), "--level", str(level), *seed], size) as theirs,
        ):
            moves += len(play_out(*(theirs, ours) if game % 2 else (ours, theirs)))
            winner = ours("final_score")[0]
            wins += winner == "BW"[game % 2]
            agreements += winner == theirs("final_score")[0]
    return [f"{size} × {size}", level, f"{simulations:,}", games, moves, wins, agreements]


def on_the_clock(size: int, main: int, period: int, stones: int) -> list[object]:
    settings = f"time_settings {main} {period} {stones}"
    with engine(BELLMARK, size) as timed, engine([*BELLMARK, "--simulations", "50"], size) as other:
        timed(settings)
        seconds = play_out(timed, other)[::2]
    return [f"{size} × {size}", f"`{settings}`", len(seconds), sum(seconds), max(seconds)]


def main(
    gnugo: str = "gnugo",
    clock: Annotated[bool, typer.Option("--clock", help="Time the replies instead.")] = False,
) -> None:
    if clock:
        header = ["Board", "Clock", "Moves", "Seconds in all", "Slowest move"]
        print_table(header, (on_the_clock(*row) for row in [(19, 10, 0, 0), (5, 0, 1, 1)]))
        return
    header = ["Board", "Level", "Simulations", "Games", "Moves", "Won", "Same winner"]
    rows = [(5, 10, 20_000, 10), (9, 10, 20_000, 10), (19, 1, 500, 2)]
    print_table(header, (against_gnu_go(gnugo, *row) for row in rows))


if __name__ == "__main__":
    typer.run(main)
