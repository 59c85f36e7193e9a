"""Each public feature at a usual size and at ten times that, through Python and the command.

    python -m benchmarks.features [FEATURE ...]

A feature has a process of its own, and its time is the better of two calls. The command is timed as
a whole process, and must not compile twice.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import bellmark as bm
from benchmarks.timing import best_seconds, print_table

FEATURES = {}


def feature(unit, usual):
    """List a function that makes the inputs for a size, and returns a call and a command."""

    def listed(prepare):
        FEATURES[prepare.__name__.replace("_", "-")] = prepare, unit, usual
        return prepare

    return listed


def random_table(rows, path="table.csv"):
    import polars as pl

    random, row = np.random.default_rng(0), np.arange(rows)
    columns = dict(
        state=row // 20, action=row // 5 % 4, next_state=random.integers(rows // 20, size=rows)
    )
    frame = pl.DataFrame(dict(columns, probability=0.2, reward=random.random(rows).round(3)))
    (frame.write_csv if path.endswith("csv") else frame.write_excel)(path)
    return path


def solving(rows, option, **objective):
    path = random_table(rows)
    return lambda: bm.solve(path, **objective), f"solve {path} {option}"


def learning(problem, algorithm, steps):
    return (
        lambda: bm.learn(problem, algorithm, steps=steps, seed=0, discount=0.99).curve,
        f"learn {problem} --algorithm {algorithm} --steps {steps} --seed 0 --discount 0.99",
    )


@feature("rows", 100_000)
def solve_table(rows):
    return solving(rows, "--discount 0.99", discount=0.99)


@feature("rows", 100_000)
def solve_average(rows):
    return solving(rows, "--average", average=True)


@feature("steps", 100)
def solve_horizon(steps):
    return solving(100_000, f"--horizon {steps}", horizon=steps)


@feature("rows", 5_000)
def solve_workbook(rows):
    path = random_table(rows, "table.xlsx")
    return lambda: bm.solve(path, discount=0.99), f"solve {path} --discount 0.99"


@feature("cells", 20_000)
def solve_map(cells):
    side = round(cells**0.5)
    marks = np.random.default_rng(0).choice([".", "#"], (side, side), p=[0.85, 0.15])
    marks[side // 2, side // 2] = "G"
    np.savetxt("floor.maze", marks, "%s", "")
    return lambda: bm.solve(bm.from_map("floor.maze", slip=0.1)), "solve floor.maze --slip 0.1"


@feature("rows", 20_000)
def solve_logs(rows):
    model = bm.from_table(random_table(1_000), discount=0.95)
    at_random = bm.evaluate(model, np.full((50, 4), 0.25))
    at_random.sample(rows // 100, seed=0, max_steps=100).write_csv("log.csv")
    return (
        lambda: bm.resample(bm.solve(bm.from_logs("log.csv"), discount=0.95)),
        "solve --logs log.csv --discount 0.95",
    )


@feature("rows", 100_000)
def evaluate(rows):
    path = random_table(rows)
    bm.export(bm.solve(path, discount=0), "greedy.csv")
    return (
        lambda: bm.evaluate(path, "greedy.csv", discount=0.99).regret,
        f"evaluate {path} --policy greedy.csv --discount 0.99",
    )


@feature("settings", 10)
def sweep(settings):
    return lambda: bm.sweep("inventory", lost_sale_cost=np.linspace(2, 20, settings)), None


@feature("steps", 1_000_000)
def learn_model(steps):
    return learning("inventory", "q-learning", steps)


@feature("steps", 20_000)
def learn_environment(steps):
    return learning("MountainCar-v0", "sarsa-lambda", steps)


@feature("steps", 10_000)
def learn_network(steps):
    return learning("Acrobot-v1", "ppo", steps)


@feature("seeds", 200)
def compare_bandits(seeds):
    return (
        lambda: bm.compare("casino-a", ["ucb1", "thompson"], steps=1000, seeds=seeds).to_frame(),
        f"compare casino-a --algorithm ucb1,thompson --steps 1000 --seeds {seeds}",
    )


@feature("decisions", 1_000)
def live_bandit(decisions):
    def serve():
        bandit = bm.Bandit(10, "thompson", seed=0)
        for number in range(decisions):
            bandit.reward(bandit.decide().id, number % 2)
        return bm.evaluate_logs(bandit, 0)

    return serve, None


@feature("nodes", 300_000)
def plan_chess(nodes):
    return lambda: bm.plan("chess", None, bm.AlphaBeta(nodes=nodes)), f"plan chess --nodes {nodes}"


@feature("simulations", 5_000)
def plan_go(count):
    return lambda: bm.plan("go", None, bm.MCTS(simulations=count)), f"plan go --simulations {count}"


@feature("games", 10)
def match(games):
    players = "alpha-beta:depth=4", "mcts"
    return (
        lambda: bm.match("connect-four", *players, games=games, seed=0),
        f"match connect-four {' '.join(players)} --games {games} --seed 0",
    )


def saved_solution(rows):
    best = bm.solve(random_table(rows), discount=0.99)
    bm.save(best, "best")
    return best


@feature("rows", 100_000)
def save_and_load(rows):
    best = saved_solution(rows)
    return lambda: (bm.save(best, "best"), bm.load("best")), None


@feature("rows", 100_000)
def export(rows):
    best = saved_solution(rows)
    return lambda: bm.export(best, "best.xlsx"), "export best --out best.xlsx"


@feature("rows", 100_000)
def report(rows):
    best = saved_solution(rows)
    return lambda: bm.report(best, "best.html"), "report best --out best.html"


def run_command(line, folder, may_compile=True):
    """Return the command's seconds and peak megabytes."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "bellmark", *line.split()]
    child = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    said = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, said
    if "Compiling" in said:  # It takes some path that the call in Python does not.
        assert may_compile, f"{line} compiled again"
        return run_command(line, folder, may_compile=False)
    return time.perf_counter() - began, usage.ru_maxrss // 1024


def through_python(name, folder):
    prepare, _, usual = FEATURES[name]
    seconds, commands = [], []
    for size in usual, 10 * usual:
        os.chdir(inputs := tempfile.mkdtemp(dir=folder))
        call, command = prepare(size)
        seconds.append(best_seconds(call, 2))
        commands.append((inputs, command))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, commands


def row(name):
    _, unit, usual = FEATURES[name]
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1, get_context("spawn")) as child:
            seconds, megabytes, commands = child.submit(through_python, name, folder).result()
        cells = ["", "", ""]
        for place, (inputs, command) in enumerate(commands):
            if command:
                cells[place], cells[2] = run_command(command, inputs)
    return name, f"{usual:,} {unit}", *seconds, megabytes, *cells


if __name__ == "__main__":
    header = ["Feature", "Usual size", "Python, s", "× 10", "MB", "Command, s", "× 10", "MB"]
    print_table(header, map(row, sys.argv[1:] or FEATURES))
