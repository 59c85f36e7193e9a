"""The time from the start of a process until a learner's policy passes a test."""

import statistics

from benchmarks.deep.trials import clock, finish, in_new_process

HEADER = [
    "Learner",
    "Time",
    "To the first test",
    "Each seed: seconds (steps)",
    "Time ÷ the first's",
]


def stopwatch(passes, limit):
    """Return `checkpoint(steps, *policy)`, which ends the process on a pass or after `limit` s.

    The time that `passes(steps, *policy)` takes is left out.
    """
    testing, times = 0.0, []

    def checkpoint(steps, *policy):
        nonlocal testing
        paused = clock()
        times.append(paused - testing)
        if (has_passed := bool(passes(steps, *policy))) or times[-1] > limit:
            finish(reached=has_passed, seconds=times[-1], first=times[0], steps=steps)
        testing += clock() - paused

    return checkpoint


def race(trial, learners, seeds, limit, *arguments):
    """Yield a row for each learner, from `trial(learner, seed, limit, *arguments)`."""
    runs = {learner: [] for learner in learners}
    for seed in range(seeds):
        for learner, done in runs.items():
            if sum(not run["reached"] for run in done) <= seeds / 2:  # The median is still open.
                done.append(in_new_process(trial, learner, seed, limit, *arguments))
    first, is_first_exact = _median(runs[learners[0]])
    for learner, done in runs.items():
        seconds, is_exact = _median(done)
        bound = "" if is_exact else "≥ "
        ratio = f"{bound}{seconds / first:.1f}×" if is_first_exact else "-"
        start = statistics.median(run["first"] for run in done)
        yield (
            learner,
            f"{bound}{seconds:.2f} s",
            f"{start:.2f} s",
            ", ".join(map(_cell, done)),
            ratio,
        )


def warm_up(trial, learners, *arguments):
    """Let Python cache the bytecode of everything that the learners import."""
    for learner in learners:
        in_new_process(trial, learner, 0, 0, *arguments)


def _median(runs):
    """Return the median time, and whether it stands however long the stopped runs would take."""
    low = statistics.median_low(run["seconds"] for run in runs)
    high = statistics.median_low(run["seconds"] if run["reached"] else float("inf") for run in runs)
    return low, low == high


def _cell(run) -> str:
    return f"{'' if run['reached'] else '> '}{run['seconds']:.1f} ({run['steps'] / 1000:.0f}k)"
