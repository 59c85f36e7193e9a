import multiprocessing
import os
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import bellmark as bm
from bellmark.bandits.live import decision_log, store_sync
from bellmark.core.learning.registry import built_in_algorithms

ALGORITHMS = built_in_algorithms("bandit")
ARMS = ["a", "b", "c"]
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bandit.db"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1e9, time=lambda: clock.now)
    monkeypatch.setattr(decision_log, "time", clock)
    return clock


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_two_openings_and_a_restart_learn_what_one_bandit_does(algorithm, path):
    arms = ["a", 2, ("size", 3.5)]
    alone = bm.Bandit(arms, algorithm)
    shared = [bm.Bandit(arms, algorithm, store=path) for _ in range(2)]
    random = np.random.default_rng(0)
    for step in range(40):
        arm, reward, context = arms[step % 3], random.random(), random.normal(size=2)
        for bandit in alone, shared[random.integers(2)]:
            if step % 7 == 0:
                bandit.add("new")
                bandit.retire(arm)
            if step % 11 == 0:
                bandit.add(arm)
            bandit.update(arm, reward, context)
    for bandit in *shared, bm.Bandit(arms, algorithm, store=path):
        assert bandit.arms == alone.arms
        assert bandit.to_frame([1, 2]).equals(alone.to_frame([1, 2]))


def test_a_reward_counts_once_wherever_it_is_sent(path):
    first, second = (bm.Bandit(ARMS, "linucb", store=path) for _ in range(2))
    decision = first.decide([1, 2])
    assert [second.reward(decision.id, 3), first.reward(decision.id, 5)] == [True, False]
    assert first.to_frame([1, 2])["pulls"].sum() == 1
    logged = second.log().select("id", "arm", "probability", "reward", "context_0", "context_1")
    assert logged.rows() == [(*decision, 3, 1, 2)]


def test_the_id_of_another_store_is_refused():
    first, second = bm.Bandit(ARMS, "ucb1"), bm.Bandit(ARMS, "ucb1")
    second.decide()
    with pytest.raises(bm.BellmarkError, match="no decision"):
        second.reward(first.decide().id, 1)


@pytest.mark.parametrize("stored", [False, True])
def test_reporting_only_clicks_teaches_the_true_rate(stored, path, clock):
    rates, random = {"a": 0.1, "b": 0.3}, np.random.default_rng(0)
    bandit = bm.Bandit(
        rates, "epsilon-greedy:exploration_rate=1", 0, store=path if stored else None, wait=60
    )
    for _ in range(2000):
        clock.now += 1
        decision = bandit.decide()
        if random.random() < rates[decision.arm]:
            bandit.reward(decision.id, 1)
    assert 50 < bandit.log()["waiting"].sum() <= 60
    clock.now += 60
    assert bandit.to_frame()["pulls"].sum() == 2000
    assert bandit.to_frame()["mean"].to_list() == pytest.approx([0.1, 0.3], abs=0.04)
    assert bm.evaluate_logs(bandit, "b").mean == pytest.approx(0.3, abs=0.04)


def test_a_decision_keeps_its_own_default_and_a_late_reward_is_turned_away(path, clock):
    wait = timedelta(seconds=5)
    decision = bm.Bandit(ARMS, "ucb1", store=path, wait=wait, default_reward=-2).decide()
    clock.now += 6
    restarted = bm.Bandit(ARMS, "ucb1", store=path)
    with pytest.raises(bm.BellmarkError):
        restarted.update("z", 1)
    assert restarted.reward(decision.id, 1) is False
    assert restarted.log().select("reward", "expired").rows() == [(-2, True)]
    assert restarted.to_frame()["pulls"].sum() == 1


def test_an_interrupted_call_leaves_no_trace(path, monkeypatch):
    bandit = bm.Bandit(ARMS, "linucb", store=path)
    decision = bandit.decide([1])

    def interrupt(_):
        raise KeyboardInterrupt

    for call in lambda: bandit.reward(decision.id, 1), lambda: bandit.add("d"):
        with monkeypatch.context() as patch:
            patch.setattr(store_sync, "to_bytes", interrupt)
            with pytest.raises(KeyboardInterrupt):
                call()
    assert bandit.reward(decision.id, 1)
    assert bandit.arms == ARMS
    assert bandit.to_frame([1])["pulls"].sum() == 1


def test_the_work_of_a_call_does_not_grow_with_the_log(path):
    bandit = bm.Bandit(ARMS, "ucb1", store=path, wait=3600)

    def instructions():
        steps = []
        bandit.reward(bandit.decide().id, 1)
        bandit._database._connection.set_progress_handler(lambda: steps.append(1), 1)
        bandit.reward(bandit.decide().id, 1)
        bandit._database._connection.set_progress_handler(None, 1)
        return len(steps)

    early = instructions()
    for _ in range(2000):
        bandit.decide()
    assert instructions() < 1.2 * early


