"""Features that are used together give the answers of plain linear algebra."""

import json
import shutil
from itertools import product
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog

import bellmark as bm
from tests.cli import every_kind as kinds

STOCKS = range(3)


def row_of(outcomes, nodes=STOCKS):
    """Return a pair's probability of each node, its reward, and the units that it orders."""
    shares = [[p * np.interp(to, nodes, it) for it in np.eye(len(nodes))] for p, to, *_ in outcomes]
    reward = sum(p * reward for p, _, reward, *_ in outcomes)
    return np.sum(shares, 0), reward, sum(p * m[0]["ordered"] for p, _, _, *m in outcomes if m)


def from_start(rows):
    """Return the discounted reward and orders of a policy, given its row in each state."""
    moves, *amounts = map(np.array, zip(*rows, strict=True))
    return tuple(np.linalg.solve(np.eye(len(rows)) - 0.9 * moves, np.transpose(amounts))[0])


def shop_totals(policy):
    return from_start([row_of(kinds.outcomes(stock, policy(stock))) for stock in STOCKS])


def best_within(limit, flows, rewards, orders):
    """Solve the linear program over visits. `flows` is each pair's net flow out of each state."""
    start = np.eye(len(flows[0]))[0]
    found = linprog(-np.array(rewards), [orders], [limit], np.transpose(flows), start)
    return -found.fun, -found.ineqlin.marginals[0]


@pytest.mark.parametrize("limit", [1, 4])
def test_a_grid_with_a_limit(limit):
    nodes = np.linspace(0, 2, 5)
    pairs = list(product(range(5), [0, 1]))
    moves, *amounts = zip(
        *(row_of(kinds.spoiling(nodes[s], a), nodes) for s, a in pairs), strict=True
    )
    flows = [np.eye(5)[s] - 0.9 * row for (s, _), row in zip(pairs, moves, strict=True)]
    value, price = best_within(limit, flows, *amounts)
    best = bm.solve(kinds.grid(), at_most={"ordered": limit})
    assert (best.value(0.0), best.prices["ordered"]) == pytest.approx((value, price), abs=1e-6)
    corners = bm.frontier(kinds.grid(), "ordered")
    assert np.interp(limit, corners["ordered"], corners["value"]) == pytest.approx(value, abs=1e-6)
    rule = bm.simplify(best, 2)
    totals = from_start([row_of(kinds.spoiling(it, rule(it)), nodes) for it in nodes])
    assert (rule.value, rule.measures["ordered"]) == pytest.approx(totals, abs=1e-6)
    assert totals[1] <= limit


def test_a_frontier_refuses_a_grid_that_is_too_narrow():
    narrow = bm.from_function(kinds.spoiling, [0, 2], grid=[0, 0.05, 0.1], start=0.0, discount=0.9)
    for call in lambda: bm.solve(narrow), lambda: bm.frontier(narrow, "ordered"):
        with pytest.raises(bm.ModelError, match="too narrow"):
            call()


def test_continuous_time_with_a_limit_read_back_from_its_table(command):
    pairs = [(stock, speed) for stock in STOCKS for speed in kinds.orders(stock)]
    rates, lumps, orders = zip(*(row_of([*kinds.events(*it)]) for it in pairs), strict=True)
    flows = [
        np.eye(3)[s] * (r.sum() - np.log(0.9)) - r for (s, _), r in zip(pairs, rates, strict=True)
    ]
    value, _ = best_within(
        2, flows, [it - 0.5 * s for (s, _), it in zip(pairs, lumps, strict=True)], orders
    )
    bm.save(kinds.rates(), "shop")
    command("solve shop --at-most ordered=2 --out policy.csv")
    found = bm.evaluate("shop", "policy.csv")
    assert (found.mean, found.measures["ordered"]) == pytest.approx((value, 2), abs=1e-6)


def test_a_post_decision_model_simplified_and_exported(tmp_path):
    rule = bm.simplify(bm.solve(kinds.post_decision()), 2)
    bm.export(rule, tmp_path / "rule.py")
    exec((tmp_path / "rule.py").read_text(), names := {})
    best = max(shop_totals(it.__getitem__)[0] for it in product(*map(kinds.orders, STOCKS)))
    value, _ = shop_totals(names["rule"])
    assert (rule.value, rule.regret) == pytest.approx((value, best - value), abs=1e-6)


@pytest.mark.parametrize("verb", [bm.solve, lambda log: bm.evaluate(log, lambda s: int(s == 0))])
def test_a_log_with_measures_shows_them_in_its_report_and_workbook(verb, tmp_path):
    result, rows = verb(kinds.log()), []
    for stock in STOCKS:
        steps = kinds.rows().filter(state=stock, action=result.policy(stock))
        moves = np.bincount(steps["next_state"], minlength=3) / len(steps)
        rows.append((moves, steps["reward"].mean(), steps["ordered"].mean()))
    _, ordered = from_start(rows)
    bm.report(result, tmp_path / "log.html")
    assert f">{ordered:.5g}<" in (tmp_path / "log.html").read_text(encoding="utf-8")
    bm.export(result, tmp_path / "log.xlsx")
    sheet = fastexcel.read_excel(tmp_path / "log.xlsx").load_sheet("Summary", header_row=None)
    (shown,) = (figure for name, figure, _ in sheet.to_polars().rows() if name == "ordered")
    assert float(shown) == pytest.approx(ordered, abs=1e-4)


