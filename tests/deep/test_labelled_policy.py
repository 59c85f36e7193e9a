"""A network that is learnt from a table speaks in the table's columns and labels."""

import json

import numpy as np
import polars as pl
import pytest

import bellmark as bm

pytest.importorskip("jax")


def jobs(cheap="mend"):
    """Each episode is one job. Scrapping costs 2, and the other action costs the wear."""
    rng = np.random.default_rng(0)
    wear, scraps = rng.uniform(0, 4, 1_000), rng.random(1_000) < 0.5
    columns = {"wear": wear, "site": rng.choice(["north", "south"], 1_000), "done": [True] * 1_000}
    columns |= {"action": np.where(scraps, "scrap", cheap), "cost": np.where(scraps, 2, wear)}
    return bm.Dataset.from_table(pl.DataFrame(columns))


@pytest.fixture(scope="module")
def run():
    return bm.learn(jobs(), steps=1_000, seed=0, discount=0.9)


def test_it_takes_rows_and_gives_labels_and_costs(run, tmp_path):
    bm.save(run, tmp_path / "run")
    rows = pl.DataFrame({"site": ["north", "south"], "Wear": [0.5, 3.5], "other": [0, 0]})
    for policy in (run.policy, bm.load(tmp_path / "run").policy):
        assert policy.batch(rows) == ["mend", "scrap"]
        assert policy(rows.row(1, named=True)) == policy((3.5, "south")) == "scrap"
        assert policy.q((0.5, "north")) == pytest.approx({"mend": 0.5, "scrap": 2}, abs=0.2)
    with pytest.raises(bm.BellmarkError, match="The site is 'east', which the log lacks"):
        run.policy((1, "east"))


def test_its_estimated_cost_is_near_the_least_possible(run):
    low, high = bm.evaluate(jobs(), run).interval
    assert 1.3 < low < 1.5 < high < 1.7  # The mean of min(wear, 2).


def test_an_export_lists_the_labels(run, tmp_path):
    onnx = pytest.importorskip("onnx")
    bm.export(run, tmp_path / "policy.onnx")
    metadata = {it.key: it.value for it in onnx.load(tmp_path / "policy.onnx").metadata_props}
    assert json.loads(metadata["action_columns"]) == {"action": ["mend", "scrap"]}


def test_labels_that_are_numbered_differently_are_refused(run):
    # "weld" comes after "scrap", so each position has changed its meaning.
    with pytest.raises(bm.BellmarkError, match="initial policy's actions are"):
        bm.learn(jobs("weld"), steps=20, initial=run)
    with pytest.raises(bm.BellmarkError, match="earlier run's actions are"):
        bm.learn(jobs("weld"), run, steps=20)
    # The log's second action is the environment's third.
    columns = {"x": [-0.5, -0.4], "v": [0.01, 0.02], "action": [0, 2], "reward": [-1, -1]}
    log = bm.Dataset.from_table(pl.DataFrame(columns | {"done": [True, True]}))
    with pytest.raises(bm.BellmarkError, match=r"dataset's actions are \[\[0, 2\]\]"):
        bm.learn("MountainCar-v0", steps=20, dataset=log)
    with pytest.raises(bm.BellmarkError, match="evaluation environment's actions are plain"):
        bm.learn(log, steps=20, evaluation_environment="MountainCar-v0")
