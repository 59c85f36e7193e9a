import itertools
import tracemalloc
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import pytest

import bellmark as bm
from bellmark.exact import partition
from bellmark.exact.horizon import timeline


def exact_values(outcomes, actions, horizon, discount=1, final=lambda state: 0, best=max):
    """Return functions for q and the value by plain recursion, in exact arithmetic."""

    @cache
    def q(state, action, time):
        listed = [(Fraction(p), s, Fraction(r)) for p, s, r in outcomes(state, action, time) if p]
        total = sum(p * (r + Fraction(discount) * value(s, time + 1)) for p, s, r in listed)
        return total / sum(p for p, _, _ in listed)

    @cache
    def value(state, time):
        if time == horizon:
            return Fraction(final(state))
        return best((q(state, action, time) for action in actions(state, time)), default=0)

    return q, value


def random_rules(rng, periods, scale):
    """Six states with many ties, of which some end, under rules that repeat every few steps."""
    table = {}
    for period, state in itertools.product(range(periods), range(6)):
        table[period, state] = {}
        for action in rng.permutation(5)[: rng.integers(state == 0 or scale > 1, 6)].tolist():
            chances = rng.dirichlet(np.ones(rng.integers(1, 4))).tolist()
            table[period, state][action] = [
                (chance, int(rng.integers(6)), scale + int(rng.integers(-2, 2)))
                for chance in chances
            ]
    return (
        lambda state, action, time=0: table[time % periods, state][action],
        lambda state, time=0: list(table[time % periods, state]),
    )


