import enum
import importlib.util
import itertools
import math

import numba
import numpy as np
import pytest

import bellmark as bm
from bellmark.models.reachability import compiled, memory_check
from bellmark.models.reachability import exploration as search
from bellmark.models.reachability.numbering import ABSENT, Numbering, number_rows
from tests.models.test_arrays import described


def shop(stock, order):
    for demand, chance in enumerate([0.2, 0.5, 0.3]):
        sold = min(stock + order, demand)
        yield chance, stock + order - sold, 5 * sold - 2 * order - 0.1 * stock


def shelf(stock, order):
    old, fresh = stock
    return [(0.5, (max(fresh - max(sold - old, 0), 0), order), sold - order) for sold in (0, 2)]


def count_up(state, action):
    yield 1.0, state + 1, 1.0


def giving(*outcomes):
    return lambda state, action: outcomes


def assert_same(one, other):
    assert list(one.states) == list(other.states)
    assert list(one.actions) == list(other.actions)
    assert all(map(np.array_equal, (*one.rows, one.pair_action), (*other.rows, other.pair_action)))


def test_states_are_found_from_the_start():
    mdp = bm.from_function(shop, lambda stock: range(3 - stock), start=0)
    assert list(mdp.states) == [0, 1, 2]
    assert mdp.start.tolist() == [1, 0, 0]
    assert described(mdp)[1, 0] == ({1: 0.2, 0: 0.8}, pytest.approx(3.9))


def test_listed_states_keep_their_order_and_may_lead_to_terminal_ones():
    mdp = bm.from_function(count_up, ["go"], states=[2, 0, 1], terminal=3, start=0, discount=0.5)
    assert list(mdp.states) == [2, 0, 1, 3]
    assert bm.solve(mdp).values == pytest.approx([1, 1.75, 1.5, 0], abs=1e-6)


def test_a_state_that_does_not_offer_an_action_cannot_take_it():
    moves = {"trap": {"stay": -1}, "free": {"stay": 0, "rest": 1}}
    mdp = bm.from_function(lambda s, a: [(1, s, moves[s][a])], moves.get, states=moves)
    assert bm.solve(mdp, discount=0.9).values == pytest.approx([-10, 10], abs=1e-6)


@pytest.mark.parametrize(
    "ending",
    [
        {"terminal": 2},
        {"terminal": (2, 99)},
        {"terminal": range(2, 5)},
        {"terminal": lambda state: state > 1},
        {"actions": lambda state: ["go"] * (state < 2)},
    ],
)
def test_ways_to_end(ending):
    mdp = bm.from_function(count_up, start=0, **{"actions": ["go"]} | ending)
    assert mdp.is_terminal.tolist() == [False, False, True]


@pytest.mark.parametrize("terminal", [(2, 0), [(2, 0)], ((2, 0), (5, 5))])
def test_a_tuple_shaped_like_the_states_is_one_terminal_state(terminal):
    mdp = bm.from_function(
        lambda s, a: [(1, (s[0] + 1, 0), 0)], "a", start=(0, 0), terminal=terminal
    )
    assert len(mdp.states) == 3


def test_a_repeated_next_state_keeps_each_reward_with_its_chance():
    mdp = bm.from_function(giving((0.25, "s", 8), (0.75, "s", 0)), "a", start="s", minimize=True)
    assert described(mdp) == {("s", "a"): ({"s": 1}, 2)}
    assert (mdp.sign * mdp.outcome_reward).tolist() == [8, 0]


def test_equal_rewards_stay_exact_and_impossible_outcomes_find_no_states():
    outcomes = giving(*[(0.1, "s", 0.7)] * 10, (0, "never", math.inf))
    mdp = bm.from_function(outcomes, "a", start="s")
    assert (list(mdp.states), mdp.rows.reward[0], mdp.reward_error) == (["s"], 0.7, 0)
    assert mdp.outcome_reward is None


def test_sums_very_near_one_are_rescaled():
    mdp = bm.from_function(giving((0.9999995, "s", 1)), "a", start="s")
    assert mdp.rows.probability.tolist() == [1]


