"""Actors step as local copies do, whichever of their messages is lost."""

import threading
from contextlib import ExitStack
from copy import deepcopy
from itertools import count

import gymnasium
import jax
import numpy as np
import pytest

import bellmark as bm
from bellmark.core.system.executors import LostError
from bellmark.deep.drivers import actors
from bellmark.deep.drivers.env_source import EnvSource
from tests.deep.probes import Corridor, actions_for

COPIES, STEPS = 5, 12


class UnreliableHost:
    """A host in this process, whose actors die at the messages with these numbers."""

    def __init__(self, fatal=(), free_cores=2):
        self.fatal, self.free_cores, self.message_numbers = fatal, free_cores, count()

    def start_actor(self, make):
        return UnreliableActor(self, make)


class UnreliableActor:
    def __init__(self, host, make):
        self.host, self.make, self.inner = host, make, make()

    def ask(self, message):
        if next(self.host.message_numbers) in self.host.fatal:
            self.inner = None
        return lambda: deepcopy(self.living()(message))

    def living(self):
        if self.inner is None:
            raise LostError
        return self.inner

    def replace(self):
        self.inner = self.make()


def source(problem="Taxi-v4"):
    return EnvSource(problem, 5, ExitStack())


def played(copies, steps=STEPS):
    return [copies.step(copies.observation.mask.argmax(axis=1)[:, None]) for _ in range(steps)]


def started(copies):
    copies.reset(3)
    return copies


def assert_same(found, expected):
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.parametrize("save_interval", [0, 1000])
def test_an_actor_lost_at_any_message_changes_nothing(save_interval, monkeypatch, caplog):
    monkeypatch.setattr(actors, "_SAVE_INTERVAL_SECONDS", save_interval)
    expected = played(started(source().make_sync_batch(COPIES)))
    for fatal in {0}, {3}, {5, 6}, {8, 10, 12}, {21}:
        assert_same(
            played(started(actors.RemoteEnvBatch(source(), COPIES, UnreliableHost(fatal)))),
            expected,
        )
    assert not caplog.text


def test_a_saved_state_moves_between_one_machine_and_any_number_of_actors():
    expected, copies = (
        played(started(source().make_sync_batch(COPIES))),
        started(source().make_sync_batch(COPIES)),
    )
    found = played(copies, 3)
    for cores in 2, 9, None:
        state, copies = copies.get_state(), source().make_sync_batch(COPIES)
        if cores:
            copies = actors.RemoteEnvBatch(source(), COPIES, UnreliableHost(free_cores=cores))
        copies.reset(99)
        assert copies.set_state(state)
        found += played(copies, 3)
    assert_same(found, expected)


class Live(gymnasium.Env):
    """Like a real machine, it never shows the same thing twice, and cannot be put back."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1e6), gymnasium.spaces.Discrete(2)
    clock = count()

    def __init__(self):
        self.connection = threading.Lock()

    def reset(self, *, seed=None, options=None):
        return np.float32([next(self.clock)]), {}

    def step(self, action):
        return np.float32([next(self.clock)]), 1.0, False, False, {}


def test_episodes_that_cannot_be_replayed_start_again_and_no_step_is_invented(caplog):
    copies = started(actors.RemoteEnvBatch(source(Live), 2, UnreliableHost({6})))
    outcomes = [copies.step(np.zeros((2, 1), int)) for _ in range(4)]
    assert [it.valid.tolist() for it in outcomes] == [[1, 1], [1, 1], [0, 1], [1, 1]]
    assert outcomes[-1].elapsed.tolist() == [0, 3]
    assert "episodes start again" in caplog.text


def test_an_environment_that_keeps_killing_its_actor_is_named():
    with pytest.raises(bm.BellmarkError, match="crashing its process"):
        played(started(actors.RemoteEnvBatch(source(), COPIES, UnreliableHost(range(4, 1000)))))


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (lambda: "treasure", "compiled with the learner"),
        (lambda: Corridor(actions_for("ppo")), "compiled with the learner"),
        (lambda: gymnasium.make("CartPole-v1"), "already made"),
    ],
)
def test_what_has_no_actors_is_refused(problem, message, monkeypatch):
    monkeypatch.setattr("bellmark.workers.cluster.connection", pytest.fail)
    with pytest.raises(bm.BellmarkError, match=message):
        bm.learn(problem(), "ppo", steps=10, discount=0.9, cluster="auto")
