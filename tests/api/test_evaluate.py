import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import bellmark as bm
from tests.exact.enumeration import BOTH, SWINGS, Chain, model_of, random_model

KEEP_OR_SELL = {
    "owner": {"keep": [(1, "owner", 1.0)], "sell": [(1, "gone", 6.0)]},
    "renter": {"buy": [(1, "owner", -4.0)]},
}


def house(**options):
    return model_of(KEEP_OR_SELL, **{"discount": 0.9, "start": "renter"} | options)


def random_policy(mdp, seed):
    """Return [states, actions] chances in quarters, so that a mix can be written down exactly."""
    rng = np.random.default_rng(seed)
    table = np.zeros((len(mdp.states), len(mdp.actions)))
    for state in range(len(mdp.states)):
        if pairs := mdp.pairs_of(state):
            draws = rng.choice(mdp.pair_action[pairs], 4 if seed % 2 else 1)
            np.add.at(table[state], draws, 1 / len(draws))
    return table


def dense_chain(mdp, table):
    """Return the policy's transition matrix, in which an ending is a loop, and its rewards."""
    rows = mdp.rows
    matrix, rewards = np.diag(mdp.is_terminal * 1.0), np.zeros(len(table))
    for state in range(len(table)):
        for pair in mdp.pairs_of(state):
            weight = table[state, mdp.pair_action[pair]]
            outcomes = slice(*rows.first_outcome[pair : pair + 2])
            np.add.at(matrix[state], rows.next_state[outcomes], weight * rows.probability[outcomes])
            rewards[state] += weight * rows.reward[pair]
    return matrix, rewards


def limit_of(matrix):
    """Return the Cesàro limit, as the limit of the chain that waits half of the time."""
    limit = (np.eye(len(matrix)) + matrix) / 2
    for _ in range(40):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit


def test_values_and_regret_by_hand():
    # Keeping is worth 1 / (1 - 0.9) = 10, and selling 6.
    found = bm.evaluate(house(), {"owner": "sell"})
    assert found.values == pytest.approx([6, 1.4, 0], abs=1e-6)
    assert found.q("owner") == pytest.approx({"keep": 6.4, "sell": 6}, abs=1e-6)
    assert (found.mean, found.regret, found.worst_regret) == pytest.approx((1.4, 3.6, 4), abs=1e-6)
    assert found.interval[0] <= 1.4 <= found.interval[1]
    owner = found.to_frame().row(0, named=True)
    assert (owner["action"], owner["best_action"]) == ("sell", "keep")
    assert owner["regret"] == pytest.approx(4, abs=1e-6)


def test_regret_is_in_costs_and_over_all_states_without_a_start():
    found = bm.evaluate(
        house(minimize=True, start=None), lambda state: {"owner": "keep"}.get(state)
    )
    assert found.value("owner") == pytest.approx(10, abs=1e-6)
    assert found.regret == pytest.approx((4 + 3.6 + 0) / 3, abs=1e-6)


@pytest.mark.parametrize(
    "objective", [{"discount": 0.99}, {"discount": 1}, {"average": True}, {"horizon": 30}]
)
def test_the_optimal_policy_has_no_regret_at_all(objective):
    lake = bm.from_gymnasium("FrozenLake-v1")
    best = bm.solve(lake, **objective)
    for policy in (best, best.policy, best.to_frame()):
        found = bm.evaluate(lake, policy, **objective)
        assert found.values == pytest.approx(best.values, abs=2e-6)
        assert found.regret == found.worst_regret == 0


@pytest.mark.parametrize(
    "policy",
    [
        lambda state: "sell" if state == "owner" else "buy",
        lambda state, mask: ["keep", "sell", "buy"][np.flatnonzero(mask)[-1]],
        {"owner": {"sell": 1, "buy": 0}, "gone": "anything"},
        defaultdict(lambda: "sell", renter="buy"),
        pd.Series({"owner": "sell"}),
        pd.DataFrame({"state": ["owner"], "action": ["sell"]}),
        ["sell", "buy", None],
        np.array(["sell", "buy", ""]),
        np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]], np.float32),
    ],
)
def test_every_form_of_policy(policy):
    assert bm.evaluate(house(), policy).mean == pytest.approx(1.4, abs=1e-6)