def test_numpy_scalars_in_labels_become_python_s_own():
    mdp = bm.from_function(
        lambda s, a: [(1, (a, np.str_("x")), 0)], lambda s: np.arange(2), start=0
    )
    assert repr(mdp.states) + repr(mdp.actions) == "[0, (0, 'x'), (1, 'x')][0, 1]"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outcomes": giving((0.9999, "Home", 0))}, "'Home', action 'go' sum to 0.9999.*tail"),
        ({"outcomes": giving((2, "Home", 0), (-1, "Home", 0))}, "is -1"),
        ({"outcomes": giving((math.nan, "Home", 0))}, "NaN"),
        ({"outcomes": giving((1, "Home", math.nan))}, "is nan"),
        ({"outcomes": giving()}, "no outcomes for state 'Home', action 'go'"),
        ({"outcomes": giving(1, "Home", 0)}, r"outcomes\('Home', 'go'\) gave 1\. .*triples"),
        ({"outcomes": giving((1, "Home"))}, "triples"),
        ({"outcomes": giving(("Home", 1, 0))}, "probability 'Home' is not a number"),
        ({"outcomes": giving((1, "Home", "3"))}, "reward '3' is not a number"),
        ({"outcomes": giving((1, "Home", None))}, "reward None is not a number"),
        ({"outcomes": giving((1, [0, 1], 0))}, r"next state \[0, 1\].*tuple"),
        ({"outcomes": lambda state, action: None}, "returned None"),
        ({"outcomes": lambda state, action: 1 / 0}, r"\('Home', 'go'\) raised ZeroDivisionError"),
        ({"outcomes": lambda state, action, t: []}, "name the last parameter `time`"),
        ({"outcomes": lambda state, action, time: []}, "needs a horizon"),
        ({"outcomes": {}}, "must be a function"),
        ({"actions": lambda state: None}, r"actions\('Home'\) returned None"),
        ({"actions": lambda state: [["go"]]}, r"action \['go'\]"),
        ({"actions": lambda state: ["go", "go"]}, "action 'go' is listed twice"),
        ({"actions": ["go", "go"]}, "listed twice"),
        ({"actions": 4}, "sequence"),
        ({"start": None}, "Give start="),
        ({"start": [0, 1]}, "tuple in place of a list"),
        ({"states": ["Home"], "start": "Work"}, "no state 'Work'"),
        (
            {"states": ["Home"], "outcomes": giving((1, "Hmoe", 0))},
            r"leads to 'Hmoe'.*Did you mean 'Home'.*terminal=\['Hmoe'\]",
        ),
        ({"terminal": "home"}, "Did you mean 'Home'"),
        ({"terminal": [3, 2]}, "The states look like 'Home'"),
        ({"terminal": lambda state: state[9]}, r"terminal\('Home'\) raised IndexError"),
        ({"max_states": 0}, "max_states"),
        ({"horizont": 3}, "Did you mean 'horizon'"),
    ],
)
def test_nonsense_is_refused_in_the_user_s_terms(changes, message):
    given = {"outcomes": giving((1, "Home", 0)), "actions": ["go"], "start": "Home"}
    with pytest.raises(bm.BellmarkError, match=message):
        bm.from_function(**given | changes)


def test_the_user_s_exception_is_kept_as_the_cause():
    with pytest.raises(bm.ModelError, match=r"outcomes\(700, 'a'\)") as refusal:
        bm.from_function(lambda s, a: [(1, s + 1, 1 / (700 - s))], "a", start=0)
    assert isinstance(refusal.value.__cause__, ZeroDivisionError)


def test_states_that_never_run_out_stop_at_a_limit_that_can_be_raised():
    with pytest.raises(bm.ModelError, match=r"more than 50 states.*48, 49, 50\..*max_states="):
        bm.from_function(count_up, "a", start=0, terminal=50, max_states=50)
    assert len(bm.from_function(count_up, "a", start=0, terminal=50, max_states=51).states) == 51


def test_one_call_that_never_runs_out_of_states_stops_too():
    with pytest.raises(bm.ModelError, match="more than 50 states"):
        bm.from_function(
            lambda s, a: ((1 / k / (k + 1), k, 0) for k in itertools.count(1)),
            "a",
            start=0,
            max_states=50,
        )


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory_check, "available_memory", lambda: memory_check._SPARE_BYTES + 2e7)
    monkeypatch.setattr(search, "_TICK_SECONDS", 0)


@pytest.mark.usefixtures("little_memory")
def test_a_model_that_will_not_fit_is_refused_early():
    asked = set()

    def outcomes(state, action):
        asked.add(state)
        return [(0.01, state, 0)] * 100

    with pytest.raises(bm.ModelError, match=r"needs about 0.2\d* GB.*0.02 GB is available"):
        bm.from_function(outcomes, range(10), states=range(10_000))
    assert len(asked) < 100


@pytest.mark.usefixtures("little_memory")
def test_one_large_first_state_does_not_make_the_model_look_too_large():
    mdp = bm.from_function(lambda s, a: [(1, a, 0)], lambda s: range(1 if s else 5000), start=0)
    assert len(mdp.pair_action) == 9999


def wide(state, action):
    for step in range(20_000 if state == 0 else 1):
        yield (1 / 20_000 if state == 0 else 1.0), -step * 2**40, ord(action)


def seasonal(state, move, time):
    yield 1.0, (state[0] + move[0], state[1] + move[1] * time), time


