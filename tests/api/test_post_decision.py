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


def offers(**options):
    """Return both forms of a model in which 40 states share two rows of 41 outcomes."""

    def decide(price, buys):
        return buys, buys * (30.0 - price), {"bought": buys}

    def draw(bought):
        ending = 0.1 + 0.1 * bought if options.get("discount") == 1 else 0.0
        prices = [((1 - ending) / 40, price / (2 - bought), 0.0) for price in range(40)]
        return [*prices, (ending, "closed", 0.0)]

    mdp = bm.from_function(
        draw, [0, 1], post_decision=decide, start=3.0, terminal=["closed"], **options
    )
    return mdp, replace(mdp).flat


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"discount": 1}, {"average": True}])
def test_limits_are_met_without_a_row_for_each_state(objective, monkeypatch):
    mdp, flat = offers(**objective)
    monkeypatch.delattr(PostDecisionMDP.flat, "func")
    limit = {"bought": 0.31 if "average" in objective else 2.1}
    found, expected = (bm.solve(it, at_most=limit) for it in (mdp, flat))
    assert found.measures == pytest.approx(limit)
    assert found.value(3.0) == pytest.approx(expected.value(3.0))


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"discount": 1}, {"average": True}])
def test_the_ends_of_a_grid_are_checked_without_a_row_for_each_state(objective, monkeypatch):
    mdp, flat = offers(grid=np.linspace(0, 39, 9), **objective)
    monkeypatch.delattr(PostDecisionMDP.flat, "func")
    found, expected = (bm.evaluate(it, lambda price: {0: 0.3, 1: 0.7}) for it in (mdp, flat))
    shares = [end.share for end in expected.grid_ends]
    assert min(shares) > 0.01
    assert [end.share for end in found.grid_ends] == pytest.approx(shares)


def test_many_actions_are_not_flattened_to_look_for_a_grid_world(monkeypatch):
    mdp = bm.from_function(
        lambda kept: [(0.25, kept + income, 0.0) for income in range(4)],
        lambda wealth: range(min(wealth + 1, 80)),
        post_decision=lambda wealth, kept: (kept, (wealth - kept) ** 0.5),
        start=0,
    )
    monkeypatch.delattr(PostDecisionMDP.flat, "func")
    assert not bm.plot(bm.solve(mdp, discount=0.9), "values").axes[0].images
