"""Check and time every deep learner and AlphaZero on a GPU: `python -m benchmarks.deep.gpu`.

Needs `bellmark[deep]` and JAX for the GPU. It ends within eight minutes, and its exit status is 1
unless every case reached its target. The method is in docs/benchmarks/gpu.md.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import bellmark as bm
from benchmarks.deep.bits import Bits
from benchmarks.deep.simulators import CartPole, Pendulum
from benchmarks.timing import print_table

TOTAL_SECONDS = 470
MIN_POINTS = 3  # so that a speed can be measured after compiling
RESERVED_SECONDS = 15  # for each case that is still to come, so that a slow one cannot starve them


class Recall(gymnasium.Env):
    """It shows a sign once, and pays 1 for naming it five steps later. Guessing scores 0.5."""

    observation_space, action_space = Box(-1, 1, (2,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.answer - 1, 0]), {}

    def step(self, action):
        self.time += 1
        done = self.time == 6
        return (
            np.float32([0, self.time == 5]),
            float(done and action == self.answer),
            done,
            False,
            {},
        )


class Spot(gymnasium.Env):
    """An Atari-sized screen shows a square. Naming its quarter pays 1. Guessing scores 0.25."""

    observation_space, action_space = Box(0, 255, (4, 84, 84), np.uint8), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(4))
        top, left = 42 * np.array(divmod(self.answer, 2)) + self.np_random.integers(30, size=2)
        self.screen = np.zeros((4, 84, 84), np.uint8)
        self.screen[:, top : top + 12, left : left + 12] = 255
        return self.screen, {}

    def step(self, action):
        return self.screen, float(action == self.answer), True, False, {}


def balancing_log() -> bm.Dataset:
    """Return a log of a rule that balances CartPole, with a random action at half of the steps."""

    def rule(observation):
        return int(np.dot(observation, [0.1, 0.5, 5, 1.5]) > 0)

    return bm.Dataset.record("CartPole-v1", rule, steps=20_000, exploration=0.5, seed=0)


def on_cart_pole(policy: Any) -> float:
    return bm.evaluate("CartPole-v1", policy, episodes=20, seed=1).mean


def against_random(policy: Any) -> float:
    return bm.match(bm.problem("tic-tac-toe"), policy, "random", games=200, seed=1).score


class Case(NamedTuple):
    algorithm: str
    problem: Callable[[], Any]
    target: float
    steps: int  # at most
    points: int  # at which it is scored
    score: Callable[[Any], float] | None = None  # of a policy, if `learn` cannot play episodes


def given(problem: Any) -> Callable[[], Any]:
    return lambda: problem


CART_POLE, PENDULUM = given("CartPole-v1"), given("Pendulum-v1")
CASES = {
    "alphazero": Case("alphazero", given("tic-tac-toe"), 0.88, 30_000, 10, against_random),
    "ppo": Case("ppo", CART_POLE, 475, 102_400, 25),
    "a2c": Case("a2c", CART_POLE, 400, 204_800, 50),
    "trpo": Case("trpo", CART_POLE, 475, 102_400, 25),
    "dqn": Case("dqn", CART_POLE, 400, 102_400, 25),
    "sac": Case("sac", PENDULUM, -250, 20_480, 20),
    "td3": Case("td3", PENDULUM, -250, 20_480, 20),
    "ddpg": Case("ddpg", PENDULUM, -250, 20_480, 20),
    "d4pg": Case("d4pg", PENDULUM, -250, 20_480, 20),
    "ppo-compiled": Case("ppo", CartPole, 475, 102_400, 25),
    "sac-compiled": Case("sac", Pendulum, -250, 20_480, 20),
    "ppo-memory": Case("ppo:recurrent=true", given(Recall), 0.95, 102_400, 25),
    "dqn-hindsight": Case("dqn:hindsight=true", given(partial(Bits, 12)), -8, 102_400, 25),
    "dqn-pixels": Case("dqn:warm_up=512,capacity=20000", given(Spot), 0.95, 20_480, 20),
    "ppo-pixels": Case("ppo", given(Spot), 0.95, 40_960, 20),
    "bc": Case("bc", balancing_log, 475, 20_000, 10, on_cart_pole),
    "iql": Case("iql", balancing_log, 475, 20_000, 10, on_cart_pole),
}


def run_case(case: Case, seed: int) -> None:
    """Learn until the target, and print a line of JSON at each evaluation point."""
    scores = []

    def report(point: bm.Checkpoint) -> bool:
        scores.append(point.score if case.score is None else case.score(point.policy))
        print(json.dumps([time.time(), point.step, scores[-1]]), flush=True)
        return len(scores) >= MIN_POINTS and scores[-1] >= case.target

    options = dict(steps=case.steps, checkpoints=case.points, seed=seed, callback=report)
    if case.algorithm != "alphazero":
        options["discount"] = 0.99
    if case.score is None:
        options["evaluation_episodes"] = 20
    bm.learn(case.problem(), case.algorithm, **options)


def measure(name: str, seed: int, limit: float) -> list:
    """Run a case in a new process, with no compiled programs, and return its row of the table."""
    command = [sys.executable, "-m", __spec__.name, name, f"--seed={seed}", "--in-process"]
    began, failure = time.time(), "missed"
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        variables = os.environ | {"BELLMARK_CACHE_DIR": cache}
        try:
            subprocess.run(command, env=variables, stdout=output, timeout=limit, check=True)
        except subprocess.TimeoutExpired:
            failure = "out of time"
        except subprocess.CalledProcessError:  # Its traceback has gone to the standard error.
            failure = "error"
        output.seek(0)
        points = [json.loads(line) for line in output if line.startswith("[")]
    target = CASES[name].target
    if not points:
        return [name, failure, target, *["-"] * 5]
    (first_time, first_step, _), (last_time, steps, score) = points[0], points[-1]
    speed = f"{(steps - first_step) / (last_time - first_time):,.0f}" if len(points) > 1 else "-"
    result = "passed" if score >= target and failure == "missed" else failure
    return [name, result, target, score, f"{steps:,}", first_time - began, last_time - began, speed]


def find_device() -> tuple[str, str]:
    """Return JAX's platform and a description. Another process asks, so as not to hold the GPU."""
    code = "import jax; it = jax.devices()[0]; print(it.platform, it.device_kind, jax.__version__)"
    text = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)
    platform, *kind, version = text.split()
    return platform, f"{' '.join(kind)}, with JAX {version}"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--cpu", action="store_true", help="run on the CPU, to compare or to test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--in-process", action="store_true", help="run here, with no time limit")
    arguments, deadline = parser.parse_args(), time.time() + TOTAL_SECONDS
    names = arguments.cases or list(CASES)
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"There is no case {unknown[0]}. The cases are {', '.join(CASES)}.")
    if arguments.cpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
    if arguments.in_process:
        for name in names:
            run_case(CASES[name], arguments.seed)
        return
    platform, description = find_device()
    if platform == "cpu" and not arguments.cpu:
        sys.exit("JAX finds no GPU. Install JAX for yours, or pass --cpu.")
    print(f"On {description}.\n")
    results = []

    def row(place: int, name: str) -> list:
        limit = deadline - time.time() - RESERVED_SECONDS * (len(names) - 1 - place)
        results.append(measure(name, arguments.seed, limit))
        return results[-1]

    header = ["Case", "Result", "Target", "Score", "Steps", "First point, s", "All, s", "Steps/s"]
    print_table(header, map(row, range(len(names)), names))
    passed = sum(result == "passed" for _, result, *_ in results)
    print(f"{passed} of {len(names)} passed, in {time.time() - deadline + TOTAL_SECONDS:.0f} s.")
    sys.exit(passed < len(names))


if __name__ == "__main__":
    main()
