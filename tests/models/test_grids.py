"""Models on a grid: building, answers between nodes, accuracy, the ends, episodes and saving."""

import json
import math
import pickle
import re
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.labels import Labels
from bellmark.exact.evaluation.grids.coarsening import coarsened, interpolation_matrix

ALPHA, BETA = 0.36, 0.95
SAVED = ALPHA * BETA  # the optimal share of output to save
SHARES = (SAVED * np.linspace(0.7, 1.3, 61)).tolist()
OBJECTIVES = [{"discount": 0.9}, {"discount": 1}, {"average": True}, {"horizon": 5}]


def grow(capital, share):
    output = capital**ALPHA
    yield 1.0, share * output, math.log((1 - share) * output)


def growth(nodes, **options):
    return bm.from_function(grow, SHARES, grid=nodes, **({"discount": BETA} | options))


def growth_value(capital):
    """Brock and Mirman's closed form, for log utility and full depreciation."""
    level = math.log(1 - SAVED) + SAVED / (1 - SAVED) * math.log(SAVED)
    return level / (1 - BETA) + ALPHA / (1 - SAVED) * np.log(capital)


def largest_error(best, points, exact):
    return max(abs(best.value(point) - exact(point)) for point in points)


def test_an_outcome_is_shared_linearly_among_its_neighbours():
    # From anywhere to (0.25, 15): 3/4 and 1/4 along one axis, and halves along the other.
    model = bm.from_function(
        lambda state, _: [(1.0, (0.25, "b", 15.0), 0.0)],
        ["go"],
        grid=([0, 1, 2], None, [0, 10, 20]),
        start=(2.0, "a", 0.0),
    )
    assert len(model.states) == 18
    after = bm.evaluate(model, discount=0.5).distribution(1)
    expected = {(0, "b", 10): 3 / 8, (0, "b", 20): 3 / 8, (1, "b", 10): 1 / 8, (1, "b", 20): 1 / 8}
    assert after == pytest.approx(expected)


def test_growth_matches_its_closed_form_with_an_error_that_is_predicted():
    points, errors = np.linspace(0.05, 0.5, 1000).tolist(), []
    for count in (20, 40, 80, 160):
        best = bm.solve(growth(np.linspace(0.05, 0.5, count)))
        errors.append(largest_error(best, points, growth_value))
        assert 1 / 3 < best.grid_error / errors[-1] < 3
        assert best.error_bound < errors[-1] / 100
    assert 3.2 < (errors[0] / errors[-1]) ** (1 / 3) < 4.8
    assert [best.policy(point) for point in points[::50]] == pytest.approx([SAVED] * 20, rel=0.021)


def test_the_error_is_predicted_in_two_dimensions_with_uneven_nodes():
    def both(state, shares):
        (_, first, one), (_, second, other) = (next(grow(*it)) for it in zip(state, shares))  # noqa: B905
        yield 1.0, (first, second), one + other

    shares = [(a, b) for a in (0.32, SAVED, 0.36) for b in (0.32, SAVED, 0.36)]
    grid = np.linspace(0.05, 0.5, 21), np.linspace(0.3, 0.7, 16) ** 2
    best = bm.solve(bm.from_function(both, shares, grid=grid), discount=BETA)
    points = np.random.default_rng(0).uniform((0.05, 0.09), (0.5, 0.49), (1500, 2))
    assert 1 / 3 < best.grid_error / largest_error(best, points, lambda x: sum(growth_value(x))) < 3


@pytest.mark.parametrize("count", [20, 33, 50])
def test_the_error_is_predicted_at_kinks(count):
    # A tank is sold off at 0.37 a step at most, so its value has a kink at each multiple of that.
    def sell(level, _):
        yield 1.0, max(level - 0.37, 0.0), min(level, 0.37)

    def exact(level):
        return sum(0.7**step * np.clip(level - 0.37 * step, 0, 0.37) for step in range(6))

    best = bm.solve(bm.from_function(sell, ["sell"], grid=np.linspace(0, 2, count)), discount=0.7)
    assert 1 / 3 < best.grid_error / largest_error(best, np.linspace(0, 2, 1000), exact) < 3


