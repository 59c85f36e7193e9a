"""Gains and biases, worked by hand."""

import numpy as np
import pytest
from scipy import sparse

import bellmark as bm
from bellmark.exact.average.solver import METHODS
from tests.exact.enumeration import model_of, random_model

every_method = pytest.mark.parametrize("method", METHODS)


def solved(table, method="auto", **options):
    solution = bm.solve(model_of(table, **options), average=True, method=method)
    assert solution.converged
    return solution


def going(*outcomes):
    return {"go": list(outcomes)}


@every_method
@pytest.mark.parametrize("rate", [1e-6, 1e-9, 1e-15])
def test_two_states_that_are_rarely_left(method, rate):
    low = going((1 - rate, "low", 0), (rate, "high", 0))
    high = going((1 - 3 * rate, "high", 4), (3 * rate, "low", 4))
    solution = solved({"low": low, "high": high}, method)
    assert solution.values == pytest.approx([1, 1], abs=1e-6)
    assert solution.biases == pytest.approx([-0.25 / rate, 0.75 / rate], rel=1e-5)


@every_method
def test_two_states_that_alternate(method):
    solution = solved({"a": going((1, "b", 0)), "b": going((1, "a", 2))}, method)
    assert solution.values == pytest.approx([1, 1], abs=1e-6)
    assert solution.biases == pytest.approx([-0.5, 0.5], abs=1e-6)


@every_method
def test_separate_loops_have_their_own_gains_and_a_state_before_them_chooses(method):
    here = {"sure": [(1, "one", 100)], "bet": [(0.5, "three", 0), (0.5, "end", 0)]}
    table = {"one": going((1, "one", 1)), "three": going((1, "three", 3)), "here": here}
    solution = solved(table, method)
    assert solution.values == pytest.approx([1, 3, 1.5, 0], abs=1e-6)
    assert solution.policy("here") == "bet"
    assert solution.bias("here") == pytest.approx(-1.5, abs=1e-5)


@every_method
def test_of_equal_gains_the_policy_takes_the_better_way_there(method):
    here = {"wait": [(1, "here", 0)], "slow": [(1, "end", 1)], "rich": [(1, "end", 2)]}
    solution = solved({"here": here}, method)
    assert (solution.policy("here"), solution.value("here")) == ("rich", 0)
    assert solution.bias("here") == pytest.approx(2)


def test_the_best_relative_value_is_the_bias():
    for seed in range(100):
        solution = bm.solve(random_model(seed), average=True)
        for state in np.flatnonzero(~solution.mdp.is_terminal):
            q = solution.q(state)
            assert q[solution.policy(state)] == pytest.approx(solution.bias(state), abs=1e-6)
            if np.ptp(solution.values) == 0:
                assert max(q.values()) == pytest.approx(solution.bias(state), abs=1e-6)


def test_identical_actions_go_to_the_first_listed():
    same = [(0.5, "a", 1), (0.5, "b", 2)]
    table = {"a": {"poor": [(1, "a", 0)], "x": same, "y": same}, "b": {"y": same, "x": same}}
    assert solved(table).policy.batch("ab") == ["x", "y"]


def test_a_long_ring_in_any_order():
    length = 100_000
    ring = np.random.default_rng(0).permutation(length)
    transition = sparse.csr_array((np.ones(length), (np.arange(length), np.roll(ring, -1))))
    reward = np.where(np.arange(length) == 0, length, 0.0)
    solution = bm.solve(bm.from_pairs(ring, 0 * ring, transition, reward), average=True)
    assert solution.converged
    assert solution.values == pytest.approx(1, abs=1e-6)
    assert solution.biases[ring[1:3]] == pytest.approx([0.5 - length / 2, 1.5 - length / 2])


def test_a_long_queue_matches_the_closed_form():
    def outcomes(waiting, rate):
        cost = waiting + 2.0 * (rate == 0.5)
        return [(0.4, min(waiting + 1, 2000), cost), (rate, max(waiting - 1, 0), cost),
                (0.6 - rate, waiting, cost)]  # fmt: skip

    # The best server pays for speed only if that shortens the queue, whose mean is 0.4 / 0.2.
    mdp = bm.from_function(outcomes, actions=[0.5, 0.6], start=0, minimize=True, average=True)
    solution = bm.solve(mdp)
    assert solution.converged
    assert solution.values == pytest.approx(2, abs=1e-6)


def test_an_unreachable_tolerance_gives_a_true_bound_promptly():
    table = {"a": going((0.75, "a", 0), (0.25, "b", 0)), "b": going((1, "a", 5))}
    with pytest.warns(bm.ConvergenceWarning):
        solution = bm.solve(model_of(table), average=True, tolerance=1e-30)
    assert abs(solution.value("a") - 1) <= solution.error_bound < 1e-13


@pytest.mark.parametrize("method", ["gauss-seidel", "linear-program"])
def test_other_methods_are_refused_with_the_alternatives(method):
    with pytest.raises(bm.BellmarkError, match=r"does not solve for an average.*policy-iteration"):
        solved({"a": going((1, "a", 0))}, method)


def test_a_long_line_of_loops_ends_in_the_best_gain_by_the_better_of_tied_ways(monkeypatch):
    monkeypatch.setattr("bellmark.exact.shortest_path.by_components._MIN_STATES", 0)
    table = {0: {"stay": [(1, 0, 2)]}, -1: {"stay": [(1, -1, 1)]}}
    for state in range(1, 200):
        table[state] = {
            "quit": [(1, -1, 100)],
            "slow": [(0.5, (state, "side"), 0), (0.5, state - 1, 0)],
            "quick": [(1, state - 1, 1)],
        }
        table[state, "side"] = {"back": [(1, state, 0)]}
    solution = bm.solve(model_of(table), average=True)
    assert solution.converged
    assert {solution.policy(state) for state in range(1, 200)} == {"quick"}
    # Each step on the way earns 1 less than the gain.
    assert (solution.value(199), solution.bias(199)) == pytest.approx((2, -199))
