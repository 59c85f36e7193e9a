"""Continuous-time models, against queueing formulas and solves with the generator matrix."""

import itertools
import math
from collections import namedtuple
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import numba
import numpy as np
import polars as pl
import pytest
from scipy import linalg

import bellmark as bm

PUMP = Path(__file__).parents[2] / "examples" / "pump.csv"
Counted = namedtuple("Counted", "count")


def from_lists(events, reward_rates=None, **options):
    """Build from {state: {action: [(rate, next state, reward)]}} and {(state, action): rate}."""
    return bm.from_rates(
        lambda state, action: events[state][action],
        lambda state: list(events[state]),
        reward_rate=lambda *pair: (reward_rates or {}).get(pair, 0),
        states=list(events),
        **options,
    )


def machine(**options):
    """It earns 4 an hour and fails at rate 1, which costs 2. Repairs end at rate 3 or 6."""
    events = {
        "up": {"run": [(1, "down", -2)]},
        "down": {"wait": [(3, "up", 0)], "rush": [(6, "up", 0)]},
    }
    return from_lists(events, {("up", "run"): 4, ("down", "rush"): -5}, start="up", **options)


@pytest.mark.parametrize(("arrival", "service", "prize"), [(1, 2, 5), (3, 2, 7), (0.9, 1, 20)])
def test_naors_queue_admits_up_to_his_threshold(arrival, service, prize):
    def events(queue, admit):
        yield arrival, queue + admit, prize * admit
        yield service * (queue > 0), queue - 1, 0

    def welfare(limit):
        shares = (arrival / service) ** np.arange(limit + 1.0)
        shares /= shares.sum()
        return arrival * prize * (1 - shares[-1]) - shares @ np.arange(limit + 1)

    # Naor (1969): the threshold is the floor of v, where this function of v is prize * service.
    load = arrival / service
    level = [(v * (1 - load) - load * (1 - load**v)) / (1 - load) ** 2 for v in range(30)]
    threshold = sum(value <= prize * service for value in level) - 1
    queue = bm.from_rates(
        events, lambda queue: range(1 + (queue < 30)), reward_rate=lambda queue, _: -queue, start=0
    )
    best = bm.solve(queue, average=True, tolerance=1e-10)
    assert [best.policy(size) for size in range(threshold + 1)] == [1] * threshold + [0]
    assert best.value(0) == pytest.approx(welfare(threshold), abs=1e-10)


@pytest.mark.parametrize("compiled", [False, True])
def test_mmc_matches_erlangs_formula(compiled):
    def events(size, servers):
        if size < 200:
            yield 7.0, size + 1, 0.0, Counted(1.0)
        yield 3.0 * min(size, servers), size - 1, 0.0, Counted(0.0)

    queue = bm.from_rates(
        numba.njit(events) if compiled else events,
        [4],
        reward_rate=lambda size, servers: (max(size - servers, 0), Counted(size)),
        start=0,
        minimize=True,
    )
    offered, load = 7 / 3, 7 / 12
    busy = offered**4 / math.factorial(4) / (1 - load)
    empty = 1 / (sum(offered**size / math.factorial(size) for size in range(4)) + busy)
    result = bm.evaluate(queue, average=True, tolerance=1e-10)
    assert result.mean == pytest.approx(busy * empty * load / (1 - load), abs=1e-10)
    assert result.long_run_shares()[0] == pytest.approx(empty)
    assert queue.measures["count"].amount[:3] == pytest.approx([7, 8, 9])


def random_model(seed, rates):
    """Return events and reward rates for three states and an end that every action can reach."""
    rng = np.random.default_rng(seed)

    def event(target):
        return float(rng.choice(rates) * rng.uniform(1, 2)), target, float(rng.normal())

    events = {
        state: {action: [*map(event, [*rng.integers(3, size=2).tolist(), 3])] for action in "ab"}
        for state in range(3)
    }
    return events, {(state, action): float(rng.normal()) for state in range(3) for action in "ab"}


def exact_values(events, reward_rates, policy, discount):
    """Solve (discount rate - generator) v = reward, or for the gain, in rational arithmetic."""
    with localcontext(prec=60):
        discount_rate = -Fraction(Decimal(discount or 1).ln())
    count = len(policy)
    system = np.full((count, count + 1), Fraction(0))
    for state, shares in enumerate(policy):
        system[state, state] += discount_rate
        for action, share in shares.items():
            system[state, -1] += Fraction(share) * Fraction(reward_rates[state, action])
            for rate, target, reward in events[state][action]:
                flow = Fraction(share) * Fraction(rate)
                system[state, state] += flow
                system[state, -1] += flow * Fraction(reward)
                if target < count:
                    system[state, target] -= flow
    if discount is None:
        system[:, 0] = Fraction(1)  # The first state's bias is 0, and the gain takes its place.
    for pivot in range(count):
        system[pivot] /= system[pivot, pivot]
        for row in set(range(count)) - {pivot}:
            system[row] -= system[row, pivot] * system[pivot]
    return system[:, -1] if discount else np.full(count, system[0, -1])


