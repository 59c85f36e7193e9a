import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from bellmark.cli.app import main

MACHINE = Path(__file__).parents[2] / "examples" / "machine.csv"
HEADER = "state,action,next_state,probability,reward\n"
SHOP = """
import bellmark as bm
print("building")

def shop(pay=1):
    return bm.from_function(lambda s, a: [(1, 1 - s, pay * s)], actions=["go"], start=0)

ready = shop()

def broken():
    return 1 / 0
"""


@pytest.fixture
def solve(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder, and return its output or else its refusal."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["bellmark", "solve", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        if status > 1:
            assert not out
            return err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else out

    return run


@pytest.mark.parametrize(
    ("name", "start", "value"),
    [
        ("riverswim", "9", 58.358876),
        ("machine", "1", -2.385044),
        ("ruin", "5", 5.491624),
        ("inventory1", "10", 245.017668),
        ("population", "44", -13107.294992),
        ("cliff", "37", -9.366962),
    ],
)
def test_published_tables(solve, shared_data, name, start, value):
    result = solve(shared_data / "mdp_csv" / f"{name}.csv", "--discount=0.9", "--json")
    assert result["error_bound"] <= 1e-6
    assert result["values"][start] == pytest.approx(value, abs=1.5e-6)


def test_the_summary(solve):
    # new = 0.95 (0.7 new + 0.3 worn) and worn = 90 + 0.95 (0.8 new + 0.2 worn).
    lines = solve(MACHINE, "--discount", 0.95, "--start", "worn").splitlines()
    words = [line.split() for line in lines]
    assert "4 states, 7 state-action pairs, 12 transitions" in lines[1]
    assert "least cost, discounted by 0.95" in lines[2]
    assert words[5][:3] == ["From", "the", "start"]
    assert float(words[5][3]) == pytest.approx(90 / (0.81 - 0.76 * 0.285 / 0.335), abs=2e-6)
    assert words[-3][:2] + words[-3][3:4] == ["worn", "service", "run"]


def test_files_written(solve):
    solve(MACHINE, "--discount=0.95", "--out=policy.parquet", "--plot=policy.png")
    assert pl.read_parquet("policy.parquet")["action"][0] == "run"
    assert Path("policy.png").read_bytes().startswith(b"\x89PNG")


def test_table_options(solve):
    Path("t.csv").write_text("from,do,next_state,probability,reward\na,x,b,1,3\na,y,c,1,2\n")
    options = ["--columns=state=from,action=do", "--terminal=b", "--terminal=c", "--minimize"]
    result = solve("t.csv", *options, "--horizon=2", "--json")
    assert result["policy"] == {"a": "y", "b": None, "c": None}
    assert result["values"] == {"a": 2, "b": 0, "c": 0}


def test_infinite_values_are_strict_json(solve):
    Path("t.csv").write_text(HEADER + "a,loop,a,1,1\n")
    assert solve("t.csv", "--discount=1", "--json")["values"] == {"a": "Infinity"}
    assert solve("t.csv", "--average", "--json")["values"] == {"a": pytest.approx(1)}


def test_a_tolerance_beyond_float64_is_reported(solve):
    assert "NOT CONVERGED" in solve(MACHINE, "--discount=0.95", "--tolerance=1e-20", status=1)


def test_labels_cannot_steer_the_terminal(solve):
    Path("t.csv").write_text(HEADER + "\x1b[2J,[red]go,\x1b[2J,1,1\n")
    assert "\\x1b[2J  [red]go" in solve("t.csv", "--discount=0.5")


def test_a_module(solve):
    Path("shop.py").write_text(SHOP)
    result = solve("shop.py:shop", "--set", "pay=3", "--discount=0.5", "--json")
    assert result["start_value"] == pytest.approx(2)
    result = solve("shop.py:ready", "--start=1", "--discount=0.5", "--json")
    assert result["start_value"] == pytest.approx(4 / 3)


def test_a_built_in_an_environment_and_a_map(solve):
    assert solve("maze", "--json")["values"]["7"] == pytest.approx(65.61)
    result = solve("FrozenLake-v1", "--set=is_slippery=false", "--discount=0.5", "--json")
    assert result["start_value"] == pytest.approx(0.5**5, abs=1e-6)
    Path("hall.txt").write_text("...\n.#.\n")
    assert solve("hall.txt", "--goal=2,1", "--start=0,1", "--json")["start_value"] == pytest.approx(
        4
    )


def test_a_log_leads_with_its_support(solve):
    rows = ["s,usual,1,end", "s,usual,2,end"] * 50 + ["s,lucky,10,end"]
    Path("log.csv").write_text("\n".join(["state,action,reward,next_state", *rows]))
    options = ["--logs", "log.csv", "--terminal=end", "--discount=0.9"]
    summary = solve(*options, "--out=policy.csv")
    assert summary.startswith("Keep to what the log did")
    assert summary.split("What 101")[1].splitlines()[2].split()[:3] == ["s", "lucky", "1"]
    assert summary.index("95% interval") < summary.index("Error bound")
    assert pl.read_csv("policy.csv")["survival"][0] < 0.85
    result = solve(*options, "--min-count=5", "--json")
    assert result["resampling"]["count"] == {"s": 100, "end": 0}
    assert result["resampling"]["interval"] == pytest.approx([1.4, 1.6], abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.csv", "no objective"),
        ("model.csv --discount=1.5", "from 0 to 1"),
        ("model.csv --discount=0.9 --method=fast", "no method 'fast'"),
        ("model.csv --discount=0.9 --start=nwe", "no state 'nwe'"),
        ("model.csv --discount=0.9 --slip=0.1", "no option 'slip'"),
        ("model.csv --discount=0.9 --columns=state", "NAME=VALUE"),
        ("model.csv --discount=0.9 --out=./model.csv", "is an input"),
        ("absent.csv --out=policy.doc", "must end in"),
        ("absent.csv --plot=nowhere/policy.png", "no folder"),
        ("absent.csv", "No such file"),
        (".", "Is a directory"),
        ("gridwrld", "Did you mean 'gridworld'"),
        ("maze --set=size", "NAME=VALUE"),
        ("CartPole-v1 --discount=0.9", "table"),
        ("shop.py", "shop.py:name"),
        ("shop.py:shpo", "Did you mean 'shop'"),
        ("shop.py:broken", "shop.py:11: ZeroDivisionError"),
        ("shop.py:ready --set=pay=2", "already built"),
    ],
)
def test_bad_input_exits_with_2(solve, arguments, message):
    Path("model.csv").write_text(MACHINE.read_text())
    Path("shop.py").write_text(SHOP)
    assert message in solve(*arguments.split(), status=2)
    assert Path("model.csv").read_text() == MACHINE.read_text()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy"}),
        (["--version"], {"numpy"}),
        (["solve", MACHINE, "--discount=0.95"], {"polars", "scipy", "gymnasium", "matplotlib"}),
    ],
)
def test_small_jobs_import_little(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "bellmark", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "rich", *unwanted}


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_quietly_and_writes_nothing(tmp_path):
    (tmp_path / "slow.py").write_text("import time\nprint('ready', flush=True)\ntime.sleep(60)\n")
    command = [sys.executable, "-m", "bellmark", "solve", "slow.py:model", "--out=policy.csv"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert not list(tmp_path.glob("*.csv"))


def test_unicode_text_from_excel_is_not_taken_for_a_map(solve):
    Path("t.txt").write_text(MACHINE.read_text().replace(",", "\t"), encoding="utf-16")
    assert "utf-16" in solve("t.txt", "--discount=0.9")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_behind_standard_output_gives_no_traceback():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "bellmark", "solve", MACHINE, "--discount=0.9"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_long_table_opens_at_the_start_and_counts_the_cells_cut_off(solve):
    Path("hall.maze").write_text("..#.......\n###.......\nG........S\n")
    summary, table = solve("hall.maze").split("\n\n")
    assert "Endless loss    in 2 of the states" in summary
    assert table.splitlines()[1].split()[:4] == ["(9,", "2)", "left", "9.000000"]
    assert "inf" not in table