@pytest.mark.parametrize("seed", range(40))
def test_values_policy_and_bound_agree_with_exact_recursion(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    horizon, periods = int(rng.integers(1, 26)), int(rng.choice([1, 1, 3]))
    discount, scale = float(rng.choice([1, 1, 0.9, 0.125, 0])), float(rng.choice([0, 0, 1e7]))
    minimize = seed % 2 == 1
    if seed % 3:
        monkeypatch.setattr(timeline, "_MAX_STORED", 0)
    outcomes, actions = random_rules(rng, periods, scale)

    def final(state):
        return state * 0.7 if all(actions(state, time) for time in range(periods)) else 0

    steady = (lambda state, action: outcomes(state, action), lambda state: actions(state))
    mdp = bm.from_function(
        *(steady if periods == 1 else (outcomes, actions)),
        states=range(6),
        horizon=horizon,
        discount=discount,
        minimize=minimize,
        final_reward=final,
    )
    solution = bm.solve(mdp, tolerance=1e-5)

    def chosen(state, time):
        action = solution.policy(state, time=time)
        return [] if action is None else [action]

    q, value = exact_values(outcomes, actions, horizon, discount, final, min if minimize else max)
    _, attained = exact_values(outcomes, chosen, horizon, discount, final)
    for time, state in itertools.product(rng.permutation(horizon).tolist(), range(6)):
        assert (
            abs(Fraction(solution.value(state, time)) - value(state, time)) <= solution.error_bound
        )
        assert abs(attained(state, time) - value(state, time)) <= solution.error_bound
        expected = {action: float(q(state, action, time)) for action in actions(state, time)}
        assert solution.q(state, time) == pytest.approx(expected, abs=1e-5)
    for state in range(6):
        taken = {solution.policy.at(time)(state) for time in range(horizon)}
        assert solution.policy.varies[state] == (len(taken) > 1)


@pytest.mark.parametrize("seed", range(8))
def test_no_deterministic_policy_does_better(seed):
    rng = np.random.default_rng(seed)
    chances, rewards = rng.dirichlet(np.ones(3), (2, 3)), rng.integers(-1, 2, (3, 2))
    rules, states = list(itertools.product(range(2), repeat=3)), np.arange(3)
    best = np.full(3, -np.inf)
    for policy in itertools.product(rules, repeat=3):
        values = np.zeros(3)
        for rule in policy:
            values = rewards[states, rule] + chances[rule, states] @ values
        best = np.maximum(best, values)
    assert bm.solve(bm.from_arrays(chances, rewards), horizon=3).values == pytest.approx(best)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize(("actions", "width", "discount"), [(30, 4, 1), (3, 2, 0.9), (2, 3, 0.5)])
def test_skipping_threads_and_checkpoints_change_nothing(
    actions, width, discount, threads, monkeypatch
):
    monkeypatch.setenv("BELLMARK_THREADS", threads)
    monkeypatch.setattr(partition, "_MIN_OUTCOMES_PER_THREAD", 100)
    monkeypatch.setattr(timeline, "_MAX_STORED", 0)
    rng = np.random.default_rng(actions)
    chances = np.zeros((actions, 203, 203))
    for action, state in np.ndindex(actions, 203):
        near = (state + rng.choice(9, width, replace=False) - 4) % 203
        chances[action, state, near] = rng.dirichlet(np.ones(width))
    rewards = rng.random((203, actions))
    solution = bm.solve(bm.from_arrays(chances, rewards), horizon=90, discount=discount)
    values = np.zeros(203)
    for time in reversed(range(90)):
        q = rewards.T + discount * chances @ values
        values = q.max(axis=0)
        assert solution.values_at(time) == pytest.approx(values, abs=1e-11)
        assert solution.policy.at(time).choices.tolist() == q.argmax(axis=0).tolist()


@pytest.mark.parametrize("seed", range(6))
def test_runs_of_like_states_give_the_very_same_numbers_as_plain_loops(seed, monkeypatch):
    monkeypatch.setenv("BELLMARK_THREADS", "3")
    monkeypatch.setattr(partition, "_MIN_OUTCOMES_PER_THREAD", 100)
    rng = np.random.default_rng(seed)
    rewards = rng.integers(3, size=(1300, 3)).tolist()
    odd_chances, odd_targets, odd_actions, terminal = rng.integers(700, size=(4, 3)).tolist()

    def outcomes(level, action):
        chance = 0.3 if level in odd_chances else 0.1 * (action + 1)
        back = 5 if level in odd_targets or action == 2 else max(level - 1, 0)
        yield chance, min(level + action, 1299), rewards[level][action]
        yield 1 - chance, min(back, 350) if action else back, rewards[level][action]

    def actions(level):
        return range(2 if level in odd_actions else 3)

    mdp = bm.from_function(outcomes, actions, states=range(1300), terminal=terminal, horizon=30)
    with_runs = bm.solve(mdp)
    monkeypatch.setattr(timeline, "measure_runs", lambda rows, runs: runs.fill(1) or 0)
    without = bm.solve(mdp)
    for time in range(30):
        assert np.array_equal(with_runs.values_at(time), without.values_at(time))
        assert np.array_equal(with_runs.at(time).pairs, without.at(time).pairs)


def farm(**options):
    """Harvesting pays 1 now. Planting pays nothing now, and 3 at the next step."""
    moves = {"harvest": (1, "bare", 1), "plant": (1, "sown", 0), "reap": (1, "bare", 3)}
    offered = {"bare": ["harvest", "plant"], "sown": ["reap"]}
    return bm.from_function(lambda _, action: [moves[action]], offered.get, start="bare", **options)


def test_time_is_needed_only_where_the_action_depends_on_it():
    solution = bm.solve(farm(horizon=2))
    assert (solution.value("bare"), solution.value("bare", time=1)) == (3, 1)
    assert solution.q("bare") == {"harvest": 2, "plant": 3}
    assert solution.policy("sown") == "reap"
    assert solution.policy.batch(["bare", "sown"], time=1) == ["harvest", "reap"]
    with pytest.raises(bm.BellmarkError, match=r"'bare' depends on the time.*0 to 1"):
        solution.policy("bare")


@pytest.mark.parametrize("time", [-1, 2, 0.5, "0"])
def test_a_time_outside_the_horizon_is_refused(time):
    solution = bm.solve(farm(horizon=2))
    for ask in (solution.policy, solution.q):
        with pytest.raises(bm.BellmarkError, match="from 0 to 1"):
            ask("sown", time=time)


def test_the_frame_lists_each_change_of_action():
    solution = bm.solve(farm(horizon=2))
    assert solution.to_frame().rows() == [
        (0, "bare", "plant", 3, "harvest", 1),
        (0, "sown", "reap", 4, None, None),
        (1, "bare", "harvest", 1, "plant", 1),
    ]
    assert solution.to_frame(time=1)["action"].to_list() == ["harvest", "reap"]


@pytest.mark.parametrize("final", [{"sown": 5}, [0, 5], lambda state: 5 * (state == "sown")])
def test_a_final_reward_is_discounted_like_any_other(final):
    for solution in (
        bm.solve(farm(final_reward=final), horizon=1, discount=0.5),
        bm.solve(farm(horizon=1, discount=0.5, final_reward=99), final_reward=final),
    ):
        assert (solution.policy("bare"), solution.value("bare")) == ("plant", 2.5)
        assert solution.value("sown", time=1) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": None, "discount": 0.9, "final_reward": 1}, "Give horizon="),
        ({"final_reward": {"swon": 1}}, "Did you mean 'sown'"),
        ({"final_reward": [1, 2, 3]}, "2 numbers"),
        ({"final_reward": {"bare": -np.inf}}, "finite"),
        ({"final_reward": lambda state: None}, "is None"),
        ({"final_reward": {"sown": 1}, "terminal": "sown"}, "terminal state is worth 0"),
    ],
)
def test_a_bad_final_reward_is_refused(options, message):
    with pytest.raises(bm.BellmarkError, match=message):
        farm(**{"horizon": 2} | options)