@pytest.mark.parametrize("count", [9, 10])
def test_the_derived_model_is_the_one_built_on_every_second_node(count):
    nodes = np.geomspace(0.05, 0.5, count)
    fine = growth(nodes)
    weights = interpolation_matrix(fine, 0)
    kept = sorted({*range(0, count, 2), count - 1})
    derived = bm.solve(coarsened(fine, weights)).values[kept]
    assert derived == pytest.approx(bm.solve(growth(nodes[kept])).values, abs=1e-5)


def test_the_function_is_called_once_for_each_pair():
    calls = []
    nodes = np.linspace(0.05, 0.5, 8)
    model = bm.from_function(lambda *pair: calls.append(pair) or grow(*pair), SHARES, grid=nodes)
    assert bm.solve(model, discount=BETA).grid_error > 0
    assert len(calls) == len(set(calls)) == 8 * len(SHARES)


class Tank(NamedTuple):
    level: float
    price: int


class Spill(NamedTuple):
    spilt: float


def amounts(tank):
    return [0.0, 0.3 * tank.level + 0.1, tank.level + 0.2]


def release(tank, amount):
    return Tank(max(tank.level - amount, 0.0), tank.price), (1 + tank.price) * math.sqrt(amount)


def rain(tank):
    for price, inflow in ((0, 0.45), (1, 0.1), (2, 0.0)):
        level = tank.level + inflow
        yield 1 / 3, Tank(min(level, 2.001), price), -0.1 * level, Spill(max(level - 2.0, 0.0))


def release_then_rain(tank, amount):
    after, reward = release(tank, amount)
    return [(chance, state, reward + later, spill) for chance, state, later, spill in rain(after)]


def tank_model(*functions, **options):
    return bm.from_function(
        *functions,
        grid=(np.linspace(0, 2, 9), None),
        start={Tank(1.1, 0): 0.5, Tank(2, 1): 0.5},
        terminal=lambda tank: tank.price == 2,
        **options,
    )


@pytest.fixture(scope="module")
def tanks():
    compiled = [numba.njit(function) for function in (rain, amounts, release)]
    return [
        tank_model(release_then_rain, amounts),
        tank_model(rain, amounts, post_decision=release),
        tank_model(*compiled[:2], post_decision=compiled[2]),
    ]


@pytest.mark.parametrize("objective", OBJECTIVES, ids=str)
def test_the_flat_split_and_compiled_forms_agree(tanks, objective, caplog):
    assert not caplog.get_records("setup")  # It would say that compiling failed.
    flat, *others = (bm.solve(model, **objective) for model in tanks)
    for best in others:
        assert list(best.mdp.states) == list(flat.mdp.states)
        assert best.values == pytest.approx(flat.values, abs=1e-5)
        assert best.grid_error == pytest.approx(flat.grid_error, abs=1e-5)
        assert best.q(Tank(0.6, 1)) == pytest.approx(flat.q({"level": 0.6, "price": 1}), abs=1e-5)
        assert best.mdp.measures["spilt"].amount == pytest.approx(flat.mdp.measures["spilt"].amount)
        assert list(best.mdp.measures) == ["spilt"]
    mean = (flat.value((1.1, 0)) + flat.value((2.0, 1))) / 2
    assert bm.evaluate(tanks[1], flat, **objective).mean == pytest.approx(mean, abs=1e-5)


def test_compiled_rows_with_measures_overshoots_and_endings_match_plain_ones(caplog):
    def drift(state, push):
        for shock in (-0.33, 0.41):
            yield 0.5, (state[0] + push + shock, 1 - state[1]), -abs(state[0]), Spill(state[0])

    plain, compiled = (
        bm.from_function(
            function,
            [-0.2, 0.0],
            grid=(np.linspace(0, 3, 700), None),
            start=(1, 0),
            terminal=lambda state: state[0] < 0,
        )
        for function in (drift, numba.njit(drift))
    )
    assert not caplog.records
    assert plain.overshoots.keys() == compiled.overshoots.keys() == {(0, True)}
    order = [compiled.states.index(state) for state in plain.states]
    values = [bm.solve(model, discount=0.9).values for model in (plain, compiled)]
    assert values[0] == pytest.approx(values[1][order], abs=1e-5)
    assert plain.measures["spilt"].amount.sum() == pytest.approx(3 * 700 * 2)
    assert compiled.measures["spilt"].amount.sum() == pytest.approx(3 * 700 * 2)


