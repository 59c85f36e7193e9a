"""A user's named subclass is learnt, compared, saved and resumed like a built-in algorithm."""

import pickle
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.learning import registry
from bellmark.core.results.comparison_state import Variant
from bellmark.training.comparison.jobs import _Job, _remote_worker
from bellmark.training.options import train_options
from bellmark.workers import packing
from tests.store.stopping import assert_same, broken

needs_jax = pytest.mark.skipif(not find_spec("jax"), reason="needs the deep extra")
ARMS = bm.bernoulli_arms({"a": 0.2, "b": 0.7})
IMPORTS = """
from __future__ import annotations
from typing import NamedTuple
import bellmark as bm
from bellmark.extending import add, read
"""
# Each rule has the class name and fields of a built-in one.
TABULAR = """
class QLearningRule(NamedTuple):
    unused: None = None
    def update(self, table, step):
        add(table, table.values, step.pair, 1.0)
        return 0.0

class Mine(bm.QLearning, name="mine"):
    knob: float = bm.setting(1.0, "A new setting.", above=0)
    def update_rule(self, allocator):
        return QLearningRule()
"""
BANDIT = """
class EpsilonGreedyRule(NamedTuple):
    exploration_rate: float
    step_size: float
    def score_arms(self, state):
        state.probabilities[0], state.probabilities[1] = 1.0, 0.0
    def update_arm(self, state, arm, reward):
        pass

class Mine(bm.EpsilonGreedyBandit, name="mine"):
    knob: float = 1.0
    def update_rule(self):
        return EpsilonGreedyRule(0.0, 0.0)
"""
DEEP = """
class Learner(bm.A2C.learner):
    def learn(self, xp, state, rollout, *rest):
        rollout = rollout._replace(reward=-self.config.knob * rollout.reward)
        return super().learn(xp, state, rollout, *rest)

class Mine(bm.A2C, name="mine"):
    learner = Learner
    knob: float = bm.setting(1.0, "A new setting.", above=0)
"""
SELF_PLAY = """
class Mine(bm.AlphaZero, name="mine"):
    knob: float = bm.setting(1.0, "A new setting.", above=0)
    games: int = 1
    simulations: int = 2
    channels: int = 8
    blocks: int = 0
    batch_size: int = 16
    passes: float = 0.1
"""
every_family = pytest.mark.parametrize(
    ("source", "problem", "options"),
    [
        pytest.param(TABULAR, "gridworld", {"steps": 600}, id="tabular"),
        pytest.param(BANDIT, ARMS, {"steps": 600}, id="bandit"),
        pytest.param(DEEP, "gridworld", {"steps": 1_500}, id="deep", marks=needs_jax),
        pytest.param(
            SELF_PLAY,
            "tic-tac-toe",
            {"steps": 30, "evaluation_episodes": 2},
            id="self-play",
            marks=needs_jax,
        ),
    ],
)


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_CUSTOM", {})


def define(source):
    """Run the source as a notebook runs a cell, and return its algorithm."""
    variables = {"__name__": "__main__"}
    exec(IMPORTS + source, variables)
    return variables["Mine"]


