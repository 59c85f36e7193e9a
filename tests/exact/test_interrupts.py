"""Ctrl-C ends a solve, and the work behind it. Each job would take minutes or hours."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")

PROGRAM = """
import signal, sys, threading, time
import numpy as np, psutil
from scipy import sparse
import bellmark as bm
from bellmark.core.system.interrupts import interruptibly
from bellmark.exact.linalg.sparse_elimination import factorise, without_diagonal

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
rng = np.random.default_rng(0)

def random_rows(rows, states):
    targets = rng.integers(states, size=5 * rows)
    return sparse.csr_array((np.full(5 * rows, 0.2), targets, 5 * np.arange(rows + 1)))

def solve(states, **options):
    state, action = np.divmod(np.arange(2 * states), 2)
    mdp = bm.from_pairs(state, action, random_rows(2 * states, states), rng.random(2 * states))
    bm.solve(mdp, **options)

def eliminate(states):
    factorise(without_diagonal(random_rows(states, states)), np.ones(states))

def one_long_call(seconds):
    interruptibly(lambda: time.sleep(seconds), 10**9)

{warm_up}
try:
    print("started", flush=True)
    {job}
except KeyboardInterrupt:
    for thread in threading.enumerate():
        if thread.name == "bellmark" and {waits}:
            thread.join()
    print("interrupted, with", len(psutil.Process().children()), "children")
"""


@pytest.mark.parametrize(
    ("warm_up", "job"),
    [
        ("solve(50, horizon=5)", "solve(60_000, horizon=10**8)"),
        ("eliminate(50)", "while True: eliminate(8000)"),
        (
            "solve(50, discount=0.9, method='linear-program')",
            "solve(30_000, discount=0.99, method='linear-program')",
        ),
        ("", "one_long_call(3600)"),
    ],
    ids=["horizon", "elimination", "linear-program", "one-long-call"],
)
def test_ctrl_c_ends_the_job_and_the_process_can_exit(warm_up, job):
    program = PROGRAM.format(warm_up=warm_up, job=job, waits=bool(warm_up))
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            assert run.stdout.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.7)
            run.send_signal(signal.SIGINT)
            assert run.communicate(timeout=60)[0] == "interrupted, with 0 children\n"
        finally:
            run.kill()
    assert run.returncode == 0
