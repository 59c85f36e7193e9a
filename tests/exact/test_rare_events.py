"""Very long waits and very small probabilities, against fractions or arithmetic in 400 digits."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from scipy import sparse

import bellmark as bm
from bellmark.exact.total.solver import METHODS
from tests.exact import rare_models
from tests.exact.enumeration import Chain, chosen_pairs, model_of, policies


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


def race(seed, **options):
    """Reach a loss through rare failures, or recover. Some actions wait or give up for free."""
    rng, table = np.random.default_rng(seed), {}
    for level in range(4):
        table[level] = {}
        for action in range(2):
            up, aside = rng.random() * 10.0 ** -rng.integers(8, 14), rng.random() / 2
            table[level][action] = [
                (up, level + 1, float(level == 3)),
                (aside, int(rng.integers(level + 1)), 0),
                (1 - up - aside, level - 1, 0),
            ]
        if rng.random() < 0.2:
            table[level][2] = [(1, int(rng.choice([-1, level, 0])), 0)]
    return model_of(table, start=0, discount=1, **options)


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_probability_of_a_rare_loss_has_a_small_relative_error(seed, minimize):
    mdp = race(seed, minimize=minimize)
    best, sign = bm.solve(mdp), -1 if minimize else 1
    optimum = np.max([Chain(mdp, pairs).totals() for pairs in policies(mdp)], axis=0)
    expected = pytest.approx(optimum.astype(float), rel=1e-9, abs=0)
    assert sign * best.values == expected
    assert np.array(Chain(mdp, chosen_pairs(best)).totals(), float) == expected
    assert all(
        abs(sign * Fraction(value) - exact) <= best.error_bound
        for value, exact in zip(best.values, optimum, strict=True)
    )


def test_evaluating_an_overflow_before_two_queues_empty_agrees_with_the_absorption_probability():
    def outcomes(state, _):
        first, second = state
        moved = (first - 1, second + 1) if first else state
        events = (0.1, (first + 1, second)), (0.5, moved), (0.4, (first, max(second - 1, 0)))
        return [(p, "full" if sum(to) == 100 else to, float(sum(to) == 100)) for p, to in events]

    queues = bm.from_function(outcomes, ["serve"], start=(1, 0), terminal=["full", (0, 0)])
    found = bm.evaluate(queues, discount=1)
    assert 0 < found.mean < 1e-50
    assert found.mean == pytest.approx(found.endings()["full"], rel=1e-9, abs=0)


@pytest.mark.parametrize("link", [1e-13, 1e-20, 1e-100])
@pytest.mark.parametrize("seed", range(4))
def test_the_average_over_blocks_that_are_rarely_left(seed, link):
    rng, table = np.random.default_rng(seed), {}
    for state in range(6):
        table[state] = {}
        for action in range(1 + state % 2):
            stay, reward = rng.random(), rng.random()
            table[state][action] = [
                (stay, state, reward),
                (1 - stay, state ^ 1, reward),
                (link * rng.random(), (state + 2) % 6, reward),
            ]
    mdp = model_of(table)
    best = bm.solve(mdp, average=True)
    optimum = max(Chain(mdp, pairs).gains()[0] for pairs in policies(mdp))
    assert best.error_bound <= 1e-6
    assert abs(Fraction(best.value(0)) - optimum) <= best.error_bound
    assert optimum - Chain(mdp, chosen_pairs(best)).gains()[0] <= best.error_bound


def test_policy_iteration_converges_on_large_blocks_that_are_left_at_very_different_rates():
    rng, size, count = np.random.default_rng(3), 300, 6000
    state = np.repeat(np.arange(count), 2)
    block = state // size
    targets = size * block[:, None] + rng.integers(size, size=(len(state), 4))
    targets[:, 0] = size * block + (state + 1) % size
    targets[:, 3] = rng.integers(count, size=len(state))
    link = 1e-6 * rng.random(len(state)) / 100 ** (block % 4)
    weights = np.c_[rng.dirichlet(np.ones(3), len(state)) * (1 - link[:, None]), link]
    matrix = sparse.csr_array((weights.ravel(), targets.ravel(), 4 * np.arange(len(state) + 1)))
    rewards = rng.random(len(state)) + rng.random(count // size)[block]
    mdp = bm.from_pairs(state, np.tile([0, 1], count), matrix, rewards, average=True)
    best = bm.solve(mdp)
    assert best.converged
    assert len(best.history) < 40
    shares = bm.evaluate(mdp, best).long_run_shares(start=0).array
    assert shares @ rewards[best.pairs] == pytest.approx(best.value(0), abs=1e-6)
