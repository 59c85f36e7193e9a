"""Time to a target score: `python -m benchmarks.deep.to_target RESULTS.jsonl [TASK ...]`.

Needs `bellmark[deep]`, stable-baselines3, sb3-contrib, sbx-rl, rejax, "gymnax<1", box2d and
pygame-ce. The method is in docs/benchmarks/deep.md. Each run is added to the results file as it
ends, and is not repeated. A task is named as in the table, such as ppo:CartPole-v1.
"""

import compileall
import json
import math
import statistics
import sys
from pathlib import Path

import bellmark
from benchmarks.deep.settings import TUNED, ZOO
from benchmarks.deep.trials import in_new_process, time_to_target
from benchmarks.timing import print_table

SEEDS = 5
# Seconds that a run may take. Raise a peer's to turn a bound into a figure.
OWN_LONGEST, USUAL_LONGEST = 120, 20
LONGEST = {"dqn:Acrobot-v1": 12, "ddpg:Pendulum-v1": 12, "ppo:LunarLander-v3": 30}
PEERS = [library for library in TUNED if library != "bellmark"]

Runs = dict[str, dict[int, dict]]  # of one task, by library and seed


def median_range(runs: dict[int, dict]) -> tuple[float, float]:
    """Return the least and the most that the median can be, given runs cut off or not made."""
    missing = SEEDS - len(runs)
    least = [run["seconds"] for run in runs.values()] + [0] * missing
    most = [run["seconds"] if run["reached"] else math.inf for run in runs.values()]
    return statistics.median(least), statistics.median(most + [math.inf] * missing)


def schedule(task: str) -> list[tuple[str, int]]:
    """Interleave the runs. The likeliest peer starts ahead, as its times bound the others'."""
    libraries = [library for library in TUNED if task in TUNED[library]]
    turns = [(library, seed) for seed in range(SEEDS) for library in libraries]
    return sorted(turns, key=lambda turn: turn[1] + 2.5 * (turn[0] in libraries[2:]))


def measured(task: str, path: Path) -> Runs:
    runs: Runs = {library: {} for library in TUNED if task in TUNED[library]}
    for run in map(json.loads, path.read_text().splitlines()):
        if run["task"] == task:
            runs[run["library"]][run["seed"]] = run
    longest = LONGEST.get(task, USUAL_LONGEST)
    for library, seed in schedule(task):
        limit = min(longest, *(median_range(runs[peer])[1] for peer in PEERS if peer in runs))
        if library == "bellmark":
            limit = OWN_LONGEST
        elif median_range(runs[library])[0] >= limit:
            continue
        if seed not in runs[library]:
            found = in_new_process(time_to_target, library, task, seed, limit)
            runs[library][seed] = run = dict(task=task, library=library, seed=seed) | found
            with path.open("a") as file:
                print(json.dumps(run), file=file)
    return runs


def cell(runs: dict[int, dict] | None) -> str:
    if runs is None:
        return "–"
    least, most = median_range(runs)
    if least == math.inf:
        return "not reached"
    if least < most:
        return f"≥ {least:.1f} s"
    steps = next(run["steps"] for run in runs.values() if run["seconds"] == least)
    return f"{least:.1f} s, {steps:,} steps"


def speed_up(runs: Runs) -> tuple[float, bool]:
    """Return the least that the ratio to the fastest peer can be, and whether it is exact."""
    least, most = min(median_range(runs[peer]) for peer in PEERS if peer in runs)
    own = median_range(runs["bellmark"])[1]
    return (least / own, least == most) if own < math.inf else (0.0, False)


def times(ratio: float, is_exact: bool) -> str:
    return f"{'' if is_exact else '≥ '}{ratio:.2f}×"


def rows(tasks: list[str], path: Path):
    found = []
    for task in tasks:
        runs = measured(task, path)
        found.append(speed_up(runs))
        reached = sum(run["reached"] for run in runs["bellmark"].values())
        cells = [cell(runs.get(library)) for library in TUNED]
        yield task, *cells, times(*found[-1]), f"{reached} of {SEEDS}"
    ratios, exact = zip(*found, strict=True)
    mean = math.prod(ratios) ** (1 / len(ratios))
    yield "Geometric mean", *[""] * len(TUNED), times(mean, all(exact)), ""


if __name__ == "__main__":
    results = Path(sys.argv[1])
    results.touch()
    compileall.compile_dir(Path(bellmark.__file__).parent, quiet=1)  # as pip did for the peers
    header = ["Task", *TUNED, "Fastest peer ÷ bellmark", "bellmark's seeds on target"]
    print_table(header, rows(sys.argv[2:] or list(ZOO), results))
