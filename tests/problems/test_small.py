import numpy as np
import pytest

import bellmark as bm


def test_studying_takes_a_try_and_a_quarter():
    best = bm.solve(bm.problem("study"))
    assert best.value("don't understand") == pytest.approx(1.25)
    assert best.policy("don't understand") == "study"


def test_the_optimum_eats_when_hungry():
    best = bm.solve(bm.problem("hunger"))
    assert best.policy.batch(["hungry", "full", "starving"]) == ["eat", "don't eat", "eat"]


def test_eating_on_the_toss_of_a_coin():
    # In the order hungry, full, starving.
    eat = np.array([[0.1, 0.9, 0], [0, 1, 0], [0.9, 0, 0.1]])
    fast = np.array([[0.5, 0, 0.5], [0.5, 0.5, 0], [0, 0, 1]])
    rewards = np.array([-1, 1, -10])
    values = np.linalg.solve(np.eye(3) - 0.9 * (eat + fast) / 2, rewards - 1)
    coin = bm.evaluate(bm.problem("hunger"), lambda _: {"eat": 0.5, "don't eat": 0.5})
    assert coin.values == pytest.approx(values)
    assert coin.q("hungry") == pytest.approx(
        {"eat": -3 + 0.9 * eat[0] @ values, "don't eat": -1 + 0.9 * fast[0] @ values}
    )


def test_office_values_and_shares_of_time():
    chain = np.array([[0.6, 0.4, 0, 0], [0, 0, 0.7, 0.3], [0, 0.2, 0.5, 0.3], [0.1, 0.1, 0.1, 0.7]])
    rewards = [0.4, 0, 0.2 - 0.5, 0.1 + 3.5]
    day = bm.evaluate(bm.problem("office"), lambda _: "go on")
    assert day.values == pytest.approx(np.linalg.solve(np.eye(4) - 0.9 * chain, rewards))
    shares = np.linalg.matrix_power(chain, 500)[0]
    assert list(day.long_run_shares().values()) == pytest.approx(shares)


def test_the_robot_recharges_once_running_flat_is_likely():
    risks = [0, 0.1, 0.2, 0.3, 0.6, 1]
    choices = [bm.solve(bm.problem("recycling-robot", risk=risk)).policy("low") for risk in risks]
    assert choices == ["search"] * 2 + ["recharge"] * 4
    assert "recharge" not in bm.problem("recycling-robot").legal_actions("high")


def test_the_random_walks_values_lie_on_a_line():
    assert bm.solve(bm.problem("random-walk")).values[1:-1] == pytest.approx(
        np.linspace(-0.9, 0.9, 19), abs=1e-6
    )
