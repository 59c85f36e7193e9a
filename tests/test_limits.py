"""Input past each limit is refused within a cap on memory and processor time."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bellmark as bm

GIGABYTES, SECONDS = 3, 90  # for all the cases together
HEADER = ["state", "action", "next_state", "probability", "reward"]
ROS_MAP = "image: a.pgm\nresolution: 1\nnegate: 0\noccupied_thresh: 0.6\nfree_thresh: 0.2\n"


def written(name, text):
    Path(name).write_text(text)
    return name


def stay(state, action):
    return [(1, 0, 0)]


def geometric_demand(state, action):
    return ((0.5**demand, 0, 0) for demand in itertools.count(1))


def stray_cell():
    import xlsxwriter

    with xlsxwriter.Workbook("stray.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write("XFD1048576", "oops")
    bm.from_table("stray.xlsx")


def aliases():
    levels = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
    bm.from_map(written("m.yaml", f"a0: &a0 x\n{levels}{ROS_MAP}origin: *a11"), goal=(0, 0))


def large_image():
    written("a.pgm", "P5 9000 9000 255\n")
    bm.from_map(written("m.yaml", f"{ROS_MAP}origin: [0, 0, 0]"), goal=(0, 0))


def many_columns():
    from scipy import sparse

    bm.from_pairs([0], [0], sparse.csr_array(([1.0], [0], [0, 1]), (1, 10**11)), [0])


def short_rows():
    rows = "a,b,a,1,1\n" * 30_000
    bm.from_table(written("wide.csv", ",".join(HEADER) + "," * 30_000 + "\n" + rows))


HUGE = 10**12
CASES = {  # what the refusal says: the input
    "500,000 characters": lambda: bm.from_table("/dev/zero"),
    "192,000,000 characters": lambda: bm.from_map("/dev/zero"),
    "column 16,384": stray_cell,
    "sum to 30000": short_rows,
    "origin is nested": aliases,
    "not valid YAML": lambda: bm.from_map(written("m.yaml", "origin: " + "[" * 5000)),
    "9,000 × 9,000 cells": large_image,
    "100,000 × 100,000": lambda: bm.from_map(np.broadcast_to(False, (10**5, 10**5))),
    "16,000,000": lambda: bm.from_map(np.zeros((5000, 5000), bool), goal=(0, 0)),
    "2,000,000 states": lambda: bm.from_function(lambda s, a: [(1, s + 1, 0)], [0], start=0),
    "10,000,000 actions and outcomes": lambda: bm.from_function(geometric_demand, [0], start=0),
    "100,000,000 actions": lambda: bm.from_function(stay, range(HUGE), start=0),
    "100,000,000 states": many_columns,
    "from 1 to 100,000,000": lambda: bm.from_function(stay, [0], start=0, horizon=HUGE),
    "limit is 100,000": lambda: bm.sweep("inventory", discount=range(HUGE)),
    "checkpoints is": lambda: bm.learn("CartPole-v1", "sarsa", steps=HUGE, checkpoints=HUGE),
    "seeds is": lambda: bm.compare("cliff", ["sarsa"], steps=10, seeds=HUGE),
    "tiles": lambda: bm.learn("MountainCar-v0", "sarsa", steps=10, features=bm.Tiles(10**6)),
    "episodes is": lambda: bm.evaluate("CartPole-v1", lambda seen: 0, episodes=HUGE),
    "1,000,000 arms": lambda: bm.Bandit(HUGE, "ucb1"),
    "2,000 numbers": lambda: bm.Bandit(2, "linucb").choose([0.0] * 10**6),
    "100,000 actions": lambda: bm.Agent(HUGE).act(0),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_input_past_a_limit_is_refused_within_the_caps(tmp_path):
    # Each thread reserves memory that counts toward the cap.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "2"}
    command = [sys.executable, __file__]
    child = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr


if __name__ == "__main__":
    import resource
    import time

    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTES << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS,) * 2)
    for message, case in CASES.items():
        print(f"{time.process_time():5.1f} s  {message}", flush=True)
        with pytest.raises(bm.BellmarkError, match=message):
            case()
