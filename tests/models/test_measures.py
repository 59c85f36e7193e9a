import math
from fractions import Fraction
from typing import NamedTuple

import numba
import pytest

import bellmark as bm


class Service(NamedTuple):
    lost: int
    served: bool
    waste: float


def shop(stock, order):
    for demand, probability in enumerate([0.25, 0.5, 0.25]):
        shelf = stock + order
        left = max(shelf - demand, 0)
        yield probability, left, 1.0, Service(max(demand - shelf, 0), demand <= shelf, 0.5 * left)


def amounts(mdp):
    return {name: measure.amount.tolist() for name, measure in mdp.measures.items()}


@pytest.mark.parametrize("outcomes", [shop, numba.njit(shop)])
def test_measures_are_expected_amounts_in_the_user_s_sign(outcomes, caplog):
    mdp = bm.from_function(outcomes, lambda stock: range(2 - stock), start=0, minimize=True)
    assert "slower" not in caplog.text
    assert amounts(mdp) == {
        "lost": [1, 0.25, 0.25],
        "served": [0.25, 0.75, 0.75],
        "waste": [0, 0.125, 0.125],
    }


def test_a_missing_measure_is_zero_and_a_mapping_may_be_reused():
    shared = {}

    def outcomes(state, action):
        yield 0.5, min(state + 1, 999), 0
        for amount in (4, 8):
            shared["late" if state == 999 else "early"] = amount
            yield 0.25, state, 0, shared
            shared.clear()
        yield 0, state, 0, {"early": math.inf}

    assert amounts(bm.from_function(outcomes, "a", start=0)) == {
        "early": [3] * 999 + [0],
        "late": [0] * 999 + [3],
    }


def test_the_error_covers_the_rounding_of_the_mean():
    outcomes = [(0.1, 0, 0, {"fuel": 1e15}), (0.9, 0, 0, {"fuel": -1e15 / 9})]
    fuel = bm.from_function(lambda state, action: outcomes, "a", start=0).measures["fuel"]
    exact = Fraction(0.1) * Fraction(1e15) + Fraction(0.9) * Fraction(-1e15 / 9)
    assert 0 < abs(fuel.amount[0] - exact / (Fraction(0.1) + Fraction(0.9))) <= fuel.error < 1


def test_stages_that_differ_only_in_measures_stay_apart_and_share_all_names():
    def outcomes(state, action, time):
        yield 1, state, 0, [{"a": 1}, {"b": 1}, {"b": 2}, {}][time]

    mdp = bm.from_function(outcomes, "x", start=0, horizon=4)
    found = [list(amounts(mdp.at(time)).items()) for time in range(4)]
    assert found == [[("a", [a]), ("b", [b])] for a, b in [(1, 0), (0, 1), (0, 2), (0, 0)]]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ([True], r"outcomes\('s', 'a'\) gave .*Only measures may follow"),
        ([{}, {}], "Only measures may follow"),
        ([{"lost": "3"}], "measure 'lost' is '3'"),
        ([{1: 3}], "measure 1 is 3"),
        ([{"lost": math.nan}], "measure 'lost' for state 's', action 'a' is nan"),
    ],
)
def test_bad_measures_are_refused(rest, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_function(lambda state, action: [(1, "s", 0, *rest)], "a", start="s")