def test_values_beyond_float64_are_refused():
    with pytest.raises(bm.BellmarkError, match="too large"):
        bm.solve(bm.from_arrays([[[1]]], [-1e308]), horizon=5)


def test_a_long_horizon_keeps_its_tolerance():
    # The chain spends a quarter of its time in the state that pays 400; the rest dies away.
    mdp = bm.from_arrays([[[0.875, 0.125], [0.375, 0.625]]], [0, 400])
    solution = bm.solve(mdp, horizon=200_000)
    assert solution.converged
    assert solution.values == pytest.approx([2e7 - 200, 2e7 + 600], abs=solution.error_bound, rel=0)


def test_backward_induction_stops_at_a_fixed_point():
    solution = bm.solve(farm(), horizon=100_000_000, discount=0.9)
    assert solution.converged
    assert solution.value("bare", time=12_345) == pytest.approx(2.7 / 0.19, abs=1e-12)
    assert solution.policy("bare", time=0) == "plant"
    assert solution.to_frame()["time"][-1] == 99_999_999


def test_a_long_horizon_takes_modest_memory():
    ring = bm.from_function(lambda s, a: [(1, (s + 1) % 2000, s == 0)], "a", start=0)
    bm.solve(ring, horizon=2)
    tracemalloc.start()
    solution = bm.solve(ring, horizon=20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # Every step's values alone would take 320 MB.
    assert (solution.value(0), solution.value(0, time=11_999)) == (10, 5)


def seasonal(stock, order, time):
    for demand, chance in enumerate([(0.7, 0.2, 0.1), (0.1, 0.3, 0.6)][time % 12 > 5]):
        sold = min(stock + order, demand)
        yield chance, stock + order - sold, 5 * sold - 2 * order - stock


def test_a_seasonal_model_shares_its_stages_and_knows_every_state_at_every_time():
    mdp = bm.from_function(seasonal, lambda stock: range(4 - stock), start=0, horizon=24)
    assert len(mdp.stages.models) == 2
    _, value = exact_values(seasonal, lambda stock, time: range(4 - stock), 24)
    solution = bm.solve(mdp)
    for time in (0, 7):
        expected = [float(value(stock, time)) for stock in mdp.states]
        assert solution.values_at(time) == pytest.approx(expected)
    assert bm.solve(mdp, horizon=1).value(0) == 0
    for objective in ({"discount": 0.9}, {"average": True}, {"horizon": 25}):
        with pytest.raises(bm.BellmarkError, match="built for 24 steps"):
            bm.solve(mdp, **objective)


def test_functions_need_make_sense_only_where_the_start_can_be():
    legs = [{"A": {"B": 2, "C": 1}}, {"B": {"D": 1}, "C": {"D": 5}}]
    mdp = bm.from_function(
        lambda town, to, time: [(1, to, legs[time][town][to])],
        lambda town, time: legs[time][town],
        start="A",
        horizon=2,
        minimize=True,
    )
    solution = bm.solve(mdp)
    assert (solution.value("A"), solution.policy("A"), solution.value("C", 1)) == (3, "B", 5)
    assert np.isnan(solution.values[1:]).all()
    assert solution.to_frame()["state"].to_list() == ["A", "B", "C"]
    with pytest.raises(bm.BellmarkError, match="cannot reach state 'C' at time 0"):
        solution.value("C")


def test_costs_keep_their_sign_if_probabilities_are_wrong_where_the_start_cannot_be():
    def drain(level, action, time):
        return [(0.5, 0, 1), (0.5, 0, 3)] if level + time < 2 else [(0.5, 0, 0)]

    # Both levels are possible at time 0, and only level 0 after it. Each step costs 2 on average.
    mdp = bm.from_function(drain, "a", start={0: 0.5, 1: 0.5}, horizon=2, minimize=True)
    assert bm.solve(mdp).value(1) == 4


def test_a_shorter_horizon_is_sampled_as_it_is_evaluated():
    # There is no action at time 2, but a horizon of 2 ends first and pays its final reward.
    mdp = bm.from_function(
        lambda s, a: [(1, s, 1)], lambda s, time: "a" * (time != 2), start=0, horizon=4
    )
    result = bm.evaluate(mdp, horizon=2, final_reward=10)
    assert result.mean == 12
    assert not result.endings()
    assert not result.sample()["done"].any()


def test_a_bad_stage_is_refused_with_its_time():
    with pytest.raises(bm.ModelError, match=r"At time 3: .* sum to 0\.5"):
        bm.from_function(lambda s, a, time: [(1 - (time == 3) / 2, s, 0)], "a", start=0, horizon=5)


def test_states_may_be_finite_only_because_of_the_horizon():
    def bet(wealth, stake):
        return [(0.6, wealth + stake, 0), (0.4, wealth - stake, 0)]

    mdp = bm.from_function(bet, [0, 1], start=0, horizon=10, final_reward=lambda wealth: wealth)
    assert sorted(mdp.states) == list(range(-10, 11))
    solution = bm.solve(mdp)
    assert (solution.value(0), solution.value(4, time=5)) == pytest.approx((2, 5))
    with pytest.raises(bm.BellmarkError, match="cannot reach state 4 at time 3"):
        solution.policy(4, time=3)
    with pytest.raises(bm.BellmarkError, match="built for 10 steps"):
        bm.solve(mdp, discount=0.9)


def test_a_state_may_carry_the_clock():
    prices = [3, 1, 4]
    mdp = bm.from_function(lambda day, _: [(1, day + 1, prices[day])], "a", start=0, horizon=3)
    assert bm.solve(mdp).value(0) == 8


def test_a_short_horizon_does_not_cut_off_a_finite_model():
    mdp = bm.from_function(lambda s, a: [(1, (s + 1) % 50, 1)], "a", start=0, horizon=2)
    assert bm.solve(mdp).value(40) == 2
    assert bm.solve(mdp, discount=0.9).value(0) == pytest.approx(10)


def test_a_series_of_final_rewards_is_read_by_its_index():
    final = pd.Series({"b": 5, "a": 1})
    mdp = bm.from_function(
        lambda state, _: [(1, state, 0)], ["stay"], states="ab", horizon=1, final_reward=final
    )
    assert mdp.final_reward.tolist() == [1, 5]


@pytest.mark.parametrize("most_stored", [0, 10**6])
def test_the_table_has_every_change_of_the_policy(most_stored, monkeypatch):
    monkeypatch.setattr("bellmark.exact.horizon.timeline._MAX_STORED", most_stored)

    def outcomes(place, action):  # A lap of 7 steps pays 8 at its end, and waiting pays 1.
        return [(1, 0, 1)] if action == "wait" else [(1, (place + 1) % 7, 8 * (place == 6))]

    mdp = bm.from_function(outcomes, lambda place: ["go", "wait"], start=0)
    solution = bm.solve(mdp, horizon=200)
    tables = [[solution.policy(place, time) for place in range(7)] for time in range(200)]
    expected = [
        (time, place, action)
        for time, table in enumerate(tables)
        for place, action in enumerate(table)
        if time == 0 or action != tables[time - 1][place]
    ]
    assert len(expected) > 7
    assert solution.to_frame().select("time", "state", "action").rows() == expected
