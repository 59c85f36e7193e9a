"""`bellmark solve --rule`."""

import json
import runpy
from pathlib import Path


def test_the_rule_is_printed_exported_and_drawn(command):
    printed = command("solve recycling-robot --rule 4 --out rule.py --plot regret.png")
    assert "if battery is high: search\nelse: recharge\n" in printed
    assert runpy.run_path("rule.py")["rule"]("low") == "recharge"
    assert Path("regret.png").read_bytes().startswith(b"\x89PNG")


def test_the_json_has_the_regret_of_each_size(command):
    rule = json.loads(command("solve cliff --rule 3 --json"))["rule"]
    assert rule["regret_by_leaves"] == {"1": "Infinity", "2": "Infinity", "3": 0}
    assert round(rule["value"], 6) == -13
