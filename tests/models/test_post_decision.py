import itertools
import math
from collections import Counter
from typing import NamedTuple

import numba
import numpy as np
import pytest

import bellmark as bm
from bellmark.models.reachability import compiled_decisions, exploration, memory_check, stages


def flattened(outcomes, post_decision):
    def flat(state, action, time=0):
        post, paid, *decided = post_decision(state, action, time)
        for probability, next_state, reward, *drawn in outcomes(post, time):
            measures = Counter()
            for given in decided + drawn:
                measures.update(given if isinstance(given, dict) else given._asdict())
            yield probability, next_state, paid + reward, measures

    return flat


def described(mdp):
    """List every pair by its labels. The tests' numbers are exact in binary."""
    rows, pairs = mdp.rows, {}
    for index, state in enumerate(mdp.states):
        for pair in mdp.pairs_of(index):
            row = slice(*rows.first_outcome[pair : pair + 2])
            pairs[state, mdp.actions[mdp.pair_action[pair]]] = (
                [mdp.states[next_state] for next_state in rows.next_state[row]],
                rows.probability[row].tolist(),
                rows.reward[pair],
                {name: it.amount[pair] for name, it in mdp.measures.items() if it.amount[pair]},
            )
    return pairs


def assert_same(split, flat):
    assert list(split.states) == list(flat.states)
    assert list(split.actions) == list(flat.actions)
    for time in range(len(flat.stages.schedule) if flat.stages else 1):
        assert described(split.at(time)) == described(flat.at(time))
        assert split.covers(time).tolist() == flat.covers(time).tolist()


def ordered(stock, order):
    return stock + order, -2 * order


def sales(shelf):
    for demand, probability in enumerate([0.25, 0.5, 0.25]):
        yield probability, max(shelf - demand, 0), 5 * min(shelf, demand), {"lost": demand > shelf}


def test_each_post_decision_state_is_asked_for_and_stored_once():
    asked = []

    def outcomes(shelf):
        asked.append(shelf)
        return sales(shelf)

    shop = bm.from_function(
        outcomes, lambda stock: range(4 - stock), post_decision=ordered, start=0
    )
    assert asked == list(shop.states) == [0, 1, 2, 3]
    assert (len(shop.pair_action), shop.transition_count) == (10, 12)
    assert described(shop)[0, 1] == ([1, 0, 0], [0.25, 0.5, 0.25], 1.75, {"lost": 0.25})


@pytest.mark.parametrize("seed", range(40))
def test_the_model_is_that_of_the_flat_functions(seed, monkeypatch):
    monkeypatch.setattr(stages, "_EXTRA_OUTCOMES", 1000)
    rng = np.random.default_rng(seed)
    size, (timed, listed, endless) = int(rng.integers(2, 40)), rng.random(3) < 0.4
    table = rng.integers(size, size=(3, size, 12)).tolist()

    def post_decision(state, action, time=0):
        drawn = table[time % 3][state % size]
        measures = [{"both": drawn[9], f"own {time}": 1}] * (drawn[10] % 2)
        return (
            ("post", drawn[action] + state * (endless and not listed)),
            drawn[action + 4],
            *measures,
        )

    def outcomes(post, time=0):
        drawn = table[time % 2][post[1] % size]
        yield 0.25, drawn[0] + post[1] // size * size, drawn[1], {"both": drawn[2]}
        yield 0.0, "never", math.inf
        yield 0.75, drawn[3], drawn[4]

    def actions(state):
        return range(table[0][state % size][11] % 4 if state else 2)

    flat = flattened(outcomes, post_decision)
    options = {"start": 0, "terminal": [1], "minimize": seed % 2}
    options |= {"states": range(size)} if listed else {}
    options |= {"horizon": 4} if timed or endless else {}
    if not timed:
        split = bm.from_function(
            lambda post: outcomes(post), actions,
            post_decision=lambda s, a: post_decision(s, a), **options,
        )  # fmt: skip
        assert_same(split, bm.from_function(lambda s, a: flat(s, a), actions, **options))
    else:
        split = bm.from_function(outcomes, actions, post_decision=post_decision, **options)
        assert_same(split, bm.from_function(flat, actions, **options))


def test_a_model_without_end_is_cut_off_at_its_horizon():
    walk = bm.from_function(
        lambda post: [(1, post, 1)],
        [1, 2],
        post_decision=lambda s, a: (s + a, a),
        start=0,
        horizon=3,
    )
    assert (list(walk.states), walk.transition_count) == (list(range(7)), 6)
    assert bm.solve(walk).value(0) == 9


class Stock(NamedTuple):
    units: int
    price: float


class Order(NamedTuple):
    units: int
    rush: bool


class Bought(NamedTuple):
    orders: bool
    cost: float


class Sold(NamedTuple):
    cost: int


def orders(stock):
    return [Order(units, units % 2 == 1) for units in range(30 - stock.units)]


def buy(stock, order, time):
    cost = stock.price * order.units + order.rush
    return (0.5 * (stock.units + order.units), (time % 2, -0.0)), -cost, Bought(cost > 0, cost)


def sell(post, time):
    half, (odd, _) = post
    for demand in range(4):
        left = max(int(2 * half) - demand, 0)
        yield 0.25, Stock(left, 0.5 + (demand + odd) % 2), demand + time % 2, Sold(left)