@every_family
def test_it_is_learnt_saved_resumed_and_compared_by_name(
    source, problem, options, tmp_path, monkeypatch
):
    monkeypatch.setenv("BELLMARK_THREADS", "1")
    mine, options = define(source), options | {"checkpoints": 3}
    whole = bm.learn(problem, "mine:knob=2", seed=0, **options)
    assert whole.algorithm == mine(knob=2)
    broken(problem, mine(knob=2), tmp_path / "run", at=options["steps"] // 2, seed=0, **options)
    with monkeypatch.context() as new_process:
        new_process.setattr(registry, "_CUSTOM", {})
        for call in bm.load, bm.resume:
            with pytest.raises(bm.BellmarkError, match=r"'mine'.*import its class"):
                call(tmp_path / "run")
    assert_same(bm.resume(tmp_path / "run"), whole)

    bm.compare(problem, ["mine"], seeds=1, grid={"knob": [2]}, out=tmp_path / "both", **options)
    comparison = bm.load(tmp_path / "both")
    assert comparison.algorithms == {"mine:knob=2.0": mine(knob=2)}

    resolved = resolve_problem(problem)
    worker = _remote_worker(
        resolved, train_options(resolved, options["steps"], options), [Variant(mine(knob=2))]
    )
    script = (
        "import pickle, sys; from bellmark.workers.packing import unpack_work\n"
        "worker, job = unpack_work(sys.stdin.buffer.read())\n"
        "pickle.dump(worker(job), sys.stdout.buffer)"
    )
    package = packing.pack_work((worker, _Job(0, (0,))))
    done = subprocess.run([sys.executable, "-c", script], input=package, stdout=-1, check=True)
    for name, values in pickle.loads(done.stdout).items():
        np.testing.assert_array_equal(values, comparison.results["mine:knob=2.0"][name])


def test_a_rule_is_not_confused_with_another_of_the_same_name():
    bm.learn(ARMS, "epsilon-greedy", steps=10)
    define(BANDIT)
    assert bm.learn(ARMS, "mine", steps=100).curve["total_regret"][-1] == pytest.approx(50)
    assert bm.Bandit(["a", "b"], "mine").decide().arm == "a"
    define(BANDIT.replace("1.0, 0.0", "0.0, 1.0"))
    assert bm.learn(ARMS, "mine", steps=100).curve["total_regret"][-1] == 0

    bm.learn("gridworld", "q-learning", steps=10)
    arrays = bm.learn("gridworld", define(TABULAR), steps=100).state.arrays()
    assert arrays["table.values"].sum() == 100


def test_a_saved_rule_can_validate_its_own_indices():
    mine = define("""
class Rule(NamedTuple):
    last: object
    def update(self, table, step):
        self.last[0] = step.pair
        return 0.0
    def is_valid(self, pairs):
        return self.last[0] < pairs

class Mine(bm.QLearning, name="mine"):
    def update_rule(self, allocator):
        return Rule(allocator.indices())
""")
    run = bm.learn("gridworld", mine, steps=10)
    assert bm.learn("gridworld", run, steps=10).steps == 20
    run.state.arrays()["rule.last"][0] = 10**9
    with pytest.raises(ValueError, match="do not fit"):
        bm.learn("gridworld", run, steps=10)


def test_a_subclass_with_no_name_is_not_taken_for_its_parent(tmp_path):
    class Eager(bm.Sarsa):
        step_size: float = 0.9

    comparison = bm.compare("gridworld", [Eager, "sarsa"], steps=10, seeds=1)
    assert list(comparison.results) == ["Eager", "sarsa"]
    with pytest.raises(bm.BellmarkError, match=r"class Eager\(Sarsa, name="):
        bm.learn("gridworld", Eager, steps=10, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_latest_definition_of_a_name_is_used(tmp_path, caplog):
    source = 'class Mine(bm.Sarsa, name="mine"): pass'
    run = bm.learn("gridworld", define(source), steps=10)
    latest = define(source)
    bm.save(run, tmp_path)
    assert type(bm.load(tmp_path).algorithm) is latest
    assert not caplog.text
    with pytest.raises(bm.BellmarkError, match="both labelled 'mine'"):
        bm.compare("gridworld", [run.algorithm, "mine"], steps=10)

    class Other(bm.Sarsa, name="mine"):
        pass

    assert "Other replaces Mine" in caplog.text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('class Mine(bm.Sarsa, name="Q_learning"): pass', "name of a built-in"),
        ('class Mine(bm.Sarsa, name="a:b"): pass', "letters, digits"),
        ('class Mine(bm.Sarsa, name="mine"): step_size = 0.1', "without a type"),
        ('class Mine(bm.NStepSarsa, name="mine"): lookahead = 3', "lookahead: int = 3"),
        ('class Mine(bm.Sarsa, name="mine"): k = bm.setting(2, "k")', "k: int = 2"),
    ],
)
def test_a_bad_definition_is_refused(source, message):
    with pytest.raises(bm.BellmarkError, match=message):
        define(source)
    assert registry.find_algorithm("mine") is None


def test_each_built_in_algorithm_is_listed_under_its_own_name():
    assert [config.name for config in registry.built_in_algorithms()] == list(registry.BUILT_IN)
