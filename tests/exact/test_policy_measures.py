"""Measures from each builder, as `evaluate` and `sweep` report them and folders keep them."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import bellmark as bm
from bellmark.core.rows import Rows

OBJECTIVES = [{"discount": 0.9}, {"horizon": 5, "discount": 0.8}, {"average": True}]


def arrays():
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2)), rng.normal(size=(4, 2, 4))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_stochastic_policy_agrees_with_dense_algebra(objective):
    moves, costs, fuel = arrays()
    policy = np.array([[0.3, 0.7], [1, 0], [0.5, 0.5], [0, 1]])
    mdp = bm.from_arrays(moves, costs, measures={"fuel": fuel}, start=1, minimize=True)
    chain, paid = (
        np.einsum("sa,san->sn", policy, moves),
        np.einsum("sa,san,san->s", policy, moves, fuel),
    )
    steps = objective.get("horizon", 400)
    by_time = np.array([np.linalg.matrix_power(chain, t)[1] @ paid for t in range(steps)])
    discount = objective.get("discount")
    expected = discount ** np.arange(steps) @ by_time if discount else by_time[-1]
    final = {"final_reward": 7.0} if "horizon" in objective else {}
    found = bm.evaluate(mdp, policy, **objective, **final).measures
    assert found["fuel"] == pytest.approx(expected, abs=1e-6)
    assert found.error_bound("fuel") <= 1e-6


def test_arrays_pairs_and_tables_give_the_same_measure():
    moves, rewards, fuel = arrays()
    mean = (moves * fuel).sum(axis=2)
    state, action, reached = np.indices(moves.shape).reshape(3, -1)
    table = pl.DataFrame(
        {"state": state, "action": action, "next_state": reached, "probability": moves.ravel()}
        | {"reward": rewards[state, action], "Fuel (l)": fuel.ravel()}
    )
    pairs = state[::4], action[::4], moves.reshape(8, 4), rewards.ravel()
    by_action = [[sparse.csr_array(it[:, at]) for at in (0, 1)] for it in (moves, fuel)]
    for mdp in [
        bm.from_arrays(moves, rewards, measures={"fuel": mean}),
        bm.from_arrays(by_action[0], rewards, measures={"fuel": by_action[1]}),
        bm.from_pairs(*(it[::-1] for it in pairs), measures={"fuel": mean.ravel()[::-1]}),
        bm.from_table(table.sample(fraction=1, shuffle=True, seed=0), measures=["fuel"]),
    ]:
        found = bm.evaluate(mdp, lambda state: 1, horizon=1).measures.by_state("fuel")
        assert found == pytest.approx(mean[list(mdp.states), 1])


def test_a_log_averages_a_measure_over_the_steps_that_it_keeps():
    log = pl.DataFrame(
        {"unit": [1] * 5, "time": range(5), "state": ["on"] * 5, "reward": [1] * 5}
        | {"action": ["run", "rest", "run", "run", "run"], "cost": [1, 50, 2, 6, None]}
    )
    mdp = bm.from_logs(log, unit="unit", time="time", min_count=2, measures=["cost"])
    assert not mdp.minimize
    assert mdp.measures["cost"].amount == pytest.approx([3])


def test_a_table_of_rates_counts_events_and_time():
    pump = pl.DataFrame(
        {"state": ["up", "down"], "action": ["run", "fix"], "next_state": ["down", "up"]}
        | {"rate": [1, 3], "cost": [5, 0], "failures": [1, 0], "downtime_rate": [0, 1]}
    )
    mdp = bm.from_table(pump, measures=["failures", "downtime"], start="up")
    found = bm.evaluate(mdp, average=True).measures
    assert dict(found) == pytest.approx({"failures": 0.75, "downtime": 0.25}, abs=1e-6)
    # It is down at time t with probability (1 - exp(-4t)) / 4.
    discounted = bm.evaluate(mdp, discount=math.exp(-1)).measures
    assert discounted["downtime"] == pytest.approx((1 - 1 / 5) / 4, abs=1e-6)


def test_a_model_that_changes_with_time_keeps_its_measures_in_a_folder(tmp_path):
    def outcomes(state, action, time):
        yield 0.5, "on", 1, {"late": time}
        yield 0.5, "off", 0

    mdp = bm.from_function(outcomes, ["go"], start="on", terminal="off", horizon=3)
    bm.save(bm.evaluate(mdp), tmp_path / "saved")
    assert bm.load(tmp_path / "saved").measures["late"] == pytest.approx(1 / 4 + 2 / 8)


def test_totals_may_be_infinite_or_undefined():
    measures = {"steps": [1, 1], "swing": [1, -1], "none": [0, 0]}
    loop = bm.from_pairs([0, 1], [0, 0], [[0, 1], [1, 0]], [0, 0], measures=measures, start=0)
    found = bm.evaluate(loop, discount=1).measures
    assert (found["steps"], found["none"]) == (math.inf, 0)
    with pytest.warns(UserWarning, match="'swing' cannot be added up"):
        assert math.isnan(found["swing"])
    fewer = Rows.of([0, 1, 1], [0, 1], [1], [1.0], [0.0])
    assert not replace(loop, rows=fewer, pair_action=loop.pair_action[:1]).measures


@pytest.mark.parametrize(
    ("name", "parameters", "prices"),
    [
        ("inventory", {"lead_time": 1}, {"stock": 1, "lost": 4}),
        ("queue", {"queues": 1, "effort_cost": 0, "capacity": 3}, {"jobs": 1, "rejected": 20}),
        ("replacement", {"states": 9, "upkeep_cost": 1}, {"mileage": 1, "replacements": 10.075}),
    ],
)
def test_a_built_in_problem_costs_what_its_measures_add_up_to(name, parameters, prices):
    row = bm.sweep(name, **parameters, discount=[0.9]).row(0, named=True)
    total = sum(price * row[measure] for measure, price in prices.items())
    assert row["value"] == pytest.approx(total, abs=1e-4)


def test_post_decision_states_give_the_measures_of_the_flat_model():
    shop = bm.problem("joint-replenishment", demands=(2,), capacity=4, order_cost=0, holding_cost=0)
    found = bm.evaluate(shop, lambda stock: (max(0, 2 - stock[0]),))
    assert 9 * found.measures["lost"] == pytest.approx(found.mean, abs=1e-5)


def test_bad_measures_are_refused_with_the_remedy():
    moves, rewards, fuel = arrays()
    mdp = bm.from_arrays(moves, rewards, measures={"fuel": fuel}, discount=0.5)
    table = pl.DataFrame(
        {"state": [0], "action": [0], "next_state": [0], "probability": [1], "reward": [0]}
        | {"downtime": [None]}
    )
    for message, attempt in {
        "Did you mean 'fuel'": lambda: bm.evaluate(mdp, lambda state: 0).measures["feul"],
        r"\['x'\]` has shape \(3,\)": lambda: bm.from_arrays(
            moves, rewards, measures={"x": [1] * 3}
        ),
        "must map names": lambda: bm.from_arrays(moves, rewards, measures=["fuel"]),
        "Did you mean 'downtime'": lambda: bm.from_table(table, measures=["downtme"]),
        "'downtime' is empty": lambda: bm.from_table(table, measures="downtime"),
        "a map": lambda: bm.from_map("S.\n.G", measures=["bumps"]),
        "an environment": lambda: bm.from_gymnasium("FrozenLake-v1", measures=["falls"]),
    }.items():
        with pytest.raises(bm.BellmarkError, match=message):
            attempt()
