"""Every cell of the manual's tables of what works: it runs, or it is refused with a remedy."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import bellmark as bm
from tests.cli import every_kind as kinds

PAGE = Path(__file__).parents[2] / "docs" / "choosing.md"
REMEDY = re.compile(r"(\. |, )(Use|Give|Build|Put|Cut|Make|Save|Call|Add|use|give) ")
LIMIT, SEARCH = {"ordered": 1}, "mcts:simulations=8"
ALPHA_ZERO = "alphazero:simulations=2,channels=4,blocks=0,games=2,shards=1,batch_size=16"

# For each row: the problem, an algorithm to learn it with, and a discount if it needs one.
PROBLEMS = {
    "An MDP": (kinds.model, "sarsa", None),
    "With post-decision states": (kinds.post_decision, "sarsa", None),
    "That changes with time": (kinds.seasonal, "sarsa", None),
    "On a grid": (kinds.grid, "sarsa", None),
    "In continuous time": (kinds.rates, "sarsa", None),
    "Estimated from a log": (kinds.log, "sarsa", None),
    "With hidden state": (kinds.hidden, "sarsa", None),
    "An environment with a transition table": (kinds.lake, "sarsa", 0.9),
    "Any other environment": (kinds.pole, "sarsa", 0.9),
    "A Simulator": (kinds.simulator, "sarsa", 0.9),
    "A bandit problem": (kinds.bandit, "ucb1", None),
    "A Dataset": (kinds.dataset, "bc", 0.9),
    "A game of two": (kinds.game, ALPHA_ZERO, None),
    "With dice": (kinds.dice, ALPHA_ZERO, None),
    "For one player": (kinds.solo, ALPHA_ZERO, None),
}

# For each column: calls in Python, and commands. They run in order, in one folder.
VERBS = {
    "solve": [lambda it, goal, _: bm.solve(it, **goal), "solve {it} {goal} --json"],
    "Limits, frontier": [
        lambda it, goal, _: bm.solve(it, at_most=LIMIT, **goal),
        lambda it, goal, _: bm.frontier(it, "ordered", **goal),
        "solve {it} {goal} --at-most ordered=1 --deterministic",
        "frontier {it} ordered {goal}",
    ],
    "simplify, sweep": [
        lambda it, goal, _: bm.simplify(bm.solve(it, **goal), 2, effort=0.1),
        lambda it, *_: bm.sweep(it, discount=[0.5, 0.9], horizon=horizon_of(it)),
        "solve {it} {goal} --rule 1 --out rule.csv",
    ],
    "evaluate": [
        lambda it, goal, _: bm.evaluate(it, kinds.idle, episodes=episodes_for(it), **goal),
        "evaluate {it} {goal} --policy kinds.py:idle --out values.csv",
    ],
    "improve, resample": [
        lambda it, *_: bm.improve(it),
        lambda it, *_: bm.resample(it, kinds.idle),
        "solve {it} {goal} --improved better.csv",
    ],
    "learn, resume": [
        lambda it, goal, how: bm.learn(it, how, steps=20, checkpoints=1, out="run", **goal),
        lambda it, *_: bm.resume("run", steps=bm.load("run").steps + 20, problem=it),
        "learn {it} {goal} --algorithm {how} --steps 20 --checkpoints 1 --episodes 2 --out again",
        "resume again --problem {it} --episodes 2",
    ],
    "compare": [
        lambda it, goal, how: (
            bm.compare(it, [how], steps=20, seeds=1, checkpoints=1, **goal).curves
        ),
        "compare {it} {goal} --algorithm {how} --steps 20 --seeds 1 --checkpoints 1",
    ],
    "plan": [
        lambda it, goal, _: bm.plan(it, searcher=SEARCH, **goal),
        "plan {it} {goal} --simulations 8",
    ],
    "match, play": [
        lambda it, *_: bm.match(it, SEARCH, "random", games=2),
        "match {it} random random --games 2",
        "play {it} --simulations 8",
    ],
    "to_gymnasium": [lambda it, *_: bm.to_gymnasium(it).reset()],
    "partially_observed": [lambda it, *_: bm.partially_observed(it, kinds.glance)],
}

MODELS = [kinds.model, kinds.post_decision, kinds.seasonal, kinds.grid, kinds.rates, kinds.log]
RESULTS = {
    "A solution": lambda: [
        *(bm.solve(model()) for model in [*MODELS, kinds.hidden]),
        bm.solve(kinds.grid(), at_most=LIMIT),
    ],
    "A rule": lambda: [bm.simplify(bm.solve(kinds.post_decision()), 2)],
    "An evaluation": lambda: [
        bm.evaluate(kinds.log(), kinds.idle),
        bm.evaluate(kinds.rates(), kinds.idle),
        bm.evaluate(kinds.simulator(), kinds.idle, episodes=2),
    ],
    "An exact one with hidden state": lambda: [bm.evaluate(kinds.hidden(), 0)],
    "One on a dataset": lambda: [bm.evaluate(kinds.dataset(), kinds.idle, discount=0.9)],
    "An improvement": lambda: [bm.improve(kinds.log())],
    "A run or a comparison": lambda: [
        *(bm.learn(it(), steps=20, seed=0) for it in (kinds.rates, kinds.hidden, kinds.bandit)),
        bm.compare(kinds.grid(), ["sarsa"], steps=20, seeds=1),
    ],
    "A frontier": lambda: [bm.frontier(kinds.model(), "ordered")],
    "A plan": lambda: [bm.plan(kinds.model(), searcher=SEARCH)],
    "A match": lambda: [
        bm.match(it(), "random", "random", games=2) for it in (kinds.game, kinds.solo)
    ],
}
USES = {
    "save": bm.save,
    "export": lambda result, name: bm.export(result, f"{name}.xlsx"),
    "plot": lambda result, _: bm.plot(result),
    "report": lambda result, name: bm.report(result, f"{name}.html"),
}


def horizon_of(problem):
    return problem.objective.horizon if isinstance(problem, bm.MDP) else None


def episodes_for(problem):
    return None if isinstance(problem, bm.Dataset) else 2


def table(corner, rows, columns):
    """Read the manual's table that has this first heading, which must list just these."""
    text = re.sub(r"\]\(.*?\)|[`\[]", "", PAGE.read_text(encoding="utf-8"))
    block = re.search(rf"^\| {corner} \| {next(iter(columns))} \|.*?\n$", text, re.M | re.S)[0]
    (_, *headings), _, *lines = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()
    )
    assert (headings, [row for row, *_ in lines]) == ([*columns], [*rows])
    return {row: dict(zip(columns, map(bool, marks), strict=True)) for row, *marks in lines}