@pytest.mark.parametrize("discount", [0.05, 0.999999, 1, None])
@pytest.mark.parametrize("rates", [[1], [1e-6, 1, 1e3]])
@pytest.mark.parametrize("seed", range(4))
def test_the_error_bound_holds_in_continuous_time(seed, rates, discount):
    events, reward_rates = random_model(seed, rates)
    events[3] = {} if discount else {action: [(0.5, state, 1)] for state, action in enumerate("ab")}
    reward_rates |= {(3, "a"): 1, (3, "b"): 2}
    count, objective = (3, {"discount": discount}) if discount else (4, {"average": True})
    mdp = from_lists(events, reward_rates, minimize=seed % 2)
    by_policy = {
        actions: exact_values(events, reward_rates, [{it: 1} for it in actions], discount)
        for actions in itertools.product("ab", repeat=count)
    }
    optimum = (np.min if seed % 2 else np.max)(list(by_policy.values()), axis=0)

    def distance(found, exact):
        return max(abs(Fraction(it) - true) for it, true in zip(found, exact, strict=False))

    best = bm.solve(mdp, **objective)
    assert best.converged
    assert distance(best.values, optimum) <= best.error_bound
    assert distance(by_policy[tuple(map(best.policy, range(count)))], optimum) <= best.error_bound
    shares = {"a": 0.25, "b": 0.75}
    mixed = bm.evaluate(mdp, lambda state: shares, **objective)
    exact = exact_values(events, reward_rates, [shares] * count, discount)
    assert distance(mixed.values, exact) <= mixed.error_bound <= mixed.tolerance


def test_q_keeps_an_action_until_the_next_event():
    best = bm.solve(machine(), average=True)
    # Up for 1 hour earning 4 - 2, and down for 1/3. The biases differ by 0.5, and their mean is 0.
    assert (best.value("up"), best.bias("up")) == pytest.approx((1.5, 0.125))
    assert best.q("down") == pytest.approx({"wait": -0.375, "rush": 0.125 - 6.5 / 6})
    assert best.to_frame()["runner_up_loss"][1] == pytest.approx(6.5 / 6 - 0.5)
    assert "average per unit of time" in repr(best)
    # At a discount rate of 1: 2 up = 2 + down, and 4 down = 3 up.
    best = bm.solve(machine(), discount=math.exp(-1))
    assert best.q("down") == pytest.approx({"wait": 1.2, "rush": (6 * 1.6 - 5) / 7})


def test_a_state_with_no_events_earns_its_rate_for_ever():
    events = {"open": {"sell": [(2, "sold", 5)], "keep": []}, "sold": {"rest": [(0, "open", 9)]}}
    mdp = from_lists(events, {("open", "keep"): 1}, start="open")
    assert bm.solve(mdp, discount=math.exp(-0.1)).values == pytest.approx([10, 0])
    assert bm.solve(mdp, discount=1).q("open") == {"sell": 5, "keep": math.inf}
    average = bm.solve(mdp, average=True)
    assert average.values == pytest.approx([1, 0], abs=1e-6)
    assert average.q("open")["keep"] == 0
    assert average.runners_up().losses[0] == math.inf
    episode = bm.evaluate(mdp, {"open": "sell"}, discount=1).sample(seed=0)
    assert episode.select("next_state", "reward", "done").rows() == [
        ("sold", 5, False),
        ("sold", 0, False),
    ]
    assert episode["duration"][1] == math.inf


def test_lengths_and_episodes_are_in_time():
    events, reward_rates = random_model(0, [1])
    mdp = from_lists(events | {3: {}}, reward_rates, start=0, minimize=True)
    policy = dict.fromkeys(range(3), {"a": 0.25, "b": 0.75})  # noqa: RUF024
    exact = bm.evaluate(mdp, policy, discount=1)
    unpaid = {
        state: {action: [(*event[:2], 0) for event in listed] for action, listed in row.items()}
        for state, row in events.items()
    }
    time = exact_values(unpaid, dict.fromkeys(reward_rates, 1), list(policy.values()), 1)[0]
    assert exact.expected_length() == pytest.approx(float(time))
    simulated = bm.evaluate(mdp, policy, episodes=40_000, seed=0)
    for samples, mean in [(simulated.returns, exact.mean), (simulated.lengths, float(time))]:
        assert samples.mean() == pytest.approx(mean, abs=4 * samples.std() / 200)
    for episode in exact.sample(5, seed=1).partition_by("episode"):
        assert episode["time"].to_list() == pytest.approx([0, *episode["duration"].cum_sum()[:-1]])
        assert episode["done"][-1]


