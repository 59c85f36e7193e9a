"""Models with post-decision states, against exact fractions and against their flat forms.

Set BELLMARK_MODELS to try more than the usual number.
"""

import os
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import bellmark as bm
from bellmark.core.mdp import Stages
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.exact.solve import METHODS
from bellmark.jit.decorators import interpreted
from tests.exact import test_against_every_policy as oracle
from tests.exact.enumeration import Chain, chosen_pairs, policies
from tests.exact.post_decision_models import random_split_model, split_model

SEEDS = range(int(os.environ.get("BELLMARK_MODELS", "40")))
OBJECTIVES = {
    "discounted": {"discount": 0.9},
    "total": {"discount": 1},
    "average": {"average": True},
    "horizon": {"horizon": 7, "discount": 0.9},
}
each_objective = pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def in_both_forms(mdp, work):
    """Return the results for a model and its flat form, or None if both refuse it."""
    try:
        expected = work(replace(mdp).flat)
    except bm.BellmarkError:
        with pytest.raises(bm.BellmarkError, match="average=True"):
            work(mdp)
        return None
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(PostDecisionMDP.flat, "func")  # Any attempt to flatten fails.
        return work(mdp), expected


def random_policy(mdp, seed, mixed):
    rng = np.random.default_rng(seed)
    policy = {}
    for state in np.flatnonzero(~mdp.is_terminal).tolist():
        legal = rng.permutation(mdp.legal_actions(state)).tolist()[: 2 if mixed else 1]
        policy[state] = dict(zip(legal, rng.dirichlet(np.ones(len(legal))), strict=True))
    return policy


def test_values_policy_and_bound_agree_with_every_policy_tried():
    for seed in SEEDS:
        mdp = random_split_model(seed, largest=5)
        chains = [Chain(mdp, pairs) for pairs in policies(mdp)]
        assert oracle.check_discounted(mdp, chains, METHODS[seed % len(METHODS)]).converged
        for checked in (oracle.check_total, oracle.check_average):
            solution = checked(mdp, chains, oracle.METHODS[seed % len(oracle.METHODS)])
            assert solution is None or solution.converged


@pytest.mark.filterwarnings("ignore::bellmark.ConvergenceWarning")
@pytest.mark.parametrize("discount", [0.0, 0.3, 0.999, 1 - 1e-9])
def test_bounds_hold_at_the_limit_of_rounding(discount):
    for seed in SEEDS[::2]:
        mdp = random_split_model(seed, largest=4)
        best = oracle.best_of(Chain(mdp, pairs).discounted(discount) for pairs in policies(mdp))
        solution = bm.solve(mdp, discount=discount, tolerance=1e-18)
        own = Chain(mdp, chosen_pairs(solution)).discounted(discount)
        oracle.check(solution, best, own)
        oracle.check(bm.evaluate(mdp, solution, discount=discount, tolerance=1e-18), own, own)


def test_the_bound_of_a_horizon_holds_in_fractions():
    for seed in SEEDS[::2]:
        mdp = random_split_model(seed, largest=4)
        chains, best = [Chain(mdp, pairs) for pairs in policies(mdp)], [0] * len(mdp.states)
        for _ in range(9):
            best = oracle.best_of(
                [
                    reward + Fraction(0.9) * sum(p * best[after] for after, p in row.items())
                    for row, reward in zip(chain.rows, chain.rewards, strict=True)
                ]
                for chain in chains
            )
        oracle.check(bm.solve(mdp, horizon=9, discount=0.9), best, best)


@each_objective
def test_solutions_match_the_flat_form(objective):
    def solve(mdp):
        best = bm.solve(mdp, **objective)
        if best.biases is not None:  # Biases may differ where gains are tied.
            assert_close(best.biases, bm.evaluate(mdp, best, **objective).biases)
            return [best.values]
        return best.values, [value for state in mdp.states for value in best.q(state).values()]

    for seed in SEEDS:
        mdp = random_split_model(seed, largest=12, minimize=seed % 2 == 1)
        for found, expected in zip(*in_both_forms(mdp, solve) or (), strict=True):
            assert_close(found, expected)


