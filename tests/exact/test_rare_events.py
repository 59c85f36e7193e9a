"""Totals whose policies take over 1e15 steps to end, against arithmetic in 400 digits."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import bellmark as bm
from bellmark.exact.total.solver import METHODS
from tests.exact import rare_models
from tests.exact.enumeration import model_of


def check(solution):
    values, improvable = rare_models.precise_check(solution)
    assert solution.converged
    assert not improvable
    assert solution.values == pytest.approx(values, rel=1e-9, abs=0)
    assert abs(solution.values - values).max() <= solution.error_bound
    assert solution.error_bound <= 1e-9 * abs(solution.values).max()


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        partial(rare_models.buffer, 100),
        partial(rare_models.buffer, 400),
        partial(rare_models.two_queues, 13),
        partial(rare_models.tandem, 15),
        partial(rare_models.repairable, 4, failure=1e-5),
        partial(rare_models.wells, 30),
        partial(rare_models.haddad_monmege, 300, ["stop", 0.25, 0.625]),
    ],
    ids=lambda build: build.func.__name__,
)
def test_reliability_models(build, minimize):
    check(bm.solve(build(minimize=minimize)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("other", [0.5, "stop"])
def test_one_choice_in_the_chain_of_haddad_and_monmege(other, method):
    best = bm.solve(rare_models.haddad_monmege(60, [other, 0.75]), method=method)
    assert (best.policy(60), best.value(60)) == (0.75, pytest.approx(0.75, rel=1e-9))


def test_evaluating_the_slow_server_gives_the_sum_of_the_times_to_climb_each_place():
    up, down, climb, total = Fraction(1, 5), Fraction(1, 2), 0, 0
    for _ in range(101):
        climb = (1 + down * climb) / up
        total += climb
    found = bm.evaluate(rare_models.buffer(100), lambda _: "slow")
    assert found.value(0) == pytest.approx(float(total), rel=1e-9)


def test_of_identical_servers_the_policy_takes_the_first():
    best = bm.solve(rare_models.buffer(100, fast=0.5))
    assert {best.policy(length) for length in range(101)} == {"slow"}


@pytest.mark.parametrize("seed", range(20))
def test_random_models_with_probabilities_of_every_size(seed):
    rng = np.random.default_rng(seed)

    def outcomes(state):
        targets = [*rng.integers(state + 1, size=2), state + 1, rng.integers(12)]
        weights = np.r_[rng.random(2), 10 ** -rng.uniform(2, 6), 10 ** -rng.uniform(20, 40)]
        reward = rng.normal()
        return [(p, int(t), reward) for p, t in zip(weights / weights.sum(), targets, strict=True)]

    table = {state: {action: outcomes(state) for action in "abc"} for state in range(12)}
    check(bm.solve(model_of(table), discount=1))
