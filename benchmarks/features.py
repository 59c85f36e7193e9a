"""Each public feature at a usual size and at ten times that, through Python and the command.

    python -m benchmarks.features [--first-run] [FEATURE ...]

A feature has a process of its own, and its time is the better of two calls. The command is timed as
a whole process, and must not compile twice. `--first-run` times the usual size with empty caches,
and then again with what that run left in them.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from unittest.mock import patch

import numpy as np

import bellmark as bm
from benchmarks import feature_models
from benchmarks.timing import best_seconds, in_fresh_process, print_table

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


def in_file(model):
    """Return the command's name for one of `feature_models`."""
    return f"{shutil.copy(feature_models.__file__, 'models.py')}:{model.__name__}"


def solving_model(model, size, option="", **settings):
    return (
        lambda: bm.solve(model(size), **settings),
        f"solve {in_file(model)} --set size={size} {option}",
    )


def solving(rows, option, **objective):
    path = random_table(rows)
    return lambda: bm.solve(path, **objective), f"solve {path} {option}"


def learning(problem, algorithm, steps):
    name = in_file(problem) if callable(problem) else problem
    return (
        lambda: bm.learn(problem, algorithm, steps=steps, seed=0, discount=0.99).curve,
        f"learn {name} --algorithm {algorithm} --steps {steps} --seed 0 --discount 0.99",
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


@feature("states", 3_000)
def solve_post_decision(states):
    return solving_model(feature_models.blood_bank, states)


@feature("nodes", 1_000)
def solve_grid(nodes):
    return solving_model(feature_models.reservoir, nodes)


@feature("states", 1_000)
def solve_rates(states):
    return solving_model(feature_models.call_centre, states, "--average", average=True)


@feature("states", 2_000)
def solve_constrained(states):
    limit = {"at_most": {"short": 20}}
    return solving_model(feature_models.blood_bank, states, "--at-most short=20", **limit)


@feature("states", 300)
def solve_deterministic(states):
    option, limit = "--at-most short=20 --deterministic", {"at_most": {"short": 20}}
    return solving_model(feature_models.blood_bank, states, option, deterministic=True, **limit)


@feature("states", 1_000)
def frontier(states):
    model = feature_models.blood_bank
    return (
        lambda: bm.frontier(model(states), "short", points=20),
        f"frontier {in_file(model)} short --set size={states}",
    )


@feature("states", 1_000)
def simplify(states):
    solve, command = solving_model(feature_models.blood_bank, states, "--rule 4")
    return lambda: bm.simplify(solve(), leaves=4), command


@feature("states", 1_000)
def solve_hidden(states):
    return solving_model(feature_models.corridor, states, "--seconds 0.5", seconds=0.5)


def random_log(rows, states):
    model = bm.from_table(random_table(20 * states), discount=0.95)
    at_random = bm.evaluate(model, np.full((states, 4), 0.25))
    at_random.sample(rows // 100, seed=0, max_steps=100).write_csv("log.csv")


@feature("rows", 20_000)
def solve_logs(rows):
    random_log(rows, states=50)
    return (
        lambda: bm.resample(bm.solve(bm.from_logs("log.csv"), discount=0.95)),
        "solve --logs log.csv --discount 0.95",
    )


@feature("rows", 10_000)
def improve(rows):
    random_log(rows, states=rows // 200)
    return (
        lambda: bm.improve(bm.from_logs("log.csv", discount=0.95)).interval,
        "solve --logs log.csv --discount 0.95 --improved better.csv",
    )


@feature("rows", 100_000)
def evaluate(rows):
    path = random_table(rows)
    bm.export(bm.solve(path, discount=0), "greedy.csv")
    return (
        lambda: bm.evaluate(path, "greedy.csv", discount=0.99).regret,
        f"evaluate {path} --policy greedy.csv --discount 0.99",
    )


@feature("rows", 20_000)
def report_evaluation(rows):
    _, command = evaluate(rows)

    def write():
        bm.report(bm.evaluate("table.csv", "greedy.csv", discount=0.99), "greedy.html")

    return write, f"{command} --report greedy.html"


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


@feature("steps", 4_000)
def learn_recurrent(steps):
    return learning("CartPole-v1", "ppo:recurrent=true", steps)


@feature("steps", 1_500)
def learn_hindsight(steps):
    return learning(feature_models.dial, "dqn:hindsight=true", steps)


def kiln_log(rows):
    """Return a function that reads a log of kilns whose burners were lit at random."""
    import polars as pl

    random, hours, heat = np.random.default_rng(0), [], np.zeros(rows // 50)
    for hour in range(50):
        is_lit = random.random(len(heat)) < 0.5
        columns = {"kiln": range(len(heat)), "hour": hour, "heat": heat, "cost": abs(heat - 6)}
        hours.append(pl.DataFrame(columns | {"action": np.where(is_lit, "fire", "rest")}))
        heat = 0.9 * heat + is_lit + random.normal(0, 0.1, len(heat))
    pl.concat(hours).write_csv("kilns.csv")
    return lambda: bm.Dataset.from_table("kilns.csv", unit="kiln", time="hour")


@feature("rows", 20_000)
def read_dataset(rows):
    read = kiln_log(rows)
    return lambda: bm.save(read(), "kilns"), None


@feature("rows", 5_000)
def learn_offline(rows):
    read = kiln_log(rows)
    return (
        lambda: bm.evaluate(log := read(), bm.learn(log, steps=500, seed=0, discount=0.99)),
        "learn kilns.csv --unit kiln --time hour --steps 500 --seed 0 --discount 0.99",
    )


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


@feature("decisions", 2_000)
def bandit_features(decisions):
    items = {item: {"genre": f"g{item % 6}", "price": item % 23} for item in range(decisions + 10)}

    def serve():
        bandit = bm.Bandit(None, "logistic", seed=0)
        for number in range(decisions):
            offer = {item: items[item] for item in range(number, number + 10)}
            decision = bandit.decide({"city": f"c{number % 9}", "age": number % 61}, offer)
            bandit.reward(decision.id, (number + decision.arm) % 3 == 0)

    return serve, None


@feature("rows", 10_000)
def evaluate_logs(rows):
    import polars as pl

    random = np.random.default_rng(0)
    for path in "earlier.csv", "later.csv":
        age, arm = random.integers(18, 80, rows), random.integers(8, size=rows)
        columns = {"age": age, "city": random.choice(list("abcde"), rows), "arm": arm}
        clicked = random.random(rows) < 0.05 + 0.1 * (age // 10 == arm)
        pl.DataFrame(columns | {"click": clicked, "probability": 1 / 8}).write_csv(path)
    return (
        lambda: bm.evaluate_logs("later.csv", bm.fit_logs("earlier.csv", context=["age", "city"])),
        "evaluate-logs later.csv --fit earlier.csv --context age,city",
    )


@feature("nodes", 300_000)
def plan_chess(nodes):
    return lambda: bm.plan("chess", None, bm.AlphaBeta(nodes=nodes)), f"plan chess --nodes {nodes}"


def planning(game, count):
    config = bm.MCTS(simulations=count)
    return lambda: bm.plan(game, None, config), f"plan {game} --simulations {count}"


@feature("simulations", 5_000)
def plan_go(count):
    return planning("go", count)


@feature("simulations", 20_000)
def plan_pig(count):
    return planning("pig", count)


def playing(game, games, *players):
    return (
        lambda: bm.match(game, *players, games=games, seed=0),
        f"match {game} {' '.join(players)} --games {games} --seed 0",
    )


@feature("games", 10)
def match(games):
    return playing("connect-four", games, "alpha-beta:depth=4", "mcts")


@feature("games", 2)
def match_2048(games):
    return playing("2048", games, "mcts:simulations=10", "random")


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


def run_once(line, folder):
    """Return the command's seconds, its peak megabytes, and whether it compiled."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "bellmark", *line.split()]
    child = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    said = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, said
    return time.perf_counter() - began, usage.ru_maxrss // 1024, "Compiling" in said


def run_command(line, folder):
    *figures, compiled = run_once(line, folder)
    if compiled:  # It takes some path that the call in Python does not.
        *figures, compiled = run_once(line, folder)
        assert not compiled, f"{line} compiled again"
    return figures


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
        seconds, megabytes, commands = in_fresh_process(through_python, name, folder)
        cells = ["", "", ""]
        for place, (inputs, command) in enumerate(commands):
            if command:
                cells[place], cells[2] = run_command(command, inputs)
    return name, f"{usual:,} {unit}", *seconds, megabytes, *cells


def at_usual_size(name, folder, call_it=False):
    """Make a feature's inputs, and return its command."""
    prepare, _, usual = FEATURES[name]
    os.chdir(folder)
    call, command = prepare(usual)
    if call_it:
        call()
    return command


def first_run_row(name):
    """A feature with no command is timed in Python, with the making of its inputs."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as empty:
        if command := in_fresh_process(at_usual_size, name, folder):
            job = partial(run_once, command, folder)
        else:
            job = partial(in_fresh_process, at_usual_size, name, folder, True)
        with patch.dict(os.environ, NUMBA_CACHE_DIR=empty, BELLMARK_CACHE_DIR=empty):
            os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
            first, second = best_seconds(job, 1), best_seconds(job, 1)
    return name, first, second, first - second


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", default=list(FEATURES), help=", ".join(FEATURES))
    parser.add_argument(
        "--first-run", action="store_true", help="time compiling, with empty caches"
    )
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    if options.first_run:
        header = ["Feature", "First run, s", "Second run, s", "Compiling, s"]
        print_table(header, map(first_run_row, options.features))
    else:
        header = ["Feature", "Usual size", "Python, s", "× 10", "MB", "Command, s", "× 10", "MB"]
        print_table(header, map(row, options.features))


if __name__ == "__main__":
    main()
