"""Measures, quantiles and CVaR through the command."""

import json
import re
from pathlib import Path

import pytest

TABLE = """state;action;next_state;probability;cost;Downtime (h);fuel, l
on;run;on;0,9;1;0;2
on;run;on;0,1;11;2,5;0
"""


@pytest.fixture
def pump(command):
    Path("pump.csv").write_text(TABLE)
    return "pump.csv --start on --horizon 2"


@pytest.mark.parametrize("verb", ["solve", "evaluate"])
def test_measures_are_printed(command, pump, verb):
    line = f'{verb} {pump} --measures downtime,"fuel,l"'
    assert re.search(r"Measure downtime +0.5\n", command(line))
    measures = json.loads(command(f"{line} --json"))["measures"]
    assert measures == pytest.approx({"downtime": 0.5, "fuel,l": 3.6})


def test_the_tail_is_printed_on_request(command, pump):
    line = f"evaluate {pump} --quantile 0.1 --cvar 0.1"
    assert re.search(r"worst 10% +12 \(exact\)\nCVaR, worst 10% +13 \(exact\)", command(line))
    (cvar,) = json.loads(command(f"{line} --json"))["cvar"]
    assert (cvar["p"], cvar["value"], cvar["exact"]) == (0.1, pytest.approx(13), True)


def test_measures_of_what_is_not_a_table_are_refused(command):
    assert "always reported" in command("solve inventory --measures lost", status=2)
