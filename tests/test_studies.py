"""Each worked study runs, agrees with an independent solution, and has its figures on the page."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linprog

import bellmark as bm

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        """Return the study's variables, and its section of the page as one line."""
        monkeypatch.chdir(tmp_path)
        study = runpy.run_path(str(ROOT / "examples" / "studies" / f"{name}.py"))
        assert (tmp_path / f"{name}.png").exists()
        (section,) = (it for it in PAGE.split("\n## ")[1:] if f"studies/{name}.py" in it)
        return SimpleNamespace(**study), " ".join(section.split())

    return run


def long_run_mean(chain, amounts):
    balance = np.vstack([(chain.T - np.eye(len(chain)))[1:], np.ones(len(chain))])
    return np.linalg.solve(balance, np.eye(len(chain))[-1]) @ amounts


def test_stock(run):
    study, page = run("stock")
    stocks, demand = np.arange(61), stats.poisson(6)
    after_sales = demand.pmf(stocks[:, None] - stocks)  # [shelf, left]
    after_sales[:, 0] = demand.sf(stocks - 1)
    left = after_sales @ stocks
    lost = 6 - (stocks - left)

    def cost(stock, shelf):
        return 40 * (shelf > stock) + 0.5 * left[shelf] + 6 * lost[shelf]

    def totals(low, high):
        shelf = np.where(stocks <= low, high, stocks)
        return long_run_mean(after_sales[shelf], np.c_[cost(stocks, shelf), lost[shelf]])

    rules = {(low, high): totals(low, high) for high in stocks[1:] for low in range(high)}
    for name, limit in {"No promise": 6, "99% promised": 0.06}.items():
        allowed = [levels for levels in rules if rules[levels][1] <= limit]
        low, high = min(allowed, key=lambda levels: rules[levels][0])
        rule, (daily, unmet) = study.rules[name], rules[low, high]
        assert str(rule) == f"if stock <= {low}: order up to {high}; else: order 0"
        assert rule.value == pytest.approx(daily)
        assert f"at {low} or less, order up to {high} | {daily:.2f} | {1 - unmet / 6:.1%}" in page
    extra = rule.value - study.rules["No promise"].value
    assert f"costs {extra:.2f} a day. Reorder at a stock of {low} or less, up to {high}." in page

    stock, shelf = np.triu_indices(61)
    flows = np.vstack([(np.eye(61)[stock] - after_sales[shelf]).T[1:], np.ones(len(stock))])
    optimum = linprog(cost(stock, shelf), [lost[shelf]], [0.06], flows, np.eye(61)[-1]).fun
    assert study.promised.value(0) == pytest.approx(optimum, abs=1e-4)
    assert f"at random | {optimum:.2f} | 99.0%" in page


def test_maintenance(run):
    study, page = run("maintenance")
    better, conditions = study.better, list(study.PRACTICE)

    def true_cost(probabilities):
        chain, costs = np.zeros((5, 5)), np.zeros(5)
        for row, condition in enumerate(conditions):
            for action, share in probabilities(condition).items():
                for probability, after, cost in study.outcomes(condition, action):
                    chain[row, conditions.index(after)] += share * probability
                    costs[row] += share * probability * cost
        return long_run_mean(chain, costs)

    assert [better.policy(it) for it in ("good", "worn", "poor")] == ["run", "service", "service"]
    assert better.policy("fair") == better.baseline("fair")
    failures = (study.log["state"] == "failed").sum()
    assert f"{len(study.log):,} rows with only {failures} failures" in page
    assert f"{bm.solve(study.fleet).resampling.survival('fair'):.0%} of resamples" in page
    low, high = better.interval
    assert f"save {better.improvement:.1f} a pump" in page
    assert f"interval of {low:.1f} to {high:.1f}" in page

    before, after = (true_cost(it.probabilities) for it in (better.baseline, better.policy))
    assert low < before - after < high
    # At best a pump is good for 5 weeks, fair for 4 at 20, and then serviced 1 / 0.9 times.
    optimum = (4 * 20 + 150 / 0.9) / (5 + 4 + 1 / 0.9)
    assert (study.before.mean, study.after.regret) == pytest.approx((before, after - optimum))
    assert f"from {before:.1f} to {after:.1f}, which is {after - optimum:.1f} above" in page


