"""`discretise` and `ar1`, against SciPy's moments, hand working and QuantEcon."""

import math

import numpy as np
import pytest
from scipy import stats

import bellmark as bm


def moments(outcomes):
    probabilities, values = np.array(outcomes).T
    assert (probabilities > 0).all()
    assert math.fsum(probabilities) == pytest.approx(1, abs=1e-14)
    mean = probabilities @ values
    return mean, probabilities @ (values - mean) ** 2


@pytest.mark.parametrize(
    "distribution",
    [
        stats.poisson(4),
        stats.poisson(mu=1e4, loc=-3),
        stats.bernoulli(1e-10),
        stats.nbinom(2, 0.1),
        stats.skellam(3, 9),
        stats.zipf(5),
        stats.rv_discrete(values=([1.0, 5.0, 1e7], [0.2, 0.3, 0.5])),
    ],
)
def test_a_discrete_distribution_keeps_its_whole_values_and_its_mean(distribution):
    outcomes = bm.discretise(distribution)
    probabilities, values = zip(*outcomes, strict=True)
    assert set(map(type, values)) == {int}
    assert probabilities == pytest.approx(distribution.pmf(values), abs=1e-8)
    assert moments(outcomes)[0] == pytest.approx(distribution.mean(), rel=1e-13, abs=0)
    assert len(outcomes) < 1300


def test_shifted_values_need_not_be_whole():
    assert bm.discretise(stats.bernoulli(0.25, 0.1)) == [
        (pytest.approx(0.75), 0.1),
        (pytest.approx(0.25), 1.1),
    ]
    listed = stats.rv_discrete(values=([0.5, 2], [0.5, 0.5]))
    assert bm.discretise(listed(loc=1)) == [(0.5, 1.5), (0.5, 3)]


@pytest.mark.parametrize("points", [2, 3, 5, 7, 40])
@pytest.mark.parametrize(
    "distribution",
    [stats.norm(1e3, 2), stats.lognorm(0.5), stats.expon, stats.beta(0.5, 2), stats.invgauss(0.15)],
)
def test_a_continuous_distribution_keeps_its_mean_variance_and_range(distribution, points):
    outcomes = bm.discretise(distribution, points=points)
    mean, variance = moments(outcomes)
    assert mean == pytest.approx(distribution.mean(), rel=1e-13)
    assert variance == pytest.approx(distribution.var(), rel=0.01 if points == 5 else 1e-6)
    low, high = distribution.support()
    assert len(outcomes) == points
    assert (np.diff([low, *(value for _, value in outcomes), high]) > 0).all()


def test_three_points_of_a_normal_are_those_of_gauss_hermite():
    expected = [(1 / 6, 1 - 2 * math.sqrt(3)), (2 / 3, 1), (1 / 6, 1 + 2 * math.sqrt(3))]
    np.testing.assert_allclose(bm.discretise(stats.Normal(mu=1, sigma=2), 3), expected)


def test_the_newer_classes_may_be_transformed_or_discrete():
    assert moments(bm.discretise(stats.exp(stats.Normal())))[0] == pytest.approx(math.exp(0.5))
    if hasattr(stats, "Binomial"):
        outcomes = bm.discretise(stats.Binomial(n=2, p=0.5))
        np.testing.assert_allclose(outcomes, [(0.25, 0), (0.5, 1), (0.25, 2)])
        assert type(outcomes[0][1]) is int


def test_an_infinite_variance_still_keeps_the_mean():
    outcomes = bm.discretise(stats.pareto(1.5), points=4)
    # The mean of the top quarter is 3 * 4 ** (2 / 3).
    assert outcomes[-1] == pytest.approx((0.25, 3 * 4 ** (2 / 3)))
    assert moments(outcomes)[0] == pytest.approx(3)


def test_results_are_not_shared_between_calls_or_distributions():
    bm.discretise(stats.poisson(2)).clear()
    assert moments(bm.discretise(stats.poisson(2)))[0] == pytest.approx(2)
    for top in (1, 2):
        histogram = stats.rv_histogram(([1], [0, top]), name="uniform")
        assert moments(bm.discretise(histogram()))[0] == pytest.approx(top / 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([stats.cauchy()], r"cauchy\(\) has no mean"),
        ([stats.pareto(1)], "has no mean"),
        ([stats.poisson(-1)], "Check its parameters"),
        ([stats.zipf(2.1)], "more than 10,000 values"),
        ([stats.poisson], r"as in poisson\(mu\)"),
        ([stats.Normal], "Give an instance"),
        ([stats.poisson([1, 2])], "one at a time"),
        ([stats.poisson(4), 5], "Leave out `points`"),
        ([stats.norm(), 0], "points"),
        ([[0.5, 0.5]], "not a SciPy distribution"),
    ],
)
def test_bad_distributions_are_refused(arguments, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.discretise(*arguments)


def test_a_distribution_with_no_mean_is_refused_with_the_state_and_the_call():
    def outcomes(state, action):
        return [(probability, state, value) for probability, value in bm.discretise(stats.cauchy)]

    with pytest.raises(bm.ModelError, match=r"outcomes\(3, 'go'\).*has no mean"):
        bm.from_function(outcomes, ["go"], start=3)


@pytest.mark.parametrize(("persistence", "points"), [(0.9, 2), (-0.5, 5), (0.999, 51)])
def test_ar1_has_the_conditional_mean_and_variance(persistence, points):
    chain = bm.ar1(persistence, 0.3, points, mean=2)
    assert len(chain) == points
    for value, outcomes in chain.items():
        assert all(following in chain for _, following in outcomes)
        assert moments(outcomes) == pytest.approx((2 + persistence * (value - 2), 0.09))


def test_ar1_matches_quantecon():
    markov = pytest.importorskip("quantecon.markov")
    with pytest.warns(UserWarning, match="API"):
        expected = markov.rouwenhorst(7, 0.9, 0.1, mu=3 * (1 - 0.9))
    chain = bm.ar1(0.9, 0.1, 7, mean=3)
    np.testing.assert_allclose(list(chain), expected.state_values)
    np.testing.assert_allclose(np.array(list(chain.values()))[:, :, 0], expected.P)


def test_ar1_without_noise_is_constant_and_with_a_unit_root_is_refused():
    assert bm.ar1(0.5, 0, 5, mean=1) == {1: [(1, 1)]}
    with pytest.raises(bm.BellmarkError, match="persistence"):
        bm.ar1(1, 0.1, 5)
