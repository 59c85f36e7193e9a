"""Whatever is done to a file, its reader gives a result or a `BellmarkError`."""

import os
import random
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from PIL import Image

import bellmark as bm

EXAMPLES = Path(__file__).parents[2] / "examples"
TRIALS = int(os.environ.get("FUZZ_TRIALS", 100))
AWKWARD = [
    *(bytes([mark]) for mark in b',;\t| "\n\r\0\xff.-/%([{:&*!#SG'),
    *(b"nan", b"inf", b"1e999", b"1e-999", b"1/0", b"9" * 5000, b"[" * 2000, b"state", b"time"),
    *(text.encode() for text in ("\ufeff", "\u2028", "²", "٣", "é", "2024-13-45", "0001-01-01")),
]
ROS_MAP = b"""image: floor.png
resolution: 0.5
origin: [0.0, 0.0, 0.0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
"""


def damaged(whole, dice):
    data = bytearray(whole)
    for _ in range(dice.choice([1, 1, 2, 5])):
        at, other = dice.randrange(len(data) + 1), dice.randrange(len(whole))
        pieces = [b"", dice.randbytes(1), dice.choice(AWKWARD), whole[other : other + 30]]
        piece = dice.choice(pieces)
        data[at : at + dice.choice([0, 1, len(piece), 4, 40])] = piece
    return data


def read_log(path):
    return bm.from_logs(path, unit="machine", time="week")


def read_policy(path):
    return bm.evaluate(bm.from_table(EXAMPLES / "machine.csv", discount=0.9), path)


def read_ros_map(path):
    return bm.from_map(path.with_name("floor.yaml"), goal=(0.2, 0.2))


READERS = {
    "machine.csv": bm.from_table,
    "machine.xlsx": bm.from_table,
    "machine.parquet": bm.from_table,
    "fleet.csv": read_log,
    "policy.csv": read_policy,
    "rooms.maze": bm.from_map,
    "arena.map": lambda path: bm.from_map(path, goal=(0, 0)),
    "floor.yaml": read_ros_map,
    "floor.png": read_ros_map,
}


@pytest.fixture
def folder(tmp_path):
    for example in EXAMPLES.glob("*.*"):
        (tmp_path / example.name).write_bytes(example.read_bytes())
    machine = pl.read_csv(EXAMPLES / "machine.csv")
    machine.write_excel(tmp_path / "machine.xlsx")
    machine.write_parquet(tmp_path / "machine.parquet")
    (tmp_path / "policy.csv").write_text(
        "state,action,probability\nworn,run,0.5\nworn,service,0.5\nfailing,replace,1\n"
    )
    (tmp_path / "arena.map").write_text("type octile\nheight 2\nwidth 3\nmap\n..@\n.T.\n")
    (tmp_path / "floor.yaml").write_bytes(ROS_MAP)
    Image.new("L", (6, 4), 254).save(tmp_path / "floor.png")
    return tmp_path


@pytest.mark.parametrize("name", READERS)
def test_damage_gives_a_result_or_a_refusal(name, folder):
    path, dice, read = folder / name, random.Random(name), READERS[name]
    whole = path.read_bytes()
    read(path)
    survivors = 0
    for _ in range(TRIALS):
        path.write_bytes(damaged(whole, dice))
        with suppress(bm.BellmarkError):
            read(path)
            survivors += 1
    assert survivors < TRIALS
