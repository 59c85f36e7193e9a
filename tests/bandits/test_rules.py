"""Each rule against working by hand, or against NumPy and SciPy."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import integrate, stats

import bellmark as bm
from bellmark.bandits.components.best_arm import beta_probabilities, normal_probabilities
from bellmark.bandits.sampling import gamma
from bellmark.core.seeds import new_stream


def taught(algorithm, arms="AB", **rewards):
    bandit = bm.Bandit(list(arms), algorithm, seed=0)
    for arm, values in rewards.items():
        bandit.update_many([arm] * len(values), values)
    return bandit


def column(bandit, name, context=None):
    return bandit.to_frame(context)[name].to_list()


def test_epsilon_greedy_shares_the_rest_among_ties():
    bandit = taught(bm.EpsilonGreedyBandit(exploration_rate=0.3), "ABC", A=[1, 3], B=[2], C=[1])
    assert bandit.probabilities() == pytest.approx({"A": 0.45, "B": 0.45, "C": 0.1})


def test_optimism_wears_off_by_the_step_size():
    bandit = taught(bm.OptimisticBandit(initial_value=4, step_size=0.5), A=[0, 1])
    assert column(bandit, "score") == [1.5, 4]
    assert bandit.choose() == "B"


def test_softmax_is_exact_for_rewards_that_would_overflow():
    bandit = taught(bm.SoftmaxBandit(temperature=2), A=[1e6], B=[1e6 + 2 * math.log(3)])
    assert bandit.probabilities() == pytest.approx({"A": 0.25, "B": 0.75})


def test_the_bound_of_an_idle_arm_grows_with_the_total_count():
    bandit = taught("ucb1:scale=1", A=[0], B=[1])
    for total in range(3, 7):
        bandit.update("B", 1)
        assert column(bandit, "margin")[0] == pytest.approx(math.sqrt(2 * math.log(total)))
    assert bandit.choose() == "A"


def test_discounted_ucb_discounts_every_arm():
    bandit = taught(bm.DiscountedUCB(factor=0.5, scale=1), A=[1], B=[1, 0])
    assert column(bandit, "discounted_pulls") == [0.25, 1.5]
    assert column(bandit, "score") == pytest.approx([1, 0.5 / 1.5])
    assert column(bandit, "margin")[0] == pytest.approx(math.sqrt(2 * math.log(1.75) / 0.25))


def test_an_arm_whose_count_decays_to_zero_is_tried_again():
    assert taught(bm.DiscountedUCB(factor=0.01), A=[0], B=[1] * 500).choose() == "A"


def test_reinforcement_comparison_moves_against_the_reference():
    # The reference is 1, 1, then 2; so the preference moves by 0, 0.1 * 2 and 0.1 * -2.
    config = bm.ReinforcementComparison(step_size=0.1, reference_step_size=0.5)
    bandit = taught(config, A=[1, 3], B=[0])
    assert column(bandit, "score") == pytest.approx([0.2, -0.2])


def test_the_gradient_bandit_moves_every_preference():
    # Against a baseline of 1, a reward of 5 at even chances moves each by 0.1 * 4 * 0.5.
    bandit = taught("gradient-bandit:step_size=0.1", A=[1], B=[5])
    assert column(bandit, "score") == pytest.approx([-0.2, 0.2])


def test_thompson_knows_its_probabilities():
    # Beta(2, 1) beats Beta(1, 2) five times in six.
    assert taught("thompson", A=[1], B=[0]).probabilities()["A"] == pytest.approx(5 / 6, abs=1e-4)


def test_gaussian_thompson_knows_its_probabilities():
    bandit = taught(bm.GaussianThompson(noise=2), A=[1, 3], B=[1, 1])
    assert bandit.probabilities()["A"] == pytest.approx(stats.norm.cdf(0.5), abs=1e-5)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_gaussian_thompson_is_the_same_in_any_units(factor):
    plain = taught("gaussian-thompson", "ABC", A=[1, 3, 2], B=[2, 0])
    scaled = taught(
        "gaussian-thompson", "ABC", A=[factor, 3 * factor, 2 * factor], B=[2 * factor, 0]
    )
    assert scaled.probabilities() == pytest.approx(plain.probabilities(), abs=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_linucb_is_ridge_regression(intercept):
    random = np.random.default_rng(0)
    contexts, rewards, asked = random.normal(size=(30, 3)), random.normal(size=30), [1, -2, 0.5]
    bandit = bm.Bandit(["A"], bm.LinUCB(scale=2, penalty=3, intercept=intercept))
    bandit.update_many(["A"] * 30, rewards, contexts)
    design, point = np.c_[contexts, np.full(30, intercept)], np.r_[asked, intercept]
    solved = np.linalg.solve(design.T @ design + 3 * np.eye(4), point)
    assert column(bandit, "score", asked) == pytest.approx([solved @ design.T @ rewards])
    assert column(bandit, "margin", asked) == pytest.approx([2 * math.sqrt(solved @ point)])


def test_linucb_survives_a_timestamp_as_a_feature():
    bandit = bm.Bandit(["A"], "linucb")
    for step in range(2000):
        bandit.update("A", step % 2, [1.7e9 + step, step % 2])
    assert column(bandit, "score", [1.7e9 + 2000, 1]) == pytest.approx([1], abs=0.01)


@pytest.mark.parametrize(
    "algorithm", ["thompson", "gaussian-thompson", "linear-thompson", "softmax"]
)
def test_choices_and_decisions_follow_the_stated_probabilities(algorithm):
    bandit = bm.Bandit(["A", "B", "C"], algorithm, seed=1)
    bandit.update_many("AAABBBC", [1, 0, 1, 0, 1, 0, 0], [[0.5]] * 7)
    stated = bandit.probabilities([1])
    decisions = [bandit.decide([1]) for _ in range(1500)]
    assert all(decision.probability == stated[decision.arm] for decision in decisions)
    for arms in (
        [decision.arm for decision in decisions],
        [bandit.choose([1]) for _ in range(20_000)],
    ):
        counts = Counter(arms)
        expected = [probability * len(arms) for probability in stated.values()]
        assert stats.chisquare([counts[arm] for arm in stated], expected).pvalue > 0.001


def chance_of_largest(distributions, index):
    def others_lower(quantile):
        value = distributions[index].ppf(quantile)
        return np.prod([d.cdf(value) for n, d in enumerate(distributions) if n != index], axis=0)

    quantiles = np.linspace(1e-12, 1 - 1e-12, 4001)
    return integrate.trapezoid(others_lower(quantiles), quantiles)


@pytest.mark.parametrize(
    ("successes", "failures"),
    [
        ([1, 1, 1], [1, 1e6, 3]),
        ([0.1, 0.5, 2], [0.1, 9, 0.1]),
        ([1e4, 10_100, 1, 11], [1e6, 1e6, 1, 990]),
        ([1e9, 1e9 + 5e4], [1e9, 1e9]),
    ],
)
def test_beta_probabilities_agree_with_scipy(successes, failures):
    posteriors = list(map(stats.beta, successes, failures))
    expected = [chance_of_largest(posteriors, index) for index in range(len(posteriors))]
    found = beta_probabilities(np.array(successes, float), np.array(failures, float))
    assert found == pytest.approx(expected, abs=1e-3)


def test_normal_probabilities_agree_with_scipy_over_very_different_widths():
    random = np.random.default_rng(0)
    for count in [4] * 10 + [2] * 2:
        deviations = 10 ** random.uniform(-6, 2, count)
        means = 1000 + deviations * random.normal(size=count)
        posteriors = list(map(stats.norm, means, deviations))
        expected = [chance_of_largest(posteriors, index) for index in range(count)]
        assert normal_probabilities(means, deviations) == pytest.approx(expected, abs=5e-4)


def test_a_thousand_equal_arms_have_equal_probabilities():
    assert beta_probabilities(np.ones(1000), np.ones(1000)) == pytest.approx(0.001)


@pytest.mark.parametrize("shape", [0.1, 1.0, 7.5])
def test_gamma_draws_have_the_right_distribution(shape):
    stream = new_stream(0)
    draws = [gamma(stream, shape) for _ in range(5000)]
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.001
