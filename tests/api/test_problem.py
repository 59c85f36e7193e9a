"""Every way of giving a problem resolves to one `Problem`, with the right views."""

import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial

import gymnasium
import pytest

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem, resolve_saved_problem
from bellmark.core.objective import Objective
from bellmark.core.problem import Environments, Problem

VIEWS = (bm.MDP, bm.BanditProblem, bm.Game, bm.Simulator, Environments)


def make_lake():
    return gymnasium.make("FrozenLake-v1")


@pytest.mark.parametrize(
    ("given", "name", "views"),
    [
        (lambda: "maze", "maze", {bm.MDP}),
        (lambda: bm.problem("maze"), "MDP", {bm.MDP}),
        (lambda: bm.bernoulli_arms([0.1, 0.2]), "BanditProblem", {bm.BanditProblem}),
        (lambda: bm.problem("tic-tac-toe"), "tic-tac-toe", {bm.Game}),
        (lambda: "cooling", "cooling", {bm.Simulator, Environments}),
        (lambda: "FrozenLake-v1", "FrozenLake-v1", {Environments}),
        (make_lake, "FrozenLake-v1", {Environments}),
        (lambda: make_lake, "make_lake", {Environments}),
        (lambda: partial(make_lake), "make_lake", {Environments}),
    ],
)
def test_each_kind_has_its_name_and_views(given, name, views):
    problem = resolve_problem(given())
    assert problem.name == name
    assert {kind for kind in VIEWS if problem.view(kind) is not None} == views
    assert resolve_problem(problem) is problem


def test_an_environment_says_whether_it_can_be_copied():
    vector = gymnasium.make_vec("FrozenLake-v1", 2)
    views = [resolve_problem(it).view(Environments) for it in (make_lake, make_lake(), vector)]
    flags = [(view.is_instance, view.is_vector) for view in views]
    assert flags == [(False, False), (True, False), (True, True)]


def test_an_id_passes_each_option_to_gymnasium_or_to_the_model():
    mdp = resolve_problem("FrozenLake-v1", map_name="8x8", start=3).to_mdp()
    assert len(mdp.states) == 64
    assert mdp.start[3] == 1


def test_a_problem_can_be_sent_to_a_worker():
    problem = pickle.loads(pickle.dumps(resolve_problem("FrozenLake-v1", map_name="8x8")))
    assert len(problem.to_mdp().states) == 64


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.solve("chess"), "chess is not a model .* it is a game. Use plan"),
        (lambda: bm.solve("cooling"), "cooling is not a model .* it is a simulator. Use learn"),
        (lambda: bm.match("maze", "random", "random"), "maze is not a game.* it is an MDP"),
        (lambda: bm.learn([1, 2], steps=10), "A list is not a problem. Give an MDP"),
        (lambda: bm.learn(type(bm.problem("chess")), steps=10), "not its class"),
    ],
)
def test_the_wrong_kind_is_refused_with_a_remedy(call, message):
    with pytest.raises(bm.BellmarkError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("shop.py:model", {}), ("shop:Shop-v0", {}), ("trading", {"prices": "../prices.csv"})],
)
def test_a_saved_name_never_leads_to_code_or_a_file(name, parameters):
    assert resolve_saved_problem(name, parameters) is None


def test_an_mdp_resolves_without_other_kinds_libraries():
    script = (
        "import sys; from bellmark.api.inputs.problem import resolve_problem;"
        "resolve_problem('maze').to_mdp(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "bellmark.core.mdp" in loaded
    assert not {"gymnasium", "jax", "bellmark.bandits"}.intersection(loaded)


def test_a_model_is_learnt_without_importing_gymnasium_or_polars():
    script = "import sys, bellmark as bm; bm.learn('maze', steps=10); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "bellmark.training.runner" in loaded
    assert not {"gymnasium", "jax", "polars"}.intersection(loaded)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda state: "up", "<lambda>, which needs arguments.*problem first"),
        (bm.MDP, "MDP, which needs arguments"),
        ("", "no file or built-in problem ''"),
    ],
)
def test_a_policy_a_class_or_empty_text_is_not_a_problem(given, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.evaluate(given, "maze")


def test_an_objective_without_keywords_is_not_saved_as_another(tmp_path):
    class Myopic(Objective):
        def __str__(self):
            return "myopic"

    with pytest.raises(bm.BellmarkError, match=r"myopic.*cannot be saved"):
        bm.save(replace(bm.problem("maze"), objective=Myopic()), tmp_path / "model")


def test_a_run_on_a_new_kind_of_problem_is_saved_with_its_model(tmp_path):
    class Boxed(Problem):
        def view(self, kind):
            return self.source[0] if kind is bm.MDP else None

    maze = bm.problem("maze")
    bm.learn(Boxed([maze], "boxed"), steps=50, seed=0, checkpoints=1, out=tmp_path / "run")
    assert bm.load(tmp_path / "run").problem.states == maze.states
    assert bm.resume(tmp_path / "run", steps=100).steps == 100