def test_compiled_functions_give_the_same_model_on_any_number_of_threads(monkeypatch, caplog):
    options = {"start": Stock(0, 0.5), "terminal": [Stock(7, 1.5)], "horizon": 3}
    flat = bm.from_function(flattened(sell, buy), orders, **options)
    functions = numba.njit(sell), numba.njit(orders)
    options["post_decision"] = numba.njit(buy)
    whole = bm.from_function(*functions, **options)
    for name, pairs in {"_BATCH_PAIRS": 400, "_CHUNK_PAIRS": 50, "_THREADED_PAIRS": 20}.items():
        monkeypatch.setattr(compiled_decisions, name, pairs)
    divided = bm.from_function(*functions, **options)
    assert "slower" not in caplog.text
    assert_same(whole, flat)
    for name, array in whole.at(1).arrays.items():
        assert np.array_equal(array, divided.at(1).arrays[name])
    assert (whole.states[1].price, whole.actions[1].rush) == (1.5, True)


def test_compiled_errors_name_the_call():
    functions = {
        "outcomes": numba.njit(lambda post: [(1.0, post, 1 / (700 - post))]),
        "post_decision": numba.njit(lambda state, step: (state + step, 1 / (state + 5))),
    }
    with pytest.raises(
        bm.ModelError, match=r"outcomes\(700\), after state 699 and action 1, raised"
    ):
        bm.from_function(actions=[1], start=0, **functions)
    with pytest.raises(bm.ModelError, match=r"post_decision\(-5, -1\) raised ZeroDivisionError"):
        bm.from_function(actions=[-1], start=0, **functions)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"post_decision": {}}, "post_decision= must be a function"),
        ({"post_decision": lambda s, a: 3}, r"post_decision\('home', 'go'\) returned 3\. .*tuple"),
        ({"post_decision": lambda s, a: (3, "x")}, "reward 'x' is not a number"),
        ({"post_decision": lambda s, a: ([3], 0)}, r"post-decision state \[3\].*tuple"),
        ({"post_decision": lambda s, a: (3, 0, 0)}, "and the reward.*Only measures may follow"),
        ({"post_decision": lambda s, a: (s, a).old}, "give it as your named tuple"),
        ({"post_decision": lambda s, a: (3, math.inf)}, "state 'home', action 'go' is inf"),
        ({"post_decision": lambda s, a: 1 / 0}, r"post_decision\('home', 'go'\) raised Zero"),
        ({"post_decision": lambda s, a, time: (3, 0)}, "needs a horizon"),
        ({"outcomes": lambda s, a: []}, r"outcomes\(3\), after state 'home'.*and no action"),
        ({"outcomes": lambda post: [(1, "home")]}, r"outcomes\(3\).*action 'go'.*triples"),
        (
            {"outcomes": lambda post: [(0.5, "home", 0)]},
            r"post-decision state 3 .*'go'.*sum to 0.5",
        ),
        ({"outcomes": lambda post: []}, "no outcomes for post-decision state 3"),
        ({"actions": lambda state: ["go", "go"]}, "action 'go' is listed twice"),
        ({"actions": lambda state: [*range(99), 98]}, "action 98 is listed twice"),
        ({"actions": lambda state: None}, r"actions\('home'\) returned None"),
        ({"states": ["work"], "start": None}, "State 'work', action 'go' leads to 'home'"),
        (
            {"outcomes": lambda post: ((0.1, k, 0) for k in itertools.count()), "max_states": 9},
            "more than 9 states",
        ),
    ],
)
def test_nonsense_is_refused_in_the_user_s_terms(changes, message):
    given = {"outcomes": lambda post: [(1, "home", 0)], "post_decision": lambda s, a: (3, 0)}
    with pytest.raises(bm.BellmarkError, match=message):
        bm.from_function(**given | {"actions": ["go"], "start": "home"} | changes)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory_check, "available_memory", lambda: memory_check._SPARE_BYTES + 2e7)
    monkeypatch.setattr(exploration, "_TICK_SECONDS", 0)


def spread(post):
    return [(0.01, (post + step) % 300, 0) for step in range(100)]


@pytest.mark.usefixtures("little_memory")
def test_a_refusal_for_memory_points_to_post_decision_states_where_they_would_help():
    with pytest.raises(bm.ModelError, match=r"needs about 0.18 GB.*100% .*post_decision="):
        bm.from_function(lambda s, a: spread(a), range(300), states=range(300))
    with pytest.raises(bm.ModelError, match=r"needs about 0.18 GB.*Use fewer states"):
        bm.from_function(
            lambda s, a: [(0.5, s, 0), (0.5, a, 0)] * 50, range(300), states=range(300)
        )
    split = bm.from_function(spread, range(300), post_decision=lambda s, a: (a, 0), start=0)
    assert split.transition_count == 30_000


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("states", "actions", "size"), [(1, 30_000, "0.06"), (30_000, 100, "0.10")]
)
def test_too_many_outcomes_or_pairs_are_refused_early(states, actions, size):
    asked = []

    def outcomes(post):
        asked.append(post)
        return [(0.01, 0, 0)] * 100

    with pytest.raises(bm.ModelError, match=f"needs about {size} GB"):
        bm.from_function(
            outcomes, range(actions), post_decision=lambda s, a: (a, 0), states=range(states)
        )
    assert len(asked) < 1000
