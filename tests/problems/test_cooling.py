import numpy as np
import pytest

import bellmark as bm
from bellmark.problems.cooling import Hall, Thermostat
from benchmarks import applied


def hall_at(temperatures, outside):
    """Return a hall at 09:00, when the daily waves are at their means, with 60 kW in each zone."""
    zeros = np.zeros(len(temperatures))
    weather = np.array([outside]), np.zeros(1), np.array([9.0])
    return Hall(np.array(temperatures, float), zeros, zeros + 0.5, zeros + 0.6, zeros, *weather)


@pytest.mark.parametrize(
    ("outside", "chiller"),
    [
        (5, 0),  # Outside air is cold enough.
        (17, 5 * 4 / (0.45 * 282 / 18)),  # It comes in at 19, and needs 4 degrees more.
        (30, 5 * 12 / (0.45 * 282 / 31)),  # The zone's own air is cooler.
    ],
)
def test_a_zone_in_balance_pays_for_its_fan_and_the_chiller(outside, chiller):
    hall, random = bm.problem("cooling", zones=1), np.random.default_rng(0)
    after, reward, _ = hall.step(np, hall_at([27], outside), np.array([0.5, 15]), random)
    assert after.temperature == pytest.approx([27])  # 5 kW a degree × 12 degrees = the load
    assert reward == pytest.approx(-(12 / 8 + chiller) / 12)


def test_heat_builds_up_spreads_and_is_paid_for():
    hall, random = bm.problem("cooling", zones=2), np.random.default_rng(0)
    after, reward, _ = hall.step(np, hall_at([28, 24], 0), np.array([0.1, 1, 20]), random)
    warming = np.array([60 - 2 - 8, 60 + 2 - 40]) / 18
    assert after.warming == pytest.approx(warming)
    assert reward == pytest.approx(-(12.012 + 20 * (1 + warming[0])) / 12)


def test_the_thermostat_settles_at_its_setpoint():
    hall, random = bm.problem("cooling", zones=2), np.random.default_rng(0)
    state = steady = hall_at([30, 22], 20)
    for _ in range(100):
        after = hall.step(np, state, Thermostat(setpoint=26)(hall.observe(np, state)), random)[0]
        state = after._replace(surge=steady.surge, hour=steady.hour)
    assert state.temperature == pytest.approx([26, 26], abs=1e-3)


def test_the_learnt_controller_saves_a_tenth_of_the_energy_and_overheats_no_more():
    pytest.importorskip("jax")
    hall, tuned = bm.problem("cooling"), Thermostat(26.426, 0.158, 0.012, 13.848, 5.742)
    learnt, usual = (
        applied.meters(hall, control, days=500, seed=1).mean(axis=1)
        for control in (applied.trained("cooling").batch, tuned)
    )
    assert learnt[0] <= 0.9 * usual[0]
    assert learnt[1] <= usual[1]


def test_it_is_learnt_and_evaluated_by_name():
    pytest.importorskip("jax")
    run = bm.learn("cooling", steps=30_000, seed=0, discount=0.9)
    flat_out = bm.evaluate("cooling", lambda seen: [1, 1, 1, 1, 10], episodes=3, seed=1)
    learnt = bm.evaluate("cooling", run, episodes=3, seed=1)
    assert learnt.lengths.tolist() == [288] * 3
    assert learnt.mean > flat_out.mean