@pytest.mark.parametrize(
    ("arms", "algorithm", "message"),
    [
        (ARMS, "thompson", "uses .*ucb1.*not .*thompson"),
        (ARMS, "ucb1:scale=2", "not .*2.0"),
        ([*ARMS, "d"], "ucb1", r"no 'd'.*add\('d'\)"),
        (["a", "b"], "ucb1", r"retire\('c'\)"),
    ],
)
def test_another_bandit_is_refused_and_the_store_is_unharmed(arms, algorithm, message, path):
    with bm.Bandit(ARMS, "ucb1", store=path) as bandit:
        bandit.update("a", 1)
    before = path.read_bytes()
    with pytest.raises(bm.BellmarkError, match=message):
        bm.Bandit(arms, algorithm, store=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "choices", "scores"),
    [
        ("thompson", "ccbabbaabbbbbabbbabb", [0.420081238, 0.476889297, 0.356971536]),
        ("linear-thompson", "ccbabbaabbbbbaabbabb", [0.530590737, 0.542798854, 0.395406738]),
    ],
)
def test_a_store_of_version_0_1_goes_on_as_it_did_there(name, choices, scores, path):
    shutil.copy(Path(__file__).with_name("stores") / f"{name}.db", path)
    bandit, random = bm.Bandit(ARMS, name, seed=0, store=path), np.random.default_rng(1)
    assert bandit.arms == ["a", "b"]
    bandit.add("c")
    for _ in choices:
        decision = bandit.decide(random.random(2))
        bandit.reward(decision.id, 0.2 + 0.3 * random.random() + 0.1 * (decision.arm == "b"))
    assert "".join(bandit.log()["arm"][13:]) == choices
    assert bandit.to_frame([1, 2])["score"].to_list() == pytest.approx(scores, abs=1e-8)


def test_a_reward_is_flushed_through_the_drives_cache_on_macos(path):
    bandit = bm.Bandit(ARMS, "ucb1", store=path)
    bandit.update("a", 1)
    assert bandit._database.read("PRAGMA fullfsync") == [(1,)]


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize("kind", ["text", "database", "later format"])
def test_a_foreign_file_is_refused_and_unharmed(kind, path):
    if kind == "text":
        path.write_text("arm,reward\na,1\n")
    elif kind == "database":
        run_sql(path, "CREATE TABLE customers (name TEXT)")
    else:
        bm.Bandit(ARMS, "ucb1", store=path)
        run_sql(path, "PRAGMA user_version = 3")
    before = path.read_bytes()
    with pytest.raises(bm.BellmarkError, match=r"not a bandit's store|format 3"):
        bm.Bandit(ARMS, "ucb1", store=path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_store_that_cannot_be_used_says_why(path):
    with pytest.raises(bm.BellmarkError, match="folder"):
        bm.Bandit(ARMS, "ucb1", store=path / "missing" / "bandit.db")
    with pytest.raises(bm.BellmarkError, match="cannot be stored"):
        bm.Bandit([object()], "ucb1", store=path)
    bm.Bandit(ARMS, "ucb1", store=path)
    run_sql(path, "UPDATE arms SET numbers = x'00' WHERE key = 1")
    with pytest.raises(bm.BellmarkError, match="damaged"):
        bm.Bandit(ARMS, "ucb1", store=path)


def start(job, *arguments):
    process = multiprocessing.get_context("fork").Process(target=job, args=arguments)
    process.start()
    return process


@forks
def test_forks_and_restarts_have_their_own_streams_under_one_seed(path):
    bandit = bm.Bandit(ARMS, "epsilon-greedy", seed=0, store=path)
    bandit.choose()
    results = multiprocessing.get_context("fork").SimpleQueue()

    def draw(bandit):
        results.put("".join(bandit.choose() for _ in range(40)))

    for process in [start(draw, bandit) for _ in range(2)]:
        process.join()
    draw(bandit)
    draw(bm.Bandit(ARMS, "epsilon-greedy", seed=0, store=path))
    assert len({results.get() for _ in range(4)}) == 4


@forks
def test_four_processes_some_killed_lose_and_double_no_acknowledged_reward(path):
    warm = bm.Bandit(ARMS, "thompson")
    warm.reward(warm.decide().id, 1)  # The children inherit the compiled code.
    receipts, stop = path.with_name("receipts"), path.with_name("stop")
    receipts.touch()

    def serve():
        bandit = bm.Bandit(ARMS, "thompson", seed=0, store=path)  # They race to create it.
        with receipts.open("ab", buffering=0) as file:
            while not stop.exists():
                decision = bandit.decide()
                for _ in range(2):
                    if bandit.reward(decision.id, decision.arm == "b"):
                        file.write(f"{decision.id}\n".encode())

    def await_receipts(count):
        deadline = time.monotonic() + 60
        while len(receipts.read_bytes().split()) < count:
            assert time.monotonic() < deadline
            time.sleep(0.002)

    workers, kills = [start(serve) for _ in range(4)], 12
    try:
        for kill in range(kills):
            await_receipts(len(receipts.read_bytes().split()) + 25)
            workers[kill % 4].kill()
            workers[kill % 4].join()
            workers[kill % 4] = start(serve)
    finally:
        stop.touch()
        for worker in workers:
            worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4

    bandit = bm.Bandit(ARMS, "thompson", store=path)
    acknowledged, scored = receipts.read_text().split(), bandit.log().drop_nulls("reward")
    assert len(set(acknowledged)) == len(acknowledged)
    assert set(acknowledged) <= set(scored["id"])
    assert len(scored) <= len(acknowledged) + kills  # Some die before they can write a receipt.
    pulls = [(scored["arm"] == arm).sum() for arm in ARMS]
    assert bandit.to_frame()["pulls"].to_list() == pulls
    assert bandit.to_frame()["successes"].to_list() == [0, pulls[1], 0]
