"""Speed at identical settings, compiling and memory: `python -m benchmarks.deep.costs [TASK ...]`.

Needs what `to_target` does, and `bellmark[atari]`. The method is in docs/benchmarks/deep.md.
"""

import sys
import tempfile

from benchmarks.deep.libraries import TRAINERS
from benchmarks.deep.settings import SAME_WORK
from benchmarks.deep.trials import compilations, in_new_process, replay_bytes, steady_speed
from benchmarks.timing import print_table

RATIOS = [
    ("bellmark", "SB3"),
    ("bellmark", "SBX"),
    ("bellmark", "rejax"),
    ("bellmark, Simulator", "rejax"),
]


def speed_row(task: str, found: dict[str, dict]) -> list:
    speeds = {library: found[library]["speed"] for library in TRAINERS}
    ratios = [speeds[own] / speeds[peer] for own, peer in RATIOS]
    return [task, *(f"{speed:,.0f}" for speed in speeds.values()), *ratios]


def answer_row(task: str, found: dict[str, dict]) -> list:
    own, sbx, sb3 = (1e6 * found[library]["answer"] for library in ("bellmark", "SBX", "SB3"))
    return [task, own, sbx, sb3, sb3 / own]


if __name__ == "__main__":
    found = {
        task: {library: in_new_process(steady_speed, library, task) for library in TRAINERS}
        for task in sys.argv[1:] or SAME_WORK
    }
    header = ["Steps a second", *TRAINERS, *(f"{own} ÷ {peer}" for own, peer in RATIOS)]
    print_table(header, map(speed_row, found, found.values()))
    header = ["One answer, µs", "bellmark", "SBX", "SB3", "SB3 ÷ bellmark"]
    print_table(header, map(answer_row, found, found.values()))
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as cache:
            first, second = (in_new_process(compilations, cache=cache)["count"] for _ in range(2))
        print(f"Programs compiled: {first} by a first run, {second} by a second.")
        print(f"A million Atari frames: {in_new_process(replay_bytes)['size'] / 1e9:.2f} GB.")
