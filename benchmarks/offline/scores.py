"""Offline learning against d3rlpy: `python -m benchmarks.offline.scores RESULTS.jsonl`.

Needs `bellmark[deep]`, d3rlpy and box2d. The method is in docs/benchmarks/logs.md. Each run is
added to the results file as it ends, and is not repeated.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import numpy as np
from gymnasium.spaces import Discrete

from benchmarks.offline.logs import QUALITIES, TASKS, load
from benchmarks.offline.trials import PARTS, SCORED_PARTS, UPDATES
from benchmarks.timing import print_table

_ARRAYS = "observations", "actions", "rewards", "next_observations", "terminated", "truncated"
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"], "1")


def peers(task: str) -> list[str]:
    is_discrete = isinstance(load(task, "expert").action_space, Discrete)
    return ["DiscreteCQL"] if is_discrete else ["IQL", "TD3+BC", "CQL"]


def run_trial(job: tuple, core: int) -> dict:
    task, quality, library, seed, updates = job
    dataset = load(task, quality)
    with tempfile.TemporaryDirectory() as folder:  # It is also the empty compile cache.
        np.savez(path := f"{folder}/log.npz", **{name: getattr(dataset, name) for name in _ARRAYS})
        order = json.dumps([core, library, task, path, seed, updates])
        child = subprocess.run(
            [sys.executable, "-m", "benchmarks.offline.trials", order],
            env=os.environ | _ONE_THREAD | {"BELLMARK_CACHE_DIR": folder},
            capture_output=True,
            text=True,
        )
    if child.returncode:
        raise RuntimeError(f"{job} failed:\n{child.stderr}")
    return json.loads(child.stdout.splitlines()[-1])


def measure(jobs: list[tuple], path: Path, workers: int) -> dict[tuple, dict]:
    path.touch()
    results = {tuple(it["job"]): it for it in map(json.loads, path.read_text().splitlines())}
    cores = SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[:workers]:
        cores.put(core)

    def run(job: tuple) -> None:
        core = cores.get()
        try:
            results[job] = run_trial(job, core) | {"job": job}
        finally:
            cores.put(core)
        with path.open("a") as file:
            print(json.dumps(results[job]), file=file)

    with ThreadPoolExecutor(cores.qsize()) as pool:
        list(pool.map(run, [job for job in jobs if job not in results]))
    return results


def normalised(jobs: list[tuple], results: dict[tuple, dict]) -> dict[tuple, dict]:
    """Return [checkpoints, (score, seconds)] by log and library, as means over the seeds."""
    found = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        found[job[:2]][job[2]].append(
            [(scaled(job[0], score), seconds) for score, seconds in results[job]["results"]]
        )
    return {log: {name: np.mean(it, 0) for name, it in runs.items()} for log, runs in found.items()}


def scaled(task: str, score: float) -> float:
    low, high = (logged_return(task, it) for it in ("random", "expert"))
    return 100 * (score - low) / (high - low)


@cache
def logged_return(task: str, quality: str) -> float:
    return load(task, quality).returns()[:-1].mean()  # The last episode may be unfinished.


def best_peer(runs: dict, checkpoint: int = -1) -> tuple[float, float]:
    peers = (tuple(it[checkpoint]) for name, it in runs.items() if name != "bellmark")
    return max(peers, key=lambda it: (it[0], -it[1]), default=(np.nan, np.nan))


def rows_by_log(logs: dict[tuple, dict]):
    for (task, quality), runs in logs.items():
        cells = [cell(*runs[library][-1]) if library in runs else "–" for library in UPDATES]
        yield task, quality, f"{scaled(task, logged_return(task, quality)):.0f}", *cells


def rows_of_means(logs: dict[tuple, dict]):
    (halfway, _), (score, own_seconds) = np.mean([it["bellmark"] for it in logs.values()], axis=0)
    yield "bellmark, after 50% of its updates", f"{halfway:.1f}", "", ""
    yield "bellmark", f"{score:.1f}", f"{own_seconds:.1f}", "1×"
    for checkpoint, parts in enumerate(SCORED_PARTS):
        score, seconds = np.mean([best_peer(runs, checkpoint) for runs in logs.values()], axis=0)
        name = f"d3rlpy's best, after {parts / PARTS:.0%} of its updates"
        yield name, f"{score:.1f}", f"{seconds:.1f}", f"{seconds / own_seconds:.1f}×"


def cell(score: float, seconds: float) -> str:
    return f"{score:.0f} in {seconds:.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--qualities", nargs="+", choices=QUALITIES, default=QUALITIES)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2, help="Runs at a time, one on each core.")
    parser.add_argument("--peer-updates", type=float, default=1, help="A multiple of the usual.")
    parser.add_argument("--alone", action="store_true", help="Leave out d3rlpy.")
    options = parser.parse_args()
    scales = dict.fromkeys(UPDATES, options.peer_updates) | {"bellmark": 1}
    jobs = [
        (task, quality, library, seed, round(UPDATES[library] * scales[library]))
        for task in options.tasks
        for quality in options.qualities
        for library in ["bellmark", *([] if options.alone else peers(task))]
        for seed in range(options.seeds)
    ]
    logs = normalised(jobs, measure(jobs, options.results, options.workers))
    print_table(["Task", "Log", "Its score", *UPDATES], rows_by_log(logs))
    print_table(["Mean over the logs", "Score", "Seconds", "Time ratio"], rows_of_means(logs))
