"""The command on a log that is read as a dataset."""

import json

import polars as pl
import pytest

from tests.datasets.test_evaluation import switches


@pytest.fixture(autouse=True)
def log(tmp_path):
    steps = switches()
    columns = {"lamp": steps.observations, "next_lamp": steps.next_observations}
    columns |= {"action": steps.actions, "reward": steps.rewards, "truncated": steps.truncated}
    pl.DataFrame(columns).write_parquet(tmp_path / "log.parquet")
    (tmp_path / "rules.py").write_text("on = lambda lamp: 1\nnew = lambda lamp: 2\n")


def test_an_estimate_is_led_by_what_it_assumes(command):
    lines = command("evaluate log.parquet --policy rules.py:on").splitlines()
    assert lines[0].startswith("Estimated from a log of 400 steps in 40 episodes, and not tested.")
    assert any("Estimated return" in line and "6.5 (95% interval" in line for line in lines)


def test_a_doubt_comes_first_and_has_no_number(command):
    found = json.loads(command("evaluate log.parquet --policy rules.py:new --json"))
    assert next(iter(found.values())).startswith("The log cannot tell")
    assert (found["mean"], found["uncovered"]) == (None, pytest.approx(1))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve log.parquet --discount 0.9", "add --logs"),
        ("evaluate log.parquet --policy rules.py:on --cvar 0.1", "only the mean return"),
        ("evaluate log.parquet --offline --policy rules.py:on --min-count 2", "no option"),
    ],
)
def test_what_a_dataset_cannot_do_is_explained(command, line, message):
    assert message in " ".join(command(line, status=2).split())
