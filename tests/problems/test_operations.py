import math
from functools import partial
from itertools import product

import numpy as np
import pytest

import bellmark as bm
from bellmark.problems.replacement import count_wear

OPTIMAL_COSTS = {4: [4.0407, 4.3953, 4.5987, 4.7285], 9: [5.4382, 6.0936, 6.5314, 6.8359]}


def base_stock(level, stock):
    return max(level - sum(stock), 0)


@pytest.mark.parametrize(("penalty", "lead_time"), list(product([4, 9], [1, 2, 3, 4])))
def test_the_eight_optimal_inventory_costs(penalty, lead_time):
    best = bm.solve(bm.problem("inventory", lost_sale_cost=penalty, lead_time=lead_time))
    assert best.values == pytest.approx(OPTIMAL_COSTS[penalty][lead_time - 1], abs=6e-5)


@pytest.mark.parametrize(
    ("penalty", "lead_time", "level", "loss"),
    [(4, 1, 12, 0.030), (4, 2, 16, 0.055), (9, 1, 13, 0.020), (9, 2, 19, 0.037), (9, 3, 23, 0.051)],
)
def test_what_the_best_base_stock_rule_loses(penalty, lead_time, level, loss):
    shop = bm.problem("inventory", lost_sale_cost=penalty, lead_time=lead_time, max_order=99)
    rules = [bm.evaluate(shop, partial(base_stock, near)) for near in (level - 1, level, level + 1)]
    assert rules[1].mean < min(rules[0].mean, rules[2].mean)
    assert rules[1].regret / OPTIMAL_COSTS[penalty][lead_time - 1] == pytest.approx(loss, abs=1e-3)

    # The same rule, simulated without the model.
    demands = np.random.default_rng(0).poisson(5, (400, 2000))
    shelf, *due = np.zeros((lead_time, 2000), int)
    costs = []
    for demand in demands:
        due.append(level - shelf - sum(due))
        costs.append(np.maximum(shelf - demand, penalty * (demand - shelf)))
        shelf = np.maximum(shelf - demand, 0) + due.pop(0)
    assert rules[1].mean == pytest.approx(np.mean(costs[50:]), rel=0.005)


def test_engines_are_replaced_beyond_a_threshold():
    best = bm.solve(bm.problem("replacement"))
    choices = best.policy.batch(range(90))
    threshold = choices.index("replace")
    assert choices == ["keep"] * threshold + ["replace"] * (90 - threshold)
    # With steady wear and no discount, the best threshold is the economic order quantity's.
    wear = (2555 + 2 * 55) / (1682 + 2555 + 55)
    assert threshold == pytest.approx((2 * 10.075 * wear / 0.002293) ** 0.5, abs=1)


def test_rusts_buses_give_the_published_counts(shared_data):
    path = shared_data / "rust_bus" / "a530875.asc"
    assert count_wear(path) == [1682, 2555, 55]
    estimated = bm.problem("replacement", data=path, wear=[1])
    assert np.array_equal(estimated.rows.probability, bm.problem("replacement").rows.probability)


def test_wear_is_counted_across_a_replacement(tmp_path):
    # The first bus's mileages are 4,000, 6,000, then 2,000 and 3,000 on its new engine.
    replaced = [1, 5, 75, 7, 75, 7000, 0, 0, 0, 5, 75, 4000, 6000, 9000, 10000]
    kept = [2, 5, 75, 0, 0, 0, 0, 0, 0, 5, 75, 0, 1000, 11000, 12000]
    path = tmp_path / "buses.asc"
    path.write_text("\r\n".join(map(str, replaced + kept)) + "\r\n\x1a")
    assert count_wear(path) == [3, 2, 1]
    for broken, message in [(replaced + kept[1:], "equal records"), (["id", 1], "whole numbers")]:
        path.write_text("\n".join(map(str, broken)))
        with pytest.raises(bm.ModelError, match=message):
            bm.problem("replacement", data=path)


def test_controlling_the_queues_beats_every_fixed_rate():
    controlled = bm.solve(bm.problem("queue")).values[0]
    fixed = [
        bm.solve(bm.problem("queue", service_rates=[rate])).values[0]
        for rate in np.linspace(0.5, 2, 16)
    ]
    assert controlled < 0.85 * min(fixed)


def test_one_queue_matches_the_closed_form():
    # An M/M/1 queue with room for k jobs holds n with chance proportional to (1 / rate)^n.
    def cost(room, rate=1.5):
        chances = rate ** -np.arange(room + 1.0)
        chances /= chances.sum()
        return chances @ np.arange(room + 1) + 2 * rate**2 + 20 * chances[-1]

    line = bm.problem("queue", queues=1, service_rates=[1.5])
    assert bm.evaluate(line, lambda _: ("admit", 1.5)).mean == pytest.approx(cost(15))
    assert bm.solve(line).values == pytest.approx(min(map(cost, range(16))))


@pytest.mark.parametrize(("capacity", "max_demand"), [(4, 2), (2, 5)])
def test_joint_replenishment_is_the_model_written_out(capacity, max_demand):
    def demand(mean):
        head = [
            math.exp(-mean) * mean**units / math.factorial(units) for units in range(max_demand)
        ]
        return list(enumerate([*head, 1 - sum(head)]))

    def outcomes(stock, order):
        for (first, p), (second, q) in product(demand(2), demand(0.5)):
            net = stock[0] + order[0] - first, stock[1] + order[1] - second
            left = max(net[0], 0), max(net[1], 0)
            lost = sum(left) - sum(net)
            yield p * q, left, 7 * any(order) + sum(left) + 9 * lost

    def orders(stock):
        return product(*(range(capacity + 1 - units) for units in stock))

    sizes = {"capacity": capacity, "max_demand": max_demand}
    listed = bm.problem(
        "joint-replenishment", demands=[2, 0.5], order_cost=7, discount=0.9, **sizes
    )
    written = bm.from_function(outcomes, orders, states=listed.states, minimize=True, discount=0.9)
    assert bm.solve(listed).values == pytest.approx(bm.solve(written).values, abs=2e-6)
    assert listed.states.names == ("stock_1", "stock_2")
    assert listed.transition_count < written.transition_count
