import json
import subprocess
import sys

import pytest

import bellmark as bm
from bellmark.problems.catalogue import PROBLEMS, default_parameters


def run(*arguments):
    command = [sys.executable, "-m", "bellmark", "problems", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_default_is_within_its_own_limits(name):
    assert repr(bm.problem(name, **default_parameters(name))) == repr(bm.problem(name))


def test_an_objective_replaces_the_problems_own():
    assert str(bm.problem("maze", horizon=3).objective) == "total over 3 steps"
    assert str(bm.problem("robot", discount=0.5).objective) == "discounted by 0.5"
    assert str(bm.problem("maze", start=1).objective) == "discounted by 0.9"


def test_the_start_and_more_endings_can_be_given():
    engine = bm.problem("replacement", start=5, terminal=[89])
    assert engine.start[5] == 1
    assert engine.legal_actions(89) == []
    assert bm.solve(engine, horizon=1).value(10) == pytest.approx(10 * 0.002293)


def test_parameters_may_be_text():
    assert bm.solve(bm.problem("study", success="0.25")).values[0] == pytest.approx(4)
    assert len(bm.problem("queue", queues="1", service_rates="1,2").actions) == 4
    opened = bm.solve(bm.problem("blocking-maze", changed="false"))
    assert opened.policy((8, 4)) == "up"


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("inventry", {}, "Did you mean 'inventory'"),
        ("inventory", {"leadtime": 2}, "Did you mean 'lead_time'"),
        ("chess", {"size": 8}, "It has none"),
        ("inventory", {"lead_time": 1.5}, "lead_time is 1.5. It must be a whole number"),
        ("inventory", {"lead_time": 10}, "limit"),
        ("inventory", {"max_order": 0}, "max_order is 0"),
        ("queue", {"capacity": 10**9}, "limit"),
        ("queue", {"service_rates": []}, "service_rates is empty"),
        ("queue", {"service_rates": [1, -1]}, "service_rates is -1"),
        ("study", {"success": 80}, "success is 80"),
        ("maze", {"prize": float("nan")}, "prize is nan"),
        ("maze", {"start": 10}, "no state 10"),
        ("blocking-maze", {"changed": "later"}, "true or false"),
        ("treasure", {"drawing": "..T"}, "no start"),
        ("replacement", {"wear": [0, 0]}, "all zeros"),
    ],
)
def test_bad_names_and_numbers_are_refused(name, parameters, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.problem(name, **parameters)


def test_the_command_lists_the_problems_and_their_parameters():
    assert [line.split()[0] for line in run().splitlines()] == list(PROBLEMS)
    assert list(json.loads(run("--json"))) == list(PROBLEMS)
    assert json.loads(run("study", "--json"))["parameters"] == {"success": 0.8}
