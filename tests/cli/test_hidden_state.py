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


def test_a_table_of_observations_hides_the_state(command, tmp_path):
    (tmp_path / "pipe.csv").write_text(
        "state,action,next_state,probability,cost\n"
        "sound,run,sound,1,0\nleaking,run,leaking,1,10\n"
        "sound,fix,sound,1,8\nleaking,fix,sound,1,8\n"
    )
    (tmp_path / "gauge.csv").write_text(
        "state,observation,probability\nsound,ok,1\nleaking,low,1\n"
    )
    start = "start={'sound':0.5,'leaking':0.5}"
    problem = f"pipe.csv --observations gauge.csv --set {start}"
    result = json.loads(command(f"solve {problem} --discount 0.5 --json"))
    assert result["upper"] == pytest.approx(0.5 * (10 + 0.5 * 8), abs=1e-3)
