import io
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

import bellmark as bm

PRICES = [20.0, 32.5, 90.0]


class Battery(NamedTuple):
    hour: int
    price: float
    charge: int
    tariff: str


def outcomes(state, bought):
    for price in PRICES:
        after = Battery((state.hour + 1) % 6, price, state.charge + bought, state.tariff)
        yield 1 / 3, after, -bought * state.price * (1 + state.hour) - len(state.tariff)


@pytest.fixture(scope="module")
def best():
    states = [Battery(*parts) for parts in product(range(6), PRICES, range(4), ["flat", "peak+"])]

    def actions(state):
        return [bought for bought in (-1, 0, 1) if 0 <= state.charge + bought < 4]

    return bm.solve(bm.from_function(outcomes, actions, states=states, discount=0.9))


def maps(figure):
    """Return the numbers of each heat map, in reading order."""
    return [it.collections[0].get_array() for it in figure.axes if it.get_label() != "<colorbar>"]


def test_a_slice_shows_the_values_of_its_states(best):
    figure = bm.plot(best, at={"hour": 4, "tariff": "flat"})
    expected = [[best.value((4, price, charge, "flat")) for price in PRICES] for charge in range(4)]
    assert maps(figure)[-1].tolist() == expected
    assert figure.get_suptitle().endswith("At hour = 4, tariff = flat")
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()] == ["20", "32.5", "90"]


def test_small_multiples_cover_the_other_parts(best):
    figure = bm.plot(best)
    figure.savefig(io.BytesIO(), dpi=20)
    assert [it.get_title() for it in figure.axes[:3]] == [f"price = {it:g}" for it in PRICES]
    for drawn, (tariff, price) in zip(
        maps(figure)[6:], product(["flat", "peak+"], PRICES), strict=True
    ):
        assert drawn[2].tolist() == [best.value((hour, price, 2, tariff)) for hour in range(6)]


def test_a_real_part_takes_the_nearest_value_and_a_list_gives_a_line_each(best):
    figure = bm.plot(best, at={"price": 30, "tariff": "flat", "hour": [1, 5]})
    assert "price = 32.5 (nearest to 30)" in figure.get_suptitle()
    for line, hour in zip(figure.axes[0].lines, [1, 5], strict=True):
        assert line.get_ydata().tolist() == [
            best.policy((hour, 32.5, it, "flat")) for it in range(4)
        ]


def test_a_horizon_is_sliced_against_time(best):
    brief = bm.solve(best.mdp, horizon=4)
    figure = bm.plot(brief, at={"price": 20, "tariff": "flat", "hour": 0})
    assert maps(figure)[-1][3, 2] == brief.value((0, 20, 3, "flat"), time=2)


def test_a_stochastic_policy_is_drawn_as_probabilities(best):
    mixed = bm.evaluate(
        best.mdp,
        lambda state: {0: 1 - state.charge / 4, -1: state.charge / 4} if state.charge else 0,
    )
    sell, hold, _ = maps(bm.plot(mixed, at={"hour": 0, "tariff": "flat"}))
    assert sell[:, 0].tolist() == [0, 0.25, 0.5, 0.75]
    assert np.all(sell + hold == 1)
    stacked = bm.plot(mixed, at={"hour": 0, "tariff": "flat", "price": 20}).axes[0].patches
    assert stacked[0].get_data().values.tolist() == [0, 0.25, 0.5, 0.75]


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ({"huor": 1}, "Did you mean 'hour'"),
        ({"hour": 18}, "The nearest is 5"),
        ({"hour": "noon"}, r"Its values are \[0, 1"),
        ({"tariff": "peak"}, r"Did you mean 'peak\+'"),
        ({"hour": 1, "price": 20, "charge": 0, "tariff": "flat"}, "Leave one or two"),
        (["hour"], "Map parts to their values"),
    ],
)
def test_a_wrong_slice_is_refused(best, at, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.plot(best, at=at)


def test_other_kinds_refuse_a_slice(best):
    with pytest.raises(bm.BellmarkError, match="at= is for"):
        bm.plot(best, "convergence", at={"hour": 1})