@pytest.mark.parametrize("time", [0, 0.3, 1e9])
def test_the_distribution_at_a_time_has_its_closed_form(time):
    result = bm.evaluate(machine(), {"down": "wait"}, average=True)
    assert result.distribution(time)["up"] == pytest.approx(0.75 + 0.25 * math.exp(-4 * time))


def test_distributions_follow_rare_events_and_long_chains():
    events = {0: {"go": [(1e3, 1, 0)]}, 1: {"go": [(1e3, 0, 0), (2e-6, 2, 0)]}, 2: {}}
    result = bm.evaluate(from_lists(events, start=0), discount=1)
    assert result.distribution(1e6)[2] == pytest.approx(1 - math.exp(-1), rel=1e-8)
    births = bm.from_rates(lambda size, _: [(2, size + 1, 0)], ["go"], start=0, terminal=3000)
    poisson = math.exp(-5) * 5**4 / 24
    assert bm.evaluate(births, discount=1).distribution(2.5)[4] == pytest.approx(poisson)


def test_each_action_of_a_list_is_kept_for_one_unit_of_time():
    mdp = bm.from_rates(
        lambda state, speed: [(speed if state else 1, 1 - state, 0)], [2, 3], start=0
    )
    first, second = (linalg.expm(np.array([[-1, 1], [speed, -speed]])) for speed in (2, 3))
    assert bm.distribution_after(mdp, [2, 3]).array == pytest.approx((first @ second)[0])
    with pytest.raises(bm.BellmarkError, match=r"step 1.*'down'"):
        bm.distribution_after(machine(), ["run"])


@pytest.mark.parametrize("objective", [{"average": True}, {"discount": math.exp(-1)}])
def test_learning_is_in_time_and_resumes(objective, tmp_path):
    bm.learn(machine(), "q-learning", steps=20_000, seed=0, out=tmp_path / "run", **objective)
    run = bm.resume(tmp_path / "run", steps=100_000)
    assert run.policy("down") == "wait"
    assert "per unit of time" in str(run.objective)
    if "discount" in objective:
        assert run.value("up") == pytest.approx(1.6, abs=0.1)


def test_planning_sweeping_and_environments_are_in_time():
    plan = bm.plan(machine(), "down", bm.MCTS(simulations=2000), discount=math.exp(-1), seed=0)
    assert (plan.action, plan.value) == ("wait", pytest.approx(1.2))
    swept = bm.sweep(machine(), discount=[math.exp(-1), 0.9])
    assert swept["value"][0] == pytest.approx(1.6)
    env = bm.to_gymnasium(machine())
    duration = env.reset(seed=0)[1]["duration"]
    gain = bm.solve(bm.from_gymnasium(env), average=True).values[0]
    assert (duration, gain / duration) == pytest.approx((1 / 6, 1.5), abs=1e-5)


def test_saved_results_stay_in_continuous_time(tmp_path):
    best = bm.solve(machine(), average=True)
    bm.save(best, tmp_path / "best")
    loaded = bm.load(tmp_path / "best")
    assert (loaded.q("down"), repr(loaded)) == (best.q("down"), repr(best))
    assert bm.solve(loaded.mdp, discount=math.exp(-1)).value("up") == pytest.approx(1.6)
    assert '"format": 2' in (tmp_path / "best" / "bellmark.json").read_text()
    ending = from_lists({0: {"go": [(4, 1, 0)]}, 1: {}}, start=0)
    simulated = bm.evaluate(ending, episodes=3, seed=0)
    bm.save(simulated, tmp_path / "episodes")
    assert bm.load(tmp_path / "episodes").lengths.tolist() == simulated.lengths.tolist()


@pytest.mark.parametrize("rate", [-1, math.nan, math.inf])
def test_a_bad_rate_names_the_state_and_the_call_or_the_line(rate, tmp_path):
    with pytest.raises(
        bm.ModelError, match=rf"events\(0, 'go'\).*state 0.* is ({rate}|empty or NaN)"
    ):
        from_lists({0: {"go": [(1, 0, 0), (rate, 1, 0)]}, 1: {}})
    (path := tmp_path / "bad.csv").write_text(PUMP.read_text().replace("0.5", str(rate)))
    with pytest.raises(bm.ModelError, match=r"bad.csv:3: .*rate"):
        bm.from_table(path)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"events": lambda *_: [(1, 0)]}, r"events\(0, 'go'\) gave \(1, 0\).*\(rate, next state"),
        ({"reward_rate": lambda *_: 1 / 0}, r"reward_rate\(0, 'go'\) raised ZeroDivisionError"),
        ({"reward_rate": lambda *_: None}, r"reward_rate\(0, 'go'\) returned None"),
        ({"reward_rate": lambda *_: math.inf}, r"reward_rate\(0, 'go'\) returned inf"),
        ({"reward_rate": 3}, "function of state and action"),
        ({"events": lambda state, action, time: []}, "part of the state"),
        ({"horizon": 5}, "continuous time.*horizon"),
        ({"discount": 0}, "above 0"),
        ({"grid": [0, 1]}, "takes no grid=.*from_function"),
    ],
)
def test_bad_functions_and_objectives_are_refused(keywords, message):
    given = {"events": lambda *_: [(1, 0, 0)], "actions": ["go"], "start": 0} | keywords
    with pytest.raises(bm.BellmarkError, match=message):
        bm.from_rates(**given)