def eat(cake, amount):
    yield 1.0, cake - amount, math.sqrt(amount)


BITES = {
    "shares": lambda cake: np.linspace(0, cake, 21).tolist() if cake else [0.0],
    "none when empty": lambda cake: np.linspace(0, cake, 21).tolist() if cake else [],
    "a list cut short": lambda cake: [bite / 20 for bite in range(61) if bite / 20 <= cake],
    "a list and the rest": lambda cake: [*np.arange(0, cake, 0.07).tolist(), cake],
    "whole numbers": lambda cake: range(int(cake) + 1),
}


@pytest.mark.parametrize("name", BITES)
@pytest.mark.parametrize("discount", [0.0, 0.8])
def test_between_nodes_the_action_is_legal_and_the_best_of_q(name, discount):
    model = bm.from_function(eat, BITES[name], grid=np.linspace(0, 3, 24))
    best = bm.solve(model, discount=discount)
    for cake in np.random.default_rng(0).uniform(0, 3, 60).tolist():
        action, q = best.policy(cake), best.q(cake)
        assert 0 <= min(q) <= max(q) <= cake
        assert q[action] == pytest.approx(max(q.values()))
        if name in ("a list cut short", "whole numbers"):
            assert action in BITES[name](cake)
        elif discount == 0:
            assert action == pytest.approx(cake)
        elif cake > 1:  # The optimum eats 1 - 0.8**2 of the cake.
            assert action == pytest.approx(0.36 * cake, abs=0.12)


def test_a_jump_in_the_policy_is_not_smoothed_over():
    # With a fixed cost, the best is to do nothing below 0.55 and to sell all above it.
    def sell(stock, action):
        kind, amount = action
        yield 1.0, stock - amount, amount - 0.55 * (kind == "sell")

    def offers(stock):
        return [("keep", 0.0), ("sell", stock / 2), ("sell", stock)]

    best = bm.solve(bm.from_function(sell, offers, grid=[0.0 + 1e-3, 0.4, 0.8, 1]), discount=0)
    assert best.policy(0.5) == ("keep", 0.0)
    assert best.policy(0.58) == ("sell", pytest.approx(0.58))


def test_a_horizon_answers_at_any_state_and_time():
    @dataclass(frozen=True)
    class Holding:
        shares: float
        age: int

    def trade(state, sells, time):
        yield 1.0, Holding(state.shares * (1 - sells), state.age + 1), sells * state.shares * time

    model = bm.from_function(
        trade,
        [False, True],
        grid=([0, 1, 2, 4], None),
        start=Holding(1.5, 0),
        horizon=4,
        final_reward=lambda state: state.shares,
    )
    best = bm.solve(model)
    assert best.value(Holding(3.3, 0)) == pytest.approx(3 * 3.3)
    assert [best.policy(Holding(3.3, time), time=time) for time in range(4)] == [0, 0, 0, 1]
    assert best.q(Holding(0.5, 3), time=3) == pytest.approx({False: 0.5, True: 1.5})
    assert best.grid_error == pytest.approx(0)
    assert bm.evaluate(model, best, episodes=2).returns.tolist() == [4.5, 4.5]
    assert bm.evaluate(model, lambda state: False, episodes=1).mean == pytest.approx(1.5)


def test_terminal_states_are_judged_before_they_are_shared():
    def walk(place, action):
        yield (1.0, "left", 0.0) if action == "leave" else (1.0, place - 0.6, 1.0)

    model = bm.from_function(
        walk,
        ["walk", "leave"],
        grid=np.linspace(0, 1, 6),
        start=1.0,
        terminal=lambda place: place == "left" or place < 0,
    )
    best = bm.solve(model, discount=1)  # 1 to 0.4, and then below zero, where no node is.
    assert best.value(1.0) == pytest.approx(2)
    assert best.policy("left") is None


def test_a_grid_that_is_too_narrow_is_refused_with_a_range_that_works():
    for low, high, word in [(0.02, 0.12, "above 0.12"), (0.3, 0.6, "below 0.3")]:
        with pytest.raises(bm.ModelError, match=f"too narrow.*the state {word}") as caught:
            bm.solve(growth(np.linspace(low, high, 30)))
        wider = map(float, re.search(r"from (\S+) to (\S+)\. ", str(caught.value)).groups())
        best = bm.solve(growth(np.linspace(*wider, 60)))
        assert best.value(low) == pytest.approx(growth_value(low), abs=0.02)


