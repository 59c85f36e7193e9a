"""Time to a target score: `python -m benchmarks.deep.to_target RESULTS.jsonl [TASK ...]`.

Needs `bellmark[deep]`, stable-baselines3, sb3-contrib, sbx-rl, rejax, "gymnax<1", box2d, mujoco,
imageio and pygame-ce. The method is in docs/benchmarks/deep.md. Each run is added to the results
file as it ends, and is not repeated. A task is named as in the table, such as ppo:CartPole-v1.
"""

import argparse
import compileall
import json
import math
import statistics
from pathlib import Path

import bellmark
from benchmarks.deep.settings import LIKELY_FASTEST, TUNED, ZOO
from benchmarks.deep.trials import in_new_process, time_to_target
from benchmarks.timing import print_table


class Race:
    """The runs of one task, by library and seed. Those not in the results file are made."""

    def __init__(self, task: str, options: argparse.Namespace) -> None:
        self.task, self.options = task, options
        self.runs = {library: {} for library in TUNED if task in TUNED[library]}
        for run in map(json.loads, options.results.read_text().splitlines()):
            if run["task"] == task and run["seed"] < options.seeds:
                self.runs[run["library"]][run["seed"]] = run
        peers = [library for library in self.runs if library != "bellmark"]
        self.peers = sorted(peers, key=lambda peer: peer != LIKELY_FASTEST.get(task))

    def run(self) -> None:
        """Alternate bellmark with the likeliest peer, and then let each other peer challenge it."""
        first, *others = self.peers
        for seed in range(self.options.seeds):
            self._measure("bellmark", seed, self.options.longest)
            self._measure_peer(first, seed)
        for peer in others:
            for seed in range(self.options.seeds):
                if self._losses(peer) < self.options.losses:
                    self._measure_peer(peer, seed)

    def median_range(self, library: str) -> tuple[float, float]:
        """Return the least and the most that the median can be, given runs cut off or not made."""
        runs = self.runs[library].values()
        missing = self.options.seeds - len(runs)
        least = [run["seconds"] for run in runs] + [0] * missing
        most = [run["seconds"] if run["reached"] else math.inf for run in runs]
        return statistics.median(least), statistics.median(most + [math.inf] * missing)

    def fastest_peer(self) -> str:
        return min(self.peers, key=lambda peer: self.median_range(peer)[::-1])

    def speed_up(self) -> tuple[float, bool]:
        """Return the least that the ratio to the fastest peer can be, and whether it is exact."""
        least, most = self.median_range(self.fastest_peer())
        own = self.median_range("bellmark")[1]
        return (least / own, least == most) if own < math.inf else (0.0, False)

    def cell(self, library: str) -> str:
        if library not in self.runs:
            return "–"
        (least, most), runs = self.median_range(library), self.runs[library].values()
        if least == math.inf:
            return "not reached"
        if least == most:
            middle = min(runs, key=lambda run: abs(run["seconds"] - least))
            return f"{least:.1f} s, {middle['steps']:,} steps"
        if least > 0 or library == "bellmark":
            return f"≥ {least:.1f} s"
        return f"slower on {self._losses(library)} of {len(runs)}"

    def _limit(self) -> float:
        return min(self.options.longest, self.median_range(self.fastest_peer())[1])

    def _losses(self, peer: str) -> int:
        """Count the runs that were too slow, except where bad luck hid the faster pace."""
        fastest = self.fastest_peer()
        median, is_alike = self.median_range(fastest)[1], self._are_alike(peer, fastest)
        return sum(
            (run["seconds"] if run["reached"] else math.inf) > median
            and not (is_alike and run["ahead"])
            for run in self.runs[peer].values()
        )

    def _are_alike(self, peer: str, other: str) -> bool:
        """With the same settings, two libraries need as many steps on average, so pace decides."""
        return TUNED[peer][self.task] is TUNED[other][self.task]

    def _measure_peer(self, peer: str, seed: int) -> None:
        if self.median_range(peer)[0] >= self._limit():
            return
        rivals = [
            run["marks"]
            for other in self.peers[: self.peers.index(peer)]
            if self._are_alike(peer, other)
            for run in self.runs[other].values()
        ]
        self._measure(peer, seed, self._limit(), max(rivals, key=len, default=()))

    def _measure(self, library: str, seed: int, limit: float, rival=()) -> None:
        if seed not in self.runs[library]:
            found = in_new_process(time_to_target, library, self.task, seed, limit, rival)
            run = dict(task=self.task, library=library, seed=seed) | found
            self.runs[library][seed] = run
            with self.options.results.open("a") as file:
                print(json.dumps(run), file=file)


def times(ratio: float, is_exact: bool) -> str:
    return f"{'' if is_exact else '≥ '}{ratio:.2f}×"


def rows(options: argparse.Namespace):
    found = []
    for task in options.tasks or ZOO:
        race = Race(task, options)
        race.run()
        found.append(race.speed_up())
        reached = sum(run["reached"] for run in race.runs["bellmark"].values())
        yield task, *map(race.cell, TUNED), times(*found[-1]), f"{reached} of {options.seeds}"
    ratios, exact = zip(*found, strict=True)
    mean = math.prod(ratios) ** (1 / len(ratios))
    yield "Geometric mean", *[""] * len(TUNED), times(mean, all(exact)), ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("tasks", nargs="*", metavar="TASK")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--longest", type=float, default=180, help="seconds that a run may take")
    parser.add_argument("--losses", type=int, default=1, help="slower runs that rule a peer out")
    options = parser.parse_intermixed_args()
    if unknown := set(options.tasks) - set(ZOO):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(ZOO)}")
    options.results.touch()
    compileall.compile_dir(Path(bellmark.__file__).parent, quiet=1)  # as pip did for the peers
    header = ["Task", *TUNED, "Fastest peer ÷ bellmark", "bellmark's seeds on target"]
    print_table(header, rows(options))
