"""`bellmark compare` on one core and on two, from the start of the process to its end.

python -m benchmarks.cores [--scale FRACTION] [CASE ...]        (Linux)
"""

import argparse
import os
import subprocess
import sys
import time


def arms() -> object:
    import bellmark as bm

    return bm.bernoulli_arms([0.3 + 0.02 * arm for arm in range(10)])


# The problem, the algorithms, the seeds and the steps.
CASES = {
    "tabular": ("inventory", "q-learning,sarsa", 10, 10_000_000),
    "tabular-short": ("inventory", "q-learning,sarsa", 100, 100_000),
    "tabular-environment": ("FrozenLake-v1 --discount 0.99", "q-learning,sarsa", 10, 100_000),
    "bandit": (f"{__file__}:arms", "ucb1,thompson", 2_000, 12_000),
    "deep-environment": ("CartPole-v1 --discount 0.99", "ppo", 10, 200_000),
    "deep-model": ("replacement", "ppo,dqn", 10, 50_000),
}


def compared(case: str, scale: float, cores: list[int]) -> tuple[float, str]:
    """Return the seconds that the command took, and what it printed."""
    problem, algorithms, seeds, steps = CASES[case]
    words = f"{problem} --algorithm {algorithms} --seeds {seeds} --steps {steps * scale:.0f} --json"
    command = [sys.executable, "-m", "bellmark", "compare", *words.split()]
    os.sched_setaffinity(0, cores)
    began = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - began, printed


def main() -> None:
    from benchmarks.timing import print_table  # The command runs this file too, for `arms`.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--scale", type=float, default=1, help="of the steps")
    arguments, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))[:2]

    def row(case: str) -> list[object]:
        one, alone = compared(case, arguments.scale, cores[:1])
        two, shared = compared(case, arguments.scale, cores)
        return [case, one, two, one / two, "yes" if alone == shared else "NO"]

    header = ["Case", "One core, s", "Two cores, s", "Ratio", "Same result"]
    print_table(header, map(row, arguments.cases))


if __name__ == "__main__":
    main()