@pytest.mark.parametrize("objective", [{"discount": 0.96}, {"average": True}, {"horizon": 40}])
def test_an_end_that_the_policy_stops_short_of_is_refused(objective):
    # Saving beats impatience, so wealth would grow for ever. Whatever passes the top is wasted.
    def save(wealth, consumed):
        yield 1.0, 1.1 * (wealth - consumed), math.log(consumed)

    def choices(wealth):
        return (wealth * np.linspace(0.005, 0.2, 200)).tolist()

    with pytest.raises(bm.ModelError, match="above 5"):
        bm.solve(
            bm.from_function(save, choices, grid=np.geomspace(0.1, 5, 40), start=4), **objective
        )


def test_a_true_limit_is_reported_and_not_refused():
    # The charge goes 0, 0.5, 1, 1, ..., so a share 0.9**2 of the discounted time is at the top.
    def fill(charge, _):
        yield 1.0, min(charge + 0.5, 1.0), charge

    best = bm.solve(bm.from_function(fill, ["fill"], grid=[0, 0.5, 1], start=0), discount=0.9)
    assert [end.share for end in best.grid_ends] == pytest.approx([0.1, 0.81])
    assert [end.cost for end in best.grid_ends] == [0, 0]
    assert re.match(
        r"<Solution: grid error about .* 81.0% of the time with the state at 1", repr(best)
    )


def test_an_end_that_is_seldom_passed_counts_in_the_error():
    def drift(level, _):
        yield 0.999, 0.5 * level, level
        yield 0.001, level + 1.5, level

    best = bm.solve(bm.from_function(drift, [0], grid=[0, 0.5, 1], start=0.5), discount=0.9)
    slope = 1 / (1 - 0.9 * (0.999 * 0.5 + 0.001))  # The true values are linear.
    exact = 0.5 * slope + 0.9 * 0.001 * 1.5 * slope / 0.1
    assert best.grid_error == pytest.approx(exact - best.value(0.5), rel=0.05)


def test_a_rule_is_evaluated_on_the_grid_and_sampled_off_it():
    model, share = growth(np.linspace(0.05, 0.5, 40), start=0.123), 0.3001
    capital, exact = 0.123, 0.0
    for time in range(600):
        [(_, capital, reward)] = grow(capital, share)
        exact += BETA**time * reward
    result = bm.evaluate(model, lambda _: share)
    assert abs(result.mean - exact) < 3 * result.grid_error
    assert result.regret == pytest.approx(growth_value(0.123) - exact, abs=0.01)
    assert bm.evaluate(model, lambda _: share, episodes=1).mean == pytest.approx(exact, abs=1e-5)
    steps = result.sample(max_steps=2)
    assert steps["state"].to_list() == pytest.approx([0.123, share * 0.123**ALPHA])
    with pytest.raises(bm.BellmarkError, match=r"takes 0\.9, which is not legal"):
        bm.evaluate(model, lambda _: 0.9, episodes=1)
    assert repr(Labels("action", list(np.arange(2.0)))) == "[0.0, 1.0]"
    coarse = bm.solve(growth(np.linspace(0.05, 0.5, 11)))
    assert 0 <= bm.evaluate(model, coarse).regret < 0.05