def refusal(call, *arguments):
    with pytest.raises(bm.BellmarkError) as refused:
        call(*arguments)
    return str(refused.value)


@pytest.mark.parametrize("column", VERBS)
@pytest.mark.parametrize("row", PROBLEMS)
def test_a_problem_is_taken_or_refused_with_a_remedy(row, column, command, monkeypatch):
    make, algorithm, discount = PROBLEMS[row]
    works = table("Problem", PROBLEMS, VERBS)[row][column]
    if algorithm in ("bc", ALPHA_ZERO) and column in ("learn, resume", "compare"):
        pytest.importorskip("jax")
        make = kinds.short_solo if make is kinds.solo else make  # Scoring 2048 takes a minute.
    shutil.copy(kinds.__file__, "kinds.py")
    arguments = make(), {"discount": discount}, algorithm
    words = {"it": f"kinds.py:{make.__name__}", "goal": f"--discount {discount}" * bool(discount)}
    with Path(os.devnull).open() as nothing:
        monkeypatch.setattr(sys, "stdin", nothing)
        for verb in VERBS[column]:
            if isinstance(verb, str):
                printed = command(verb.format(**words, how=algorithm), status=0 if works else 2)
                assert printed if works else REMEDY.search(printed), printed
            elif works:
                assert verb(*arguments) is not None
            else:
                assert REMEDY.search(message := refusal(verb, *arguments)), message


@pytest.mark.parametrize(("row", "works"), table("Result", RESULTS, USES).items(), ids=RESULTS)
def test_a_result_is_taken_or_refused_with_a_remedy(row, works, command):
    for at, result in enumerate(RESULTS[row]()):
        for column, use in USES.items():
            if not works[column]:
                assert REMEDY.search(message := refusal(use, result, f"{at}")), message
            elif column != "report" or not works["save"]:  # The command will make the page.
                use(result, f"{at}")
        for verb, written in [("export", "policy.csv"), ("report", "report.html")] * works["save"]:
            printed = command(f"{verb} {at}", status=0 if works[verb] else 2)
            assert Path(f"{at}-{written}").is_file() if works[verb] else REMEDY.search(printed)
