"""The median time of a step of 8 copies of an environment: here, and on a cluster's actors.

python -m benchmarks.actors HOST:PORT
"""

import sys
import time
from contextlib import ExitStack
from functools import partial

import gymnasium
import numpy as np

from bellmark.deep.drivers.actors import RemoteEnvBatch
from bellmark.deep.drivers.env_batch import EnvBatch
from bellmark.deep.drivers.env_source import EnvSource
from bellmark.workers.cluster import connect_cluster
from benchmarks.timing import print_table

COPIES, SECONDS = 8, 1.5


class Busy(gymnasium.Wrapper):
    """Pendulum, with a step that also takes so many milliseconds of computing."""

    def __init__(self, milliseconds: float) -> None:
        super().__init__(gymnasium.make("Pendulum-v1"))
        self.seconds = milliseconds / 1000

    def step(self, action):
        until = time.perf_counter() + self.seconds
        while time.perf_counter() < until:
            pass
        return super().step(action)


def milliseconds_a_step(copies: EnvBatch) -> float:
    copies.reset(0)
    times, until = [], time.perf_counter() + SECONDS
    while (began := time.perf_counter()) < until:
        copies.step(np.zeros((COPIES, 1), np.float32))
        times.append(time.perf_counter() - began)
    return 1000 * float(np.median(times))


def row(added: float) -> list[object]:
    with ExitStack() as exits, connect_cluster(sys.argv[1]) as cluster:
        source = EnvSource(partial(Busy, added), None, exits)
        here = milliseconds_a_step(source.make_batch(COPIES))
        cores = cluster.free_cores
        there = milliseconds_a_step(RemoteEnvBatch(source, COPIES, cluster))
    return [added, min(cores, COPIES), here, there, here / there]


if __name__ == "__main__":
    header = ["Added to a copy's step, ms", "Actors", "Here, ms", "On actors, ms", "Ratio"]
    print_table(header, map(row, [0, 1, 10]))