def test_a_run_stands_for_its_policy():
    run = bm.learn(house(), "q-learning", steps=5000, seed=0)
    assert bm.evaluate(house(), run).regret == run.curve["regret"][-1] == 0


def test_an_integer_array_holds_labels_not_positions():
    model = model_of({0: {7: [(1, 0, 1)], 3: [(1, 0, 2)], 1: [(1, 0, 4)]}}, discount=0.5)
    assert bm.evaluate(model, np.array([1])).mean == pytest.approx(8, abs=1e-6)


def test_a_table_from_a_model_in_another_order_goes_by_labels():
    reordered = model_of(dict(reversed(KEEP_OR_SELL.items())), discount=0.5)
    assert bm.evaluate(house(), bm.solve(reordered).policy).mean == pytest.approx(1.4, abs=1e-6)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"owner": "buy"}, r"state 'owner'.*'buy'.*not legal.*\['keep', 'sell'\]"),
        (lambda state: "sel", "state 'owner'.*Did you mean 'sell'"),
        (np.array([0, 0, 0]), "state 'owner' the policy takes 0"),
        (np.array([[0.5, 0, 0.5], [0, 0, 1], [0, 0, 0]]), "state 'owner'.*'buy'"),
        (np.full((3, 3), np.nan), "state 'owner'.*nan"),
        (np.ones((3, 2)) / 2, "a column for each"),
        ({"ownr": "sell"}, "Did you mean 'owner'"),
        ({}, "no action for state 'owner'"),
        (lambda state: None, "no action for state 'owner'"),
        ({"owner": {"keep": 0.5, None: 0.5}}, "takes None, which is not legal"),
        (lambda state: [0.5, 0.5], "state 'owner'.*not legal"),
        ({"owner": {"keep": 0.5, "sell": 0.4}}, "state 'owner'.*sum to 0.9"),
        ({"owner": {"keep": 1.5, "sell": -0.5}}, "state 'owner'.*-0.5"),
        (["sell"], "1 entries.*3 states"),
        (3, "Give a function"),
        (lambda state, time: "keep", "needs a horizon"),
    ],
)
def test_a_bad_policy_is_refused_by_name(policy, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.evaluate(house(), policy)


def test_a_function_that_draws_at_random_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(bm.BellmarkError, match=r"must return \{action: probability\}"):
        bm.evaluate(house(), lambda state: rng.choice(house().legal_actions(state)))


def test_no_objective_is_assumed():
    with pytest.raises(bm.BellmarkError, match="no objective"):
        bm.evaluate(house(discount=None), {"owner": "sell"})


def test_equal_infinities_give_no_regret():
    table = {
        "start": {"risky": [(0.9, "end", 1), (0.1, "trap", 1)], "safe": [(1, "end", 5)]},
        "trap": {"wait": [(1, "trap", 1)]},
    }
    model = model_of(table, minimize=True, discount=1, start="start")
    safe, risky = (bm.evaluate(model, {"start": action}) for action in ("safe", "risky"))
    assert (safe.mean, safe.value("trap"), safe.worst_regret) == (pytest.approx(5), math.inf, 0)
    assert (risky.mean, risky.regret, risky.interval) == (math.inf, math.inf, (math.inf, math.inf))


def test_regret_is_not_solved_for_until_it_is_asked_for():
    table = {"a": {"go": [(1, "b", 1)], "stop": [(1, "end", 0.5)]}, "b": {"back": [(1, "a", -1)]}}
    found = bm.evaluate(model_of(table, discount=1), {"a": "stop"})
    assert found.value("b") == pytest.approx(-0.5)
    with pytest.raises(bm.BellmarkError, match="average"):
        _ = found.regret


def test_a_policy_that_depends_on_time_and_a_final_reward():
    def rule(state, time):
        return "buy" if state == "renter" else "sell" if time == 2 else "keep"

    found = bm.evaluate(house(), rule, horizon=4, final_reward={"owner": 10})
    assert (found.mean, found.value("owner", time=3)) == (-4 + 1 + 6, 1 + 10)
    assert found.q("owner", time=2) == {"keep": 12, "sell": 6}
    assert found.regret == (-4 + 3 + 10) - 3


def test_a_model_that_changes_with_time():
    def outcomes(held, action, time):
        return [(1, held + 1, 0)] if action == "wait" else [(1, "sold", held * [1, 5, 2][time])]

    def actions(held):
        return [] if held == "sold" else ["wait", "sell"]

    model = bm.from_function(outcomes, actions=actions, start=1, horizon=3)
    found = bm.evaluate(model, lambda held: "sell" if held == 3 else "wait")
    assert (found.mean, found.regret) == (6, 4)
    assert (found.endings(), found.expected_length()) == ({"sold": 1}, 3)
    assert found.sample()["reward"].to_list() == [0, 0, 6]
    assert bm.evaluate(model, bm.solve(model)).mean == 10


@pytest.mark.parametrize("seed", range(120))
def test_agreement_with_dense_linear_algebra(seed):
    mdp = random_model(seed)
    table = random_policy(mdp, seed)
    matrix, rewards = dense_chain(mdp, table)
    identity, limit = np.eye(len(table)), limit_of(matrix)
    expected = [
        ({"discount": 0.9}, np.linalg.solve(identity - 0.9 * matrix, rewards)),
        ({"horizon": 6}, sum(np.linalg.matrix_power(matrix, t) @ rewards for t in range(6))),
        ({"average": True}, limit @ rewards),
    ]
    for objective, values in expected:
        found = bm.evaluate(mdp, table, **objective)
        assert found.error_bound <= 1e-6
        assert found.values == pytest.approx(values, abs=found.error_bound + 1e-12)
        assert found.regrets == pytest.approx(bm.solve(mdp, **objective).values - values, abs=4e-6)
    biases = np.linalg.solve(identity - matrix + limit, rewards - limit @ rewards)
    assert found.biases == pytest.approx(biases, abs=1e-4)

    start, live = np.full(len(table), 1 / len(table)), ~mdp.is_terminal
    assert found.long_run_shares().array == pytest.approx(start @ limit, abs=1e-9)
    assert found.endings().array == pytest.approx(start @ limit * ~live, abs=1e-9)
    assert found.distribution(3).array == pytest.approx(start @ np.linalg.matrix_power(matrix, 3))
    length = math.inf
    if (start @ limit)[live].sum() < 1e-9:
        length = np.linalg.solve((identity - matrix)[live][:, live].T, start[live]).sum()
    assert found.expected_length() == pytest.approx(length)


@pytest.mark.parametrize("seed", range(120))
def test_totals_agree_with_exact_fractions(seed):
    mdp = random_model(seed)
    table = random_policy(mdp, seed)
    matrix, rewards = dense_chain(mdp, table)
    mixed = {
        state: {"mix": [(chance, to, rewards[state]) for to, chance in enumerate(row) if chance]}
        for state, row in enumerate(matrix)
    }
    totals = Chain(model_of(mixed, states=mdp.states), range(len(table))).totals()
    if SWINGS in totals or BOTH in totals:
        with pytest.raises(bm.BellmarkError, match="With this policy"):
            bm.evaluate(mdp, table, discount=1)
    else:
        found = bm.evaluate(mdp, table, discount=1)
        assert found.values == pytest.approx(list(map(float, totals)), abs=1e-6)


@pytest.mark.filterwarnings("ignore::bellmark.ConvergenceWarning")
def test_the_bound_on_a_total_counts_the_rounding_of_mixed_actions():
    """On a long fair walk, a drift of one rounding a step adds up to many roundings of a value."""
    length, success, weights = 400, {-1: 0.9, 1: 0.7}, {-1: 0.4375, 1: 0.5625}

    def outcomes(place, step):
        return [(success[step], min(place + step, length), 1), (1 - success[step], place, 1)]

    walk = bm.from_function(outcomes, actions=[-1, 1], states=range(length + 1), terminal=[0])
    found = bm.evaluate(walk, lambda place: weights, discount=1, tolerance=1e-12)

    down, up = (Fraction(weights[step]) * Fraction(success[step]) for step in (-1, 1))
    descents = [1 / down]  # The expected steps to get one place lower, from the top down.
    while len(descents) < length:
        descents.append((1 + up * descents[-1]) / down)
    assert abs(Fraction(found.value(length)) - sum(descents)) <= found.error_bound < 1e-8
