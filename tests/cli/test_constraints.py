"""A solution under constraints through the command, files, plots and reports."""

import json
from pathlib import Path

import polars as pl
import pytest

import bellmark as bm

MODEL = """
import bellmark as bm

def outcomes(state, action):
    yield 1, "end", *{"fast": (1, {"risk": 0.4}), "slow": (5, {"risk": 0.1})}[action]

def model():
    return bm.from_function(
        outcomes, ["fast", "slow"], start="home", terminal=["end"], minimize=True, discount=1
    )
"""


@pytest.fixture
def road(command):
    Path("road.py").write_text(MODEL)
    return "road.py:model"


def test_solve_keeps_to_a_limit(command, road):
    # Half of each: a risk of 0.25 at a cost of 3. A unit of risk saves 4 / 0.3.
    printed = command(f"solve {road} --at-most risk=0.25 --out policy.csv --report page.html")
    assert "fast (50%) or slow (50%)" in printed
    assert "at most 0.25  -13.33333" in printed
    assert "This policy mixes in home" in Path("page.html").read_text(encoding="utf-8")
    evaluated = json.loads(command(f"evaluate {road} --policy policy.csv --json"))
    assert (evaluated["mean"], evaluated["regret"]) == pytest.approx((3, 2))
    result = json.loads(command(f"solve {road} --at-most risk=0.25 --json"))
    assert result["policy"]["home"] == pytest.approx({"fast": 0.5, "slow": 0.5})
    result = json.loads(command(f"solve {road} --at-most risk=0.25 --deterministic --json"))
    assert (result["policy"]["home"], result["measures"]) == ("slow", {"risk": 0.1})


def test_bad_limits_are_refused(command, road):
    assert "is risk at least 0.4." in command(f"solve {road} --at-least risk=0.5", 2)
    assert "Give a number" in command(f"solve {road} --at-most risk=low", 2)
    assert "Keep one" in command(f"solve {road} --at-most risk=1,risk=2", 2)
    assert "Did you mean 'risk'" in command(f"frontier {road} Risk", 2)


def test_the_frontier_is_printed_written_and_drawn(command, road):
    assert "-13.33333" in command(f"frontier {road} risk --out rows.csv --plot rows.svg")
    assert pl.read_csv("rows.csv")["risk", "value"].rows() == [(0.1, 5), (0.4, 1)]
    assert "each limit on risk" in Path("rows.svg").read_text(encoding="utf-8")
    rows = json.loads(command(f"frontier {road} risk --at-least --json"))["frontier"]
    assert [(row["risk"], row["value"]) for row in rows] == [(0.4, 1)]


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"horizon": 6}])
def test_a_solution_is_saved_exported_and_drawn(tmp_path, objective):
    def outcomes(wear, work):
        yield 0.7, min(wear + work, 7), work * (8 - wear), {"fuel": work}
        yield 0.3, 0, 0

    mdp = bm.from_function(outcomes, [0, 1], start=0)
    best = bm.solve(mdp, **objective, at_most={"fuel": 2.5})
    bm.save(best, tmp_path / "best")
    loaded = bm.load(tmp_path / "best")
    assert json.loads((tmp_path / "best" / "bellmark.json").read_text())["format"] == 2
    assert loaded.to_frame().equals(best.to_frame())
    assert (loaded.constraints, loaded.prices, loaded.measures, loaded.error_bound) == (
        best.constraints,
        best.prices,
        best.measures,
        best.error_bound,
    )
    bm.export(best, tmp_path / "best.csv")
    bm.export(loaded.policy, tmp_path / "policy.csv")
    for source in (best, loaded, tmp_path / "best.csv", tmp_path / "policy.csv"):
        assert bm.evaluate(mdp, source, **objective).mean == pytest.approx(best.value(0))
    assert "fuel at most 2.5" in bm.plot(loaded).get_suptitle()