def test_battery(run):
    study, page = run("battery")
    usual = 70 + 25 * np.cos(2 * np.pi * (np.arange(24) - 18) / 24)

    def best_profit(noise, moves):
        """Return the profit of an hour, if the noise in the price follows this Markov chain."""
        charge = np.linspace(0, 4, 401)
        bought, sold = np.minimum(1, (4 - charge) / 0.93), np.minimum(1, charge * 0.93)
        values, days = np.zeros((len(noise), len(charge))), []
        for _ in range(6):
            for price in usual[::-1, None, None] + noise[:, None]:
                wait = moves @ values
                buy = [np.interp(charge + bought * 0.93, charge, it) for it in wait]
                sell = [np.interp(charge - sold / 0.93, charge, it) for it in wait]
                values = np.max([wait, buy - price * bought, sell + (price - 5) * sold], axis=0)
            days.append(values[0, 0])
        return (days[-1] - days[-2]) / 24

    noise = np.linspace(-80, 80, 81)
    moves = stats.norm.pdf(noise, 0.7 * noise[:, None], 12)
    optimum = best_profit(noise, moves / moves.sum(axis=1, keepdims=True))
    earned, error = study.best.value(study.start), study.best.grid_error
    assert earned == pytest.approx(optimum, abs=error)

    # The timer buys 4 / 0.93 MWh from 4:00, and sells 4 × 0.93 from 17:00.
    timer = (usual[17:21] - 5) @ [1, 1, 1, 4 * 0.93 - 3] - usual[4:9] @ [1, 1, 1, 1, 4 / 0.93 - 4]
    assert study.timed.mean == pytest.approx(timer / 24, abs=study.timed.grid_error)
    assert timer / 24 == pytest.approx(best_profit(np.zeros(1), np.eye(1)), abs=0.005)
    assert f"under about {round(study.timed.regret * 24 * 365, -3):,.0f} a year" in page
    assert f"earns {earned:.2f} an hour, and the best timer {study.timed.mean:.2f}" in page
    assert f"error is about {error:.2f}" in page


def test_inspection(run):
    study, page = run("inspection")

    def weekly_cost(*signals):
        """Each signal is its probability from a sound bearing and from a worn one."""
        belief = np.linspace(0, 1, 2001)  # that it is worn
        sound, worn, failed = 0.98 * (1 - belief), 0.02 * (1 - belief) + 0.9 * belief, 0.1 * belief
        costs, broken = np.zeros_like(belief), 0.0
        for _ in range(1_000):
            later = 0.998 * costs
            inspect = 150 + sound * later[0] + worn * later[-1]
            wait = 0.0
            for if_sound, if_worn in signals:
                seen = sound * if_sound + worn * if_worn
                wait += seen * np.interp(worn * if_worn / (seen + 1e-300), belief, later)
            going_on = np.minimum(wait, inspect) + failed * 0.998 * broken
            backed_up = np.minimum(going_on, 800 + later[0])
            # Costs relative to a sound bearing's converge quickly.
            costs, broken = backed_up - backed_up[0], 9_000 + later[0] - backed_up[0]
        return backed_up[0]

    blind, sensed = weekly_cost((1, 1)), weekly_cost((0.1, 0.6), (0.9, 0.4))
    perfect = weekly_cost((1, 0), (0, 1))
    found = [study.blind.upper, study.sensed.upper, study.blind.full_observation_gain]
    assert np.multiply(found, 0.002) == pytest.approx([blind, sensed, blind - perfect], abs=0.001)
    assert max(study.blind.error_bound, study.sensed.error_bound) * 0.002 < 0.001
    assert f"up to {blind - sensed:.2f} a week" in page
    assert f"That costs {sensed:.2f} a week" in page
    assert f"every fifth week, which costs {blind:.2f}" in page
    assert f"worth only {blind - perfect:.2f}" in page

    act = study.blind.controller.episode()
    seen = [None, *["quiet"] * 4, "sound", *["quiet"] * 4, "worn"]
    assert [*map(act, seen)] == [*["run"] * 4, "inspect"] * 2 + ["replace"]
    act = study.sensed.controller.episode()
    seen = [None, *["quiet"] * 30, "alarm", "sound", "alarm", "worn"]
    assert [*map(act, seen)] == ["run"] * 31 + ["inspect", "run", "inspect", "replace"]
    assert len(study.sensed.controller.nodes) == 3


def test_controller(run):
    study, page = run("controller")
    moves, valve = np.array([[0.9, -0.5], [0, 0.8]]), np.array([0.5, 0])
    weights, optimum = np.zeros((2, 2)), 0.0
    for _ in range(60):
        optimum += 0.3**2 * weights[1, 1]
        cross = valve @ weights @ moves
        saved = np.outer(cross, cross) / (0.5 + valve @ weights @ valve)
        weights = np.diag([1, 0]) + moves.T @ weights @ moves - saved
    optimum += 0.5**2 * np.trace(weights)
    assert f"mean cost: {optimum:.1f} an hour" in page

    operators, offline, online, scratch = (-it.mean for it in study.tested.values())
    assert 0.9 * optimum < online < min(offline, 1.3 * optimum)
    assert study.estimate.doubt is None
    low, high = study.estimate.interval
    assert study.estimate.logged_return < low < -offline < high
    assert all(np.ptp(it.interval) < -0.2 * it.mean for it in study.tested.values())
    warm, cold = (-it.curve["mean_return"] for it in (study.online, study.scratch))
    assert warm.max() < operators < cold.max()

    # Training depends on the processor's rounding, so these are compared loosely.
    found = [-study.estimate.mean, -high, -low, operators, offline]
    found += [online, warm.mean(), warm.max(), scratch, cold.mean(), cold.max()]
    written = re.search(r"cost at (\S+) an hour.*? of (\S+) to (\S+)\.", page).groups()
    written += (*re.findall(r"\| ([\d.]+)(?= \|)", page),)
    assert found == pytest.approx([*map(float, written)], rel=0.15)