def moves(state, time):
    yield 1, 0
    if time % 2:
        yield 0, -1


@pytest.mark.parametrize(
    ("outcomes", "actions", "options"),
    [
        (shop, lambda stock: range(200 - stock), {"start": 0, "terminal": [7, 150]}),
        (shelf, range(40), {"start": (0, 0), "terminal": lambda stock: stock[0] == 30}),
        (wide, ["a", "b"], {"start": 0}),
        (seasonal, moves, {"start": (0, 0), "horizon": 6}),
    ],
)
def test_compiling_the_same_code_gives_the_same_model(outcomes, actions, options, caplog):
    plain = bm.from_function(outcomes, actions, **options)
    fast = bm.from_function(numba.njit(outcomes), actions, **options)
    assert "slower" not in caplog.text
    for time in range(options.get("horizon", 1)):
        assert_same(plain.at(time), fast.at(time))


def test_a_long_compiled_chain_and_its_limit(monkeypatch):
    monkeypatch.setattr(compiled, "_ROUNDS_IN_PYTHON", 100)
    outcomes = numba.njit(count_up)
    mdp = bm.from_function(outcomes, [0], start=0, terminal=100_000)
    assert mdp.rows.next_state.tolist() == list(range(1, 100_001))
    with pytest.raises(bm.ModelError, match="more than 1,000 states"):
        bm.from_function(outcomes, [0], start=0, max_states=1000)


def test_a_compiled_function_that_raises_names_its_state():
    outcomes = numba.njit(lambda state, action: [(1.0, state + 1, 1 / (700 - state))])
    with pytest.raises(bm.ModelError, match=r"outcomes\(700, 0\) raised ZeroDivisionError"):
        bm.from_function(outcomes, [0], start=0)


def test_compiled_states_that_are_not_integers_are_not_rounded(caplog):
    outcomes = numba.njit(lambda state, action: [(1.0, min(state + 0.5, 1.0), 0.0)])
    assert list(bm.from_function(outcomes, [0], start=0).states) == [0, 0.5, 1]
    assert "slower" in caplog.text


def test_a_generator_from_numba_s_cache_is_still_compiled_in(tmp_path, caplog, monkeypatch):
    path = tmp_path / "cached_model.py"
    path.write_text(
        "import numba\n@numba.njit(cache=True)\ndef step(s, a):\n    yield 1.0, (s + 1) % 3, 0.0\n"
    )
    for _ in range(2):
        spec = importlib.util.spec_from_file_location("cached_model", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(importlib.sys.modules, "cached_model", module)
        spec.loader.exec_module(module)
        assert list(module.step(0, 0)) == [(1, 1, 0)]
    assert len(bm.from_function(module.step, [0], start=0).states) == 3
    assert "slower" not in caplog.text


@pytest.mark.parametrize(("width", "spread"), [(1, 2**62), (2, 5), (3, 2**21), (9, 90), (70, 1)])
def test_rows_are_numbered_as_a_dictionary_would(width, spread):
    rng = np.random.default_rng(width)
    rows = rng.integers(-spread // 3, spread, (300, width))[rng.integers(300, size=1000)]
    expected = {}
    numbers = np.empty(len(rows), np.uint32)
    numbering = Numbering.of(rows[:0], room=300)
    number_rows(numbering, rows, numbers, True)
    assert numbers.tolist() == [expected.setdefault(tuple(row), len(expected)) for row in rows]
    number_rows(numbering, rows + 1, numbers, False)
    assert numbers.tolist() == [expected.get(tuple(row + 1), ABSENT) for row in rows]


def test_enum_classes_stand_for_their_members():
    move, ending = enum.Enum("Move", "WAIT SELL"), enum.Enum("Ending", "SOLD")

    def outcomes(state, action):
        yield (1, ending.SOLD, 9) if action is move.SELL else (1, state, 1)

    best = bm.solve(bm.from_function(outcomes, move, start="open", terminal=ending), discount=0.9)
    assert best.q("open") == pytest.approx({move.WAIT: 10, move.SELL: 9})


def test_a_set_of_actions_has_one_order_in_every_process():
    for actions in [list("abcdefgh"), [2, 9, 10], ["a", 1]]:
        mdp = bm.from_function(lambda state, action: [(1, 0, 0)], set(actions), start=0)
        assert mdp.legal_actions(0) == actions


def test_a_mapping_from_states_to_actions_is_not_taken_for_its_keys():
    offered = {0: ["a", "b"], 1: ["a"]}
    with pytest.raises(bm.ModelError, match=r"mapping\.get"):
        bm.from_function(lambda state, action: [(1, 1, 0)], offered, start=0)
    mdp = bm.from_function(lambda state, action: [(1, 1, 0)], offered.get, start=0)
    assert mdp.legal_actions(1) == ["a"]
