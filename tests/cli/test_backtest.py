import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def bellmark(tmp_path):
    """Run the command beside a file of prices that swing between two values."""
    dates = np.datetime64("2024-01-01") + np.arange(100)
    pl.DataFrame({"Date": dates, "Close": [10, 11] * 50}).write_csv(tmp_path / "prices.csv")
    command = [sys.executable, "-m", "bellmark", "backtest", "prices.csv", "--steps", "100000"]
    return lambda *more: subprocess.run(
        [*command, *more], cwd=tmp_path, capture_output=True, text=True
    )


def test_a_price_file_is_reported_on_its_later_dates(bellmark, tmp_path):
    done = bellmark("--set", "cost=0", "--json", "--out", "days.csv", "--plot", "days.png")
    result = json.loads(done.stdout)
    assert result["reported"] == ["2024-03-11", "2024-04-09"]
    assert result["buy_and_hold"]["total_return"] == pytest.approx(0.1)
    # Long through 15 rises of a tenth, and short through 14 falls of an eleventh.
    assert result["policy"]["total_return"] == pytest.approx(1.1**15 * (12 / 11) ** 14 - 1)
    assert pl.read_csv(tmp_path / "days.csv")["position"][:2].to_list() == ["long", "short"]
    assert (tmp_path / "days.png").read_bytes().startswith(b"\x89PNG")


def test_the_prices_are_never_overwritten(bellmark):
    done = bellmark("--out", "prices.csv")
    assert done.returncode == 2
    assert "it is an input" in done.stderr