def test_an_environment_steps_the_users_functions(tanks):
    env = bm.to_gymnasium(tanks[1])
    check_env(bm.to_gymnasium(growth(np.linspace(0.05, 0.5, 5))), skip_render_check=True)
    assert env.reset(seed=0, options={"state": (1.1, 0)})[0].tolist() == [1.1, 0]
    (level, price), reward, terminated, _, _ = env.step(1)  # It releases 0.43.
    assert level == pytest.approx(0.67 + (0.45, 0.1, 0)[int(price)])
    assert (reward, terminated) == (pytest.approx(math.sqrt(0.43) - 0.1 * level), price == 2)
    best = bm.solve(tanks[1], discount=1)
    steps = bm.evaluate(tanks[1], best, discount=1).sample(5, seed=0, start=(0.123, 1))
    assert steps.filter(time=0)["level"].to_list() == [0.123] * 5
    exact = bm.evaluate(tanks[1], best, discount=1).mean
    for problem in (env, tanks[1]):
        assert bm.evaluate(problem, best, episodes=300, seed=0).mean == pytest.approx(
            exact, rel=0.15
        )


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"horizon": 5}], ids=str)
def test_a_loaded_solution_gives_the_same_answers(tanks, objective, tmp_path):
    best = bm.solve(tanks[1], **objective)
    bm.save(best, tmp_path / "best")
    manifest = json.loads((tmp_path / "best" / "bellmark.json").read_text())
    assert (manifest["format"], manifest["grid_error"]) == (2, best.grid_error)
    when = {"time": 2} if "horizon" in objective else {}
    for copy in (bm.load(tmp_path / "best"), pickle.loads(pickle.dumps(best))):
        assert repr(copy) == repr(best)
        for state in [(0.01, 0), (0.77, 1), (2, 0), (1.3, 2)]:
            assert copy.policy(state, **when) == best.policy(state, **when)
            assert (copy.value(state), copy.q(state)) == (best.value(state), best.q(state))
        assert bm.solve(copy.mdp, **objective).grid_ends == best.grid_ends
    table = best.policy.at(2) if when else best.policy
    bm.save(table, tmp_path / "policy")
    states = [(level, 1) for level in np.linspace(0, 2, 50)]
    assert bm.load(tmp_path / "policy").batch(states) == table.batch(states)
    with pytest.raises(bm.BellmarkError, match="a saved model holds no code"):
        bm.evaluate(bm.load(tmp_path / "best").mdp, best, episodes=1)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ((2.5, 0), r"outside the grid, on which level runs from 0 to 2"),
        ((math.nan, 0), "outside the grid"),
        (1.0, r"1.0 is not a state.*a tuple \(number, label\)"),
        (("full", 0), "is not a state"),
        ((1.0, 7), r"no state \(1.0, 7\).*\[0, 1, 2\]"),
    ],
)
def test_a_bad_state_is_refused(tanks, state, message):
    best = bm.solve(tanks[0], discount=0.9)
    for ask in (best.policy, best.value, best.q):
        with pytest.raises(bm.BellmarkError, match=message):
            ask(state)