@each_objective
@pytest.mark.parametrize("mixed", [False, True], ids=["deterministic", "stochastic"])
def test_evaluations_match_the_flat_form(objective, mixed):
    for seed in SEEDS[::2]:

        def evaluate(mdp, seed=seed):
            result = bm.evaluate(mdp, random_policy(mdp, seed, mixed), **objective)
            episodes = result.sample(3, seed=0, max_steps=7)
            return (
                result.values,
                result.pair_values(0, len(mdp.states)),
                result.endings().array,
                result.expected_length(),
                result.long_run_shares().array,
                result.distribution(3).array,
                episodes.drop("done").to_numpy(),
            )

        mdp = random_split_model(seed, largest=12, minimize=seed % 4 == 2)
        for found, expected in zip(*in_both_forms(mdp, evaluate) or (), strict=True):
            assert_close(found, expected)


def dense_model(seed, states=30, actions=40, posts=25, width=3, **options):
    rng = np.random.default_rng(seed)
    decisions = {
        (state, action): (rng.integers(posts), rng.normal())
        for state in range(states)
        for action in range(actions)
    }
    outcomes = [
        [(p, rng.integers(states), rng.normal()) for p in rng.dirichlet(np.ones(width))]
        for _ in range(posts)
    ]
    return split_model(decisions, outcomes, states, **options)


@each_objective
def test_many_unordered_actions_defeat_no_local_search(objective):
    def solve(mdp):
        return bm.solve(mdp, **objective).to_frame().drop("time", strict=False).to_numpy()

    assert_close(*in_both_forms(dense_model(0, states=90, posts=120, actions=45), solve))


def test_a_model_that_changes_with_time_matches_the_flat_form():
    def timed(models):
        known = (np.zeros(30, np.uint32),) * 3
        stages = Stages(
            models=tuple(models),
            schedule=np.array([0, 1, 1, 2, 0], np.uint32),
            known_from=known,
            terminal=np.zeros(30, bool),
        )
        return replace(models[0], stages=stages, final_reward=np.linspace(0, 9, 30))

    models = [dense_model(seed, actions=3, posts=5 + seed) for seed in range(3)]
    split, flat = timed(models), timed([model.flat for model in models])
    for verb in bm.solve, lambda mdp, **given: bm.evaluate(mdp, lambda _, time: time % 3, **given):
        found, expected = (verb(mdp, horizon=5) for mdp in (split, flat))
        assert_close(found.values, expected.values)
        assert found.q(4, time=3) == pytest.approx(expected.q(4, time=3))
    found, expected = (bm.learn(mdp, horizon=5, steps=3000, seed=0) for mdp in (split, flat))
    assert found.q(4, time=3) == pytest.approx(expected.q(4, time=3))


def test_a_long_queue_with_a_trap_when_full_has_the_same_gain_in_both_forms(monkeypatch):
    # Serving nobody looks good in a full queue, whose arrivals are turned away for free.
    size, rates = 5000, range(6)
    service = {
        (waiting, rate): (waiting - rate, -0.01 * waiting - rate**2)
        for waiting in range(size + 1)
        for rate in rates[: waiting + 1]
    }
    arrivals = [[(1 / 9, min(left + n, size), 0) for n in range(9)] for left in range(size + 1)]
    queue = split_model(service, arrivals, size + 1)
    expected = bm.solve(queue, average=True)  # It shares little, so it is flattened.
    assert expected.mdp is queue
    monkeypatch.setattr("bellmark.exact.two_stage._FLAT_GROWTH", 0)
    found = bm.solve(queue, average=True)
    assert found.converged
    assert expected.converged
    assert_close(found.values, expected.values)


def test_kernels_give_the_same_as_plain_python():
    mdp = dense_model(1, states=6, actions=9, posts=2, width=2)
    for keywords in {"discount": 0.9}, {"discount": 0.5, "method": "gauss-seidel"}, {"horizon": 3}:
        with interpreted():
            found = bm.solve(mdp, **keywords)
        assert_close(found.values, bm.solve(mdp, **keywords).values)


@each_objective
def test_one_long_row_that_every_state_leads_to_is_never_copied(objective):
    # The flat form, and even the chain of a policy, would have 900 million transitions.
    count = 30_000
    decisions = {(state, 0): (0, float(state % 2)) for state in range(count)}
    ends = "average" not in objective
    outcomes = [(1 / (count + ends), state, 0.0) for state in range(count + ends)]
    mdp = split_model(decisions, [outcomes], count + ends)
    ratio = objective.get("discount", 1) * count / (count + 1)
    later = ratio * (1 - ratio ** (objective.get("horizon", np.inf) - 1)) / (1 - ratio)
    for result in bm.solve(mdp, **objective), bm.evaluate(mdp, **objective):
        assert result.value(0) == pytest.approx(later / 2 if ends else 0.5, rel=1e-7)
