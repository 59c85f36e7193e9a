"""`bellmark solve --logs` leads with the changes that the log supports."""

import json
from pathlib import Path

import polars as pl
import pytest

SOLVE = "solve --logs log.csv --start a"


@pytest.fixture(autouse=True)
def files(command):
    rows = ["a,old,0,b", "a,old,2,b", "a,new,2,b", "a,new,4,b", "b,old,1,a"] * 500 + ["b,lucky,3,a"]
    Path("log.csv").write_text("\n".join(["state,action,reward,next_state", *rows]))
    Path("today.csv").write_text("state,action\na,old\nb,old\n")


def test_the_text_leads_with_the_changes_and_each_file_has_its_own_policy(command):
    lines = command(f"{SOLVE} --discount 0.9 --improved safe.csv --out best.csv").splitlines()
    assert lines[0].startswith("At 95% confidence, 2,501 logged steps support changing")
    assert lines[2].split() == ["a", "old", "1000", "new", "1000", "2"]
    assert pl.read_csv("safe.csv")["action"].to_list() == ["new", "old", "lucky"]
    assert pl.read_csv("best.csv")["action"].to_list() == ["new", "lucky"]


def test_json_compares_with_the_given_baseline(command):
    options = "--discount 0.9 --baseline today.csv --confidence 0.99 --json"
    found = json.loads(command(f"{SOLVE} {options}"))
    better = found["improvement"]
    assert (better["improvement"], better["confidence"]) == (pytest.approx(2 / 0.19), 0.99)
    assert [change["state"] for change in better["changes"]] == ["a"]
    assert better["policy"]["b"] == [{"action": "old", "probability": 1}]
    assert found["policy"] == {"a": "new", "b": "lucky"}


def test_an_impossible_comparison_is_an_error_only_if_it_was_asked_for(command):
    assert command(f"{SOLVE} --discount 1").startswith("No comparison with current practice.")
    assert "no finite total" in command(f"{SOLVE} --discount 1 --baseline today.csv", 2)


def test_the_baseline_is_for_logs_and_is_never_overwritten(command):
    assert "are for a log" in command("solve inventory --confidence 0.9", 2)
    assert "today.csv" in command(f"{SOLVE} --discount 0 --baseline today.csv --out today.csv", 2)
