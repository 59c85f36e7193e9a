"""A grid over the discount learns with each one, and scores all for a single objective."""

import json
import sys

import numpy as np
import pytest

import bellmark as bm
from bellmark.cli.app import main

OPTIONS = dict(steps=3_000, seeds=[3], checkpoints=2)


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setenv("BELLMARK_THREADS", "1")


def keep_or_sell(**objective):
    """Keeping pays 1 at each step, and selling pays 5 once."""

    def outcomes(state, action):
        yield (1.0, "owner", 1.0) if action == "keep" else (1.0, "sold", 5.0)

    def actions(state):
        return ["keep", "sell"] if state == "owner" else []

    return bm.from_function(outcomes, actions, start="owner", **objective)


@pytest.mark.parametrize(
    ("own", "given", "loss"),
    [
        ({"discount": 0.95}, {}, 20 - 5),
        ({"discount": 0.95}, {"discount": 0.9}, 10 - 5),
        ({}, {}, 10 - 5),  # the grid's largest
    ],
)
def test_a_short_sighted_learner_is_scored_for_the_real_objective(own, given, loss):
    # At 0.5 keeping is worth 2, so the learner rightly sells. At 0.9 it is worth 10.
    grid = {"discount": [0.5, 0.9]}
    frame = bm.compare(keep_or_sell(**own), "q-learning", grid=grid, **OPTIONS, **given).to_frame()
    assert frame["algorithm"].to_list() == ["q-learning, discount=0.5", "q-learning, discount=0.9"]
    assert frame["discount"].to_list() == [0.5, 0.9]
    assert frame["regret"].to_list() == pytest.approx([loss, 0], abs=1e-4)


def test_each_run_is_the_one_that_learn_gives_with_its_discount():
    options = dict(steps=3_000, checkpoints=2, evaluation_episodes=2)
    grid = {"discount": [0.0, 0.9], "step_size": [0.5]}
    found = bm.compare(
        "CliffWalking-v1", "sarsa", seeds=[3], grid=grid, episode_steps=50, **options
    )
    for label, discount in found.discounts.items():
        run = bm.learn(
            "CliffWalking-v1",
            "sarsa:step_size=0.5",
            seed=3,
            discount=discount,
            episode_steps=50,
            **options,
        )
        for name in ("mean_return", "score"):
            np.testing.assert_array_equal(found.results[label][name][0], run.columns[name])


def test_the_command_varies_the_discount_and_a_folder_keeps_it(tmp_path, monkeypatch, capsys):
    words = "compare gridworld --algorithm sarsa --steps 300 --seeds 2 --grid discount=0.5,0.9"
    monkeypatch.setattr(sys, "argv", ["bellmark", *words.split(), "--json", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert [row["discount"] for row in json.loads(capsys.readouterr().out)["results"]] == [0.5, 0.9]
    assert bm.load(tmp_path).to_frame()["discount"].to_list() == [0.5, 0.9]
    assert json.loads((tmp_path / "bellmark.json").read_text())["format"] == 2


@pytest.mark.parametrize(
    ("problem", "algorithm", "values", "options", "message"),
    [
        ("gridworld", "sarsa", [0.9, 99], {}, "The grid's discount is 99"),
        ("casino-a", "ucb1", [0.9], {}, "takes no discount"),
        (keep_or_sell(), "td", [0.5, 0.9], {"policy": {"owner": "keep"}}, "cannot be compared"),
    ],
)
def test_a_grid_that_makes_no_sense_is_refused(problem, algorithm, values, options, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.compare(problem, algorithm, grid={"discount": values}, **OPTIONS, **options)
