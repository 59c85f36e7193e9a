"""The gap between the bounds against time, on published POMDP files, beside SARSOP's.

    python -m benchmarks.hidden_state FOLDER [MODEL ...]

FOLDER holds the .pomdp files. Reading a file is not timed, as it was not for SARSOP.
"""

import resource
import sys
import time
from pathlib import Path

import bellmark as bm
from benchmarks.timing import print_table

# SARSOP's bounds after 30 s on one core.
HARD = {
    "Hallway": (0.992369, 1.20917),
    "Hallway2": (0.345295, 0.90741),
    "TagAvoid": (-6.20107, -1.92051),
    "tiger-grid": (2.24505, 2.53403),
    "network": (293.185, 293.319),
    "rock_sample_5_4.v2": (32.6868, 37.4081),
    "aloha.10": (535.072, 544.826),
    "pentagon": (0.653641, 0.827328),
    "machine": (521.013, 645.815),
}
# SARSOP's bounds once they are within 0.001.
SMALL = {
    "Tiger": (19.3711, 19.3721),
    "1d": (1.26034, 1.26133),
    "4x3.95": (1.88988, 1.89085),
    "cheese.95": (3.48525, 3.48624),
    "shuttle.95": (32.889, 32.8897),
    "paint.95": (3.29358, 3.29456),
    "heavenhell": (8.64099, 8.64188),
    "loadunload": (4.56267, 4.56331),
}
SECONDS = (0.3, 1, 3, 10)


def timed(model, seconds):
    began = time.perf_counter()
    solution = bm.solve(model, seconds=seconds, tolerance=0.001)
    return solution, time.perf_counter() - began


def hard_row(folder, name):
    """Each gap comes from a solve of its own, so that it is a proved one."""
    model, (lower, upper) = bm.from_pomdp(folder / f"{name}.pomdp"), HARD[name]
    solutions = [timed(model, seconds)[0] for seconds in SECONDS]
    lowers = [f"{each:.6g}" for each in (solutions[2].lower, solutions[3].lower, lower)]
    return name, *(each.error_bound for each in solutions), upper - lower, *lowers


def bounds_row(name, model, seconds):
    solution, taken = timed(model, seconds)
    return name, f"{solution.lower:.6g}", f"{solution.upper:.6g}", solution.error_bound, taken


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, chosen = Path(sys.argv[1]), sys.argv[2:] or ["rock-sample", *SMALL, *HARD]
    for name in ("tiger", "rock-sample"):  # Load the compiled code.
        timed(bm.problem(name), 1)
    header = ["Model", "Lower", "Upper", "Gap", "Seconds"]
    if "rock-sample" in chosen:
        print_table(header, [bounds_row("RockSample(7, 8)", bm.problem("rock-sample"), 4.5)])
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB\n")
    others = [name for name in chosen if name not in (*HARD, "rock-sample")]
    print_table(
        header, (bounds_row(name, bm.from_pomdp(folder / f"{name}.pomdp"), 3) for name in others)
    )
    gaps = [*(f"Gap at {seconds} s" for seconds in SECONDS), "SARSOP's at 30 s"]
    print_table(
        ["Model", *gaps, "Lower at 3 s", "at 10 s", "SARSOP's at 30 s"],
        (hard_row(folder, name) for name in chosen if name in HARD),
    )


if __name__ == "__main__":
    main()