def test_a_table_of_rates_is_in_continuous_time():
    best = bm.solve(bm.from_table(PUMP), average=True)
    # A cycle is 10 units of time as good, and half a unit of service that costs 30 + 80 / 2.
    assert (best.policy("worn"), best.value("good")) == ("service", pytest.approx(70 / 10.5))


def rate_table(**columns):
    rows = {"state": ["a", "b", "a"], "action": "go", "next_state": ["b", "a", "a"]}
    return pl.DataFrame(rows | {"rate": [1, 3, 2]} | columns)


@pytest.mark.parametrize(
    ("columns", "gain"),
    [
        ({"reward": [0, 0, 2]}, 3),
        ({"reward_rate": [4, 8, 4]}, 5),
        ({"reward_rate": [None, None, 4]}, 3),
        ({"reward": [0, 0, 2], "cost_rate": [4, 8, None]}, -2),
        ({"probability": [0.5, 1, 0.5], "reward": [0, 0, 3], "reward_rate": [1, 2, 3]}, 1),
    ],
)
def test_columns_of_rewards(columns, gain):
    # With rates, "a" has three quarters of the time. With probabilities, two thirds of the steps.
    best = bm.solve(bm.from_table(rate_table(**columns)), average=True)
    assert best.value("a") == pytest.approx(gain)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"reward_rate": [4, 8, 5]}, "row 2.*4 on another row"),
        ({"cost (per hour)": [4, 8, 4]}, "cost_rate"),
        ({"reward_rate": [1, 1, 1], "cost_rate": [1, 1, 1]}, "both"),
        ({}, "reward_rate"),
        ({"cost": 1, "Cost per hour": 2}, "'Cost per hour' would be left out.*'cost_rate'"),
        ({"cost": 1, "Wages (€/h)": 2}, "would be left out"),
        ({"cost_rate": 1, "sale_reward": 2}, "each event, head it 'reward'"),
    ],
)
def test_ambiguous_rewards_are_refused(columns, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_table(rate_table(**columns))


def test_a_column_is_left_out_if_the_other_is_named():
    table = rate_table(cost=[0, 0, 2], cost_centre=7)
    best = bm.solve(bm.from_table(table, columns={"cost": "cost"}), average=True)
    assert best.value("a") == pytest.approx(3)


def test_rates_and_reward_rates_must_share_their_unit_of_time():
    table = rate_table(**{"Cost rate (€/h)": [4, 8, 4]})
    hourly = bm.from_table(table.rename({"rate": "Rate (per hour)"}))
    assert bm.solve(hourly, average=True).value("a") == pytest.approx(5)
    with pytest.raises(bm.ModelError, match="different units of time"):
        bm.from_table(table.rename({"rate": "Rate (1/day)"}))


def test_a_stiff_network_of_queues_has_the_average_of_its_two_regimes():
    def events(state, speed):
        first, second, works = state
        yield 800 * (first < 70), (first + 1, second, works), 0
        yield 1000 * speed * (works and first > 0 and second < 70), (first - 1, second + 1, 1), 0
        yield 2000 / speed * (second > 0), (first, second - 1, works), 1
        yield (1e-6 if works else 2e-5), (first, second, 1 - works), 0

    # All 800 arrivals an hour are served, in the 20 of 21 hours in which the first server works.
    network = bm.from_rates(events, [1, 2], start=(0, 0, 1))
    best = bm.solve(network, average=True)
    assert best.converged
    assert best.value((0, 0, 1)) == pytest.approx(800 * 20 / 21, abs=0.01)


def test_reward_rates_are_compiled_in_a_large_model(monkeypatch):
    monkeypatch.setattr("bellmark.models.builders.rates._FEW_PAIRS", 0)
    events = numba.njit(lambda size, speed: [(1.0 * speed, (size + 1) % 3, 0.0)])
    mdp = bm.from_rates(
        events, [1, 2], reward_rate=lambda size, speed: (size, Counted(speed)), start=0
    )
    assert mdp.rates.reward_rate.tolist() == [0, 0, 1, 1, 2, 2]
    assert mdp.measures["count"].amount.tolist() == [1, 2] * 3
