"""Each verb gives the same on a model with post-decision states as on its flat form."""

from dataclasses import replace

import numpy as np
import pytest

import bellmark as bm
from bellmark.core.post_decision import PostDecisionMDP
from tests.exact.post_decision_models import split_model

DEMANDS = list(enumerate([0.25, 0.5, 0.25]))


@pytest.fixture
def forms(monkeypatch):
    """A shop in both forms. The first fails if anything flattens it."""
    orders = {(stock, n): (stock + n, -2.0 * n) for stock in range(6) for n in range(6 - stock)}
    sales = [
        [(p, max(shelf - demand, 0), 5.0 * min(shelf, demand) - shelf / 4) for demand, p in DEMANDS]
        for shelf in range(6)
    ]
    shop = split_model(orders, sales, 6, start=0, discount=0.9)
    flat = replace(shop).flat
    monkeypatch.delattr(PostDecisionMDP.flat, "func")
    return shop, flat


def test_a_sampled_step_pays_for_the_decision_and_the_outcome(forms):
    env = bm.to_gymnasium(forms[0])
    assert env.P[1][2] == [(0.25, 3, -4.75, False), (0.5, 2, 0.25, False), (0.25, 1, 5.25, False)]
    steps = []
    for env in map(bm.to_gymnasium, forms):
        env.reset(seed=0)
        steps.append([env.step(1)[:2] for _ in range(30)])
    assert steps[0] == steps[1]


@pytest.mark.filterwarnings("ignore:5 of 5 episodes")
def test_simulations_and_open_loop_plans(forms):
    found, expected = (bm.distribution_after(mdp, [3, 1, 0]).array for mdp in forms)
    np.testing.assert_allclose(found, expected)
    found, expected = (
        bm.evaluate(
            replace(mdp, objective=None),
            lambda stock: max(2 - stock, 0),
            episodes=5,
            max_steps=20,
            seed=0,
        )
        for mdp in forms
    )
    assert found.returns.tolist() == expected.returns.tolist()


@pytest.mark.parametrize("objective", [{}, {"average": True}, {"horizon": 3}])
def test_a_tabular_learner_sees_the_same_steps(forms, objective):
    found, expected = (bm.learn(mdp, steps=5000, seed=0, **objective) for mdp in forms)
    when = {"time": 1} if "horizon" in objective else {}
    assert found.q(1, **when) == expected.q(1, **when)
    assert found.curve["regret"][-1] == pytest.approx(expected.curve["regret"][-1], abs=1e-5)


def test_a_compiled_simulator_takes_the_same_steps(forms):
    from bellmark.deep.drivers.table_simulator import TableSimulator, build_tables

    steps = []
    for mdp in forms:
        simulator = TableSimulator(*build_tables(mdp, np.zeros(1, int), np.ones(1), None))
        rng = np.random.default_rng(0)
        steps.append([simulator.step(np, 1, action % 5, rng) for action in range(40)])
    assert steps[0] == steps[1]


def test_a_search_visits_the_same_states(forms):
    found, expected = (bm.plan(mdp, 1, bm.MCTS(simulations=300), seed=0) for mdp in forms)
    assert found.visits == expected.visits


def test_results_are_saved_exported_and_drawn(forms, tmp_path, monkeypatch):
    shop, flat = forms
    best, run = bm.solve(shop), bm.learn(shop, steps=1000, seed=0, out=tmp_path / "run")
    assert bm.resume(tmp_path / "run", steps=2000).steps == 2 * run.steps
    for result in best, bm.solve(shop, horizon=4), bm.evaluate(shop, run):
        bm.save(result, path := tmp_path / type(result).__name__)
        assert bm.load(path).to_frame().equals(result.to_frame())
    bm.export(best, tmp_path / "policy.csv")
    assert bm.evaluate(flat, tmp_path / "policy.csv").regret == 0
    images = [bm.plot(mdp, "transitions").axes[0].images[0].get_array() for mdp in forms]
    np.testing.assert_allclose(*images)
    monkeypatch.undo()  # A small model is flattened to see whether it is a grid world.
    bm.report(best, tmp_path / "report.html")
    assert "Optimal policy" in (tmp_path / "report.html").read_text()
