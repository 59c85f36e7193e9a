"""A comparison keeps its runs as they finish, and is resumed to what the unbroken one gives."""

import gymnasium
import polars as pl
import pytest

import bellmark as bm
from bellmark.core.results.comparison_state import ComparisonState
from bellmark.training.comparison.jobs import _Worker
from tests.store.stopping import Crash

OPTIONS = {"steps": 300, "seeds": [7, 2**70, 3], "checkpoints": 3}


def first_action(state):
    return bm.problem("gridworld").legal_actions(state)[0]


def stopped_after(runs, monkeypatch, *arguments, **options):
    add, added = ComparisonState.add, []

    def add_and_crash(*arguments):
        added.append(add(*arguments))
        if len(added) == runs:
            raise Crash

    with monkeypatch.context() as patched, pytest.raises(Crash):  # noqa: PT012
        patched.setattr(ComparisonState, "add", add_and_crash)
        bm.compare(*arguments, **options)


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setenv("BELLMARK_THREADS", "1")


@pytest.mark.parametrize(
    ("problem", "algorithms", "options"),
    [
        ("maze", {"=1+1": "sarsa", "twin": "sarsa", "q": "q-learning"}, {"discount": 0.5}),
        ("gridworld", ["q-learning"], {"grid": {"step_size": [0.1, "0.5:0.1:100"]}}),
        ("gridworld", ["q-learning"], {"grid": {"discount": [0.3, 1]}}),
        ("gridworld", ["td", "td-lambda"], {"policy": first_action}),
        ("casino-a", ["thompson", "ucb1"], {}),
        ("FrozenLake-v1", ["sarsa", "q-learning"], {"episode_steps": 5}),
    ],
)
def test_finished_runs_are_kept_and_only_the_rest_are_run(
    problem, algorithms, options, tmp_path, monkeypatch
):
    whole = bm.compare(problem, algorithms, **OPTIONS, **options)
    stopped_after(4, monkeypatch, problem, algorithms, **OPTIONS, **options, out=tmp_path)
    with pytest.raises(bm.BellmarkError, match="2 runs to go"):
        bm.load(tmp_path)
    kept = pl.read_parquet(tmp_path / "results.parquet").filter(pl.col("algorithm") != "twin")
    assert kept.height == 4 * 3
    made, run_one = [], _Worker.__call__
    monkeypatch.setattr(
        _Worker,
        "__call__",
        lambda runner, job: made.append(job) or run_one(runner, job),
    )
    for found in bm.resume(tmp_path), bm.load(tmp_path), bm.resume(tmp_path):
        assert found.curves.equals(whole.curves)
        assert (found.seeds, found.algorithms) == (whole.seeds, whole.algorithms)
        assert (found.problem, found.objective) == (problem, whole.objective)
    assert len(made) == 2


def test_a_users_environment_is_given_again_and_the_length_is_fixed(tmp_path, monkeypatch):
    def lake():
        return gymnasium.make("FrozenLake-v1")

    stopped_after(1, monkeypatch, lake, "sarsa", **OPTIONS, out=tmp_path)
    with pytest.raises(bm.BellmarkError, match="problem="):
        bm.resume(tmp_path)
    with pytest.raises(bm.BellmarkError, match="cannot be made longer"):
        bm.resume(tmp_path, steps=600, problem=lake)
    whole = bm.compare(lake, "sarsa", **OPTIONS)
    assert bm.resume(tmp_path, problem=lake).curves.equals(whole.curves)


def test_a_comparison_is_never_overwritten_and_a_refused_one_leaves_nothing(tmp_path):
    with pytest.raises(bm.BellmarkError, match="cannot make"):
        bm.compare("Missing-v0", "sarsa", **OPTIONS, out=tmp_path / "one")
    comparison = bm.compare("maze", "sarsa", **OPTIONS, out=tmp_path / "one")
    bm.save(comparison, tmp_path / "two")
    for name in "one", "two":
        with pytest.raises(bm.BellmarkError, match="not overwritten"):
            bm.compare("maze", "sarsa", **OPTIONS, out=tmp_path / name)
        with pytest.raises(bm.BellmarkError, match="not overwritten"):
            bm.save(comparison, tmp_path / name)
        assert bm.load(tmp_path / name).curves.equals(comparison.curves)


def test_tensorboards_logs_may_go_inside_the_folder(tmp_path):
    pytest.importorskip("tensorboardX")
    out = tmp_path / "both"
    found = bm.compare("cliff", ["q-learning"], **OPTIONS, out=out, tensorboard=out / "logs")
    assert bm.load(out).curves.equals(found.curves)
    assert list(out.glob("logs/*/events.*"))