def test_an_exported_controller_earns_its_bound(tmp_path):
    best = bm.solve(bm.partially_observed(kinds.post_decision(), kinds.glance))
    bm.export(best, tmp_path / "controller.csv")
    edges = pl.read_csv(tmp_path / "controller.csv").rows()
    action = {node: action for node, action, *_ in edges}
    following = {(node, seen): to for node, _, seen, to in edges}

    def step(node, stock):  # It is in a state of (node, stock), numbered 3 * node + stock.
        for p, left, *rest in kinds.outcomes(stock, min(action[node], 2 - stock)):
            ((_, seen),) = kinds.glance(None, left)
            yield p, 3 * following.get((node, seen), following.get((node, None), 0)) + left, *rest

    states = list(product(range(len(action)), STOCKS))
    value, _ = from_start([row_of([*step(*it)], range(len(states))) for it in states])
    assert best.lower - 1e-9 <= value <= best.upper + 1e-9
    assert bm.evaluate(kinds.hidden(), tmp_path / "controller.csv").mean == pytest.approx(value)


@pytest.mark.parametrize(
    "policy",
    [
        lambda: lambda stock: 2 - stock,
        lambda: {0: 2, 1: 1, 2: 0},
        lambda: bm.evaluate(kinds.log(), {0: 2, 1: 1, 2: 0}),  # Its states are in another order.
    ],
)
def test_a_policy_is_recorded_in_the_labels_of_its_model(policy):
    shop = kinds.model()
    assert list(shop.states) != sorted(shop.states)
    log = bm.Dataset.record(shop, policy(), steps=50, seed=0)
    pairs = zip(log.observations.tolist(), log.actions.tolist(), strict=True)
    assert {(shop.states[s], shop.actions[a]) for s, a in pairs} == {(0, 2), (1, 1), (2, 0)}


def test_one_draw_of_a_random_function_is_not_recorded_as_its_policy():
    rng = np.random.default_rng(0)
    with pytest.raises(bm.BellmarkError, match="chooses at random must return"):
        bm.Dataset.record(kinds.model(), lambda s: int(rng.choice(kinds.orders(s))), steps=9)


def test_another_models_policy_is_not_silently_given_positions(caplog):
    env = bm.to_gymnasium(shop := kinds.model(), max_steps=1)
    bm.evaluate(env, bm.solve(shop), episodes=1)
    assert not caplog.text
    bm.evaluate(env, bm.solve(kinds.log()), episodes=1)
    assert "call evaluate(mdp, policy)" in caplog.text


def test_algorithms_are_compared_on_a_dataset_in_an_environment(command):
    pytest.importorskip("jax")
    shutil.copy(kinds.__file__, "kinds.py")
    options = "--steps 20 --seeds 1 --checkpoints 1 --discount 0.9 --json"
    scoring = "--evaluation-environment kinds.py:simulator"
    printed = command(f"compare kinds.py:dataset --algorithm bc {scoring} {options}")
    (row,) = json.loads(printed)["results"]
    assert -20 <= row["score"] <= 40  # Each of five steps costs at most 4, and earns at most 8.


@pytest.mark.parametrize("name", ["rule.csv", "rule.xlsx"])
def test_a_rule_in_words_is_not_taken_for_a_table(name, command):
    command(f"solve maze --rule 1 --out {name}")
    assert "Give the rule itself" in command(f"evaluate maze --policy {name}", status=2)


def test_a_saved_model_is_a_problem_and_a_saved_result_is_not(command):
    bm.save(kinds.model(), "shop")
    bm.save(best := bm.solve("shop"), "best")
    assert best.value(0) == pytest.approx(shop_totals(best.policy)[0])
    moved = json.loads(command("solve shop --start 2 --json"))
    assert moved["start_value"] == pytest.approx(best.value(2))
    assert "holds a saved solution, which is not a problem" in command("solve best", status=2)
    assert "cannot take minimize" in command("solve shop --minimize", status=2)


def test_the_first_belief_of_a_model_in_a_file_can_be_changed(command):
    shutil.copy(kinds.__file__, "kinds.py")
    Path("idle.csv").write_text("observation,action\n,0\nsome,0\nnone,0\n")
    found = json.loads(command("evaluate kinds.py:hidden --start 2 --policy idle.csv --json"))
    assert found["mean"] == pytest.approx(bm.evaluate(kinds.model(), kinds.idle).value(2))


def test_a_sweep_under_a_limit_points_to_the_frontier():
    with pytest.raises(bm.BellmarkError, match="Use frontier"):
        bm.sweep(kinds.model(), discount=[0.5, 0.9], at_most={"ordered": 1})
