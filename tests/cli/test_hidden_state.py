import json

import pytest


def test_solving_prints_both_bounds_and_the_controller(command, tmp_path):
    printed = command("solve tiger --seconds 60 --out policy.csv")
    assert "19.37" in printed
    assert "within the tolerance of 0.001" in printed
    assert "open-left" in printed
    result = json.loads(command("evaluate tiger --policy policy.csv --json"))
    assert result["mean"] == pytest.approx(19.3714, abs=1e-3)
    assert result["regret_bounds"][1] < 0.002


def test_running_out_of_time_is_not_a_failure(command):
    assert "not yet within the tolerance" in command("solve tiger --seconds 0")
    result = json.loads(command("solve tiger --seconds 0 --json"))
    assert result["lower"] < 19.37 < result["upper"] <= result["full_observation_value"] + 0.01
    assert not result["converged"]


def test_a_learner_is_scored_against_the_bounds(command):
    printed = command("learn tiger --steps 3000 --seed 0")
    assert "Optimum        19.37" in printed
    assert "Regret bounds  39.37" in printed
