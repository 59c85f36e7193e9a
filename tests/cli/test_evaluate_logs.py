import json

import polars as pl
import pytest


def test_a_policy_is_fitted_to_one_log_saved_and_evaluated_on_another(command):
    rows = {"device": ["phone", "desk"] * 100, "Banner": ["short", "short", "long", "long"] * 50}
    log = pl.DataFrame(rows | {"click": [1, 0, 0, 1] * 50, "pscore": [0.5] * 200})
    log.write_csv("train.csv")
    log.write_parquet("test.parquet")
    line = "evaluate-logs test.parquet --columns arm=Banner"
    printed = command(f"{line} --fit train.csv --context device --out fitted")
    assert "self_normalised" in printed
    for policy, mean in ("fitted", 1), ("short", 0.5):
        found = json.loads(command(f"{line} --policy {policy} --json"))
        assert found["estimates"][1]["mean"] == pytest.approx(mean)
    assert "either --policy" in command(line, status=2)
    assert "Give another" in command(f"{line} --fit test.parquet", status=2)