@pytest.mark.parametrize(
    ("options", "next_state", "message"),
    [
        ({"grid": [0, 2, 1]}, 0, "not increasing: node 1 is 2.0, and node 2 is 1.0"),
        ({"grid": ([0, 1], [0, math.inf])}, 0, r"In grid\[1\], node 1 is inf"),
        ({"grid": [1]}, 0, "not two or more numbers"),
        ({"grid": 50}, 0, "grid= is 50. Give an array"),
        ({"grid": (None, None)}, 0, "no nodes"),
        ({"grid": ([0, 1], None)}, 0, "give start="),
        ({"grid": [0, 1], "start": (0, "a")}, 0, r"\(0, 'a'\) does not fit grid="),
        ({"grid": [0, 1], "start": 3}, 0, "In start: The state 3 is outside the grid"),
        ({"grid": [range(5000)] * 3}, 0, "5,000 × 5,000 × 5,000 nodes"),
        ({"grid": [0, 1]}, math.nan, r"outcomes\(0.0, 'go'\) gave the next state nan"),
        ({"grid": [0, 1]}, (0.5, 1), r"outcomes\(0.0, 'go'\) gave .*\(0.5, 1\).*one number"),
    ],
)
def test_bad_input_is_refused(options, next_state, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_function(lambda *_: [(1.0, next_state, 0.0)], ["go"], **options)


def test_a_real_part_that_is_taken_for_a_label_is_refused():
    with pytest.raises(bm.ModelError, match="Give nodes in grid= for every part that is a real"):
        bm.from_function(
            lambda state, _: [(1.0, (0.5, state[1] + 0.1), 0.0)],
            ["go"],
            grid=(range(10), None),
            start=(0, 0.0),
            max_states=100,
        )


def test_a_report_leads_with_the_grid_error(tmp_path):
    bm.report(bm.solve(growth(np.linspace(0.05, 0.5, 9))), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index("Grid error") < page.index("own model only")
    assert "proved" not in page


def test_a_household_with_a_safe_income_and_fair_interest_keeps_its_wealth():
    # It keeps w / 1.25, so it consumes 1 + 0.2 w for ever.
    options = {"interest": 0.25, "discount": 0.8, "risk_aversion": 1, "incomes": 1, "nodes": 100}
    best = bm.solve(bm.problem("savings", start=(2.5, 1), **options))
    assert best.value((3.37, 1)) == pytest.approx(math.log(1 + 0.2 * 3.37) / 0.2, abs=0.005)
    assert best.policy((3.37, 1)) == pytest.approx(3.37 / 1.25, abs=0.15)


def test_a_battery_buys_at_the_lowest_price_and_sells_at_the_highest():
    # Once a day it buys 1 / 0.8 at 30, and sells 1 at 70.
    options = {"capacity": 1, "power": 2, "efficiency": 0.8, "premiums": 1, "nodes": 4}
    best = bm.solve(bm.problem("battery", **options))
    assert best.value((0.5, 0, 0)) == pytest.approx((70 - 30 / 0.8) / 24)
    assert [best.policy((0.5, hour, 0)) for hour in (6, 18)] == pytest.approx([0.625, -0.5])


@pytest.mark.parametrize("text", ["0.6,1", "(0.6, 1.0)", "price=1, level=0.6"])
def test_a_state_between_nodes_may_be_text(tanks, text):
    best = bm.solve(tanks[0], discount=0.9)
    assert (best.value(text), best.policy(text)) == (best.value((0.6, 1)), best.policy((0.6, 1)))
    with pytest.raises(bm.BellmarkError, match="no state"):
        best.value(text.replace("1", "7"))


def test_a_start_given_to_a_file_holds_off_the_grid_too(tmp_path):
    (tmp_path / "still.py").write_text(
        "import bellmark as bm\n"
        "model = bm.from_function(lambda x, _: [(1, x, x)], [0], grid=[0, 1, 2], start=2)\n"
    )
    model = resolve_problem(f"{tmp_path}/still.py:model", start="0.3")
    for episodes in (None, 1):
        result = bm.evaluate(model, lambda _: 0, horizon=2, episodes=episodes)
        assert result.mean == pytest.approx(0.6)


@pytest.mark.parametrize(("name", "start"), [("savings", "3.3,1"), ("battery", "0.33,18,0")])
def test_a_built_in_grid_takes_the_commands_start(name, start):
    model = bm.problem(name, nodes=3, deviation=0, start=start)
    mean = model.start @ np.array(model.states)
    assert mean == pytest.approx([float(part) for part in start.split(",")])


def test_one_time_of_a_horizon_still_leads_with_the_grid_error(tanks):
    best = bm.solve(tanks[0], horizon=3)
    assert best.at(1).grid_error == best.grid_error > 0
    assert repr(best.at(1)).startswith("<Solution: grid error")


@pytest.mark.parametrize("objective", [{"discount": 0.5}, {"horizon": 2}])
def test_a_sweep_asks_the_base_policy_at_the_nodes_of_another_grid(objective):
    def model(top):  # The best action is a share of the state, and any other loses the difference.
        return bm.from_function(
            lambda x, amount: [(1, x, -abs(amount - x * top / 8))],
            lambda x: [x * eighths / 8 for eighths in range(9)],
            grid=np.linspace(1, top, 3),
            start=4,
        )

    # On the nodes 1, 4 and 7, the base policy takes 5/8 of the state and not 7/8, and ends at 5.
    row = bm.sweep(model, top=[5, 7], **objective).row(1, named=True)
    assert (row["switched"], row["base_gaps"]) == (2, 1)
    assert row["base_regret"] == pytest.approx(2 * 4 * 2 / 8, abs=1e-5)


def test_each_real_action_of_a_stochastic_rule_is_shared():
    model = bm.from_function(lambda x, a: [(1, x, a * a)], [0.0, 1.0, 2.0], grid=[0, 1, 2])
    result = bm.evaluate(model, lambda _: {0.5: 0.2, 1.25: 0.8}, horizon=1)
    assert result.mean == pytest.approx(0.2 * 0.5 + 0.8 * (0.75 + 0.25 * 4))
    with pytest.raises(bm.BellmarkError, match=r"takes 2\.5, which is not legal"):
        bm.evaluate(model, lambda _: {0.5: 0.2, 2.5: 0.8}, horizon=1)
