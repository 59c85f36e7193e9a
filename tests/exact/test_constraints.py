"""Solving under constraints, against hand working, a linear program and every plain policy."""

import itertools
import math
import re

import numpy as np
import pytest
from scipy.optimize import linprog

import bellmark as bm
from bellmark.core.constraint import Constraint
from bellmark.exact.constrained.columns import ColumnGeneration
from bellmark.exact.constrained.problem import ConstrainedProblem
from bellmark.exact.linalg.partial_evaluation import PartialEvaluation

OBJECTIVES = {
    "discount": {"discount": 0.9},
    "total": {"discount": 1},
    "average": {"average": True},
    "horizon": {"horizon": 5, "discount": 0.95},
}


class RandomModel:
    """Dense arrays, and the same as a model. For a total, each step may end the episode."""

    def __init__(self, seed, objective, states=6, actions=3, ties=False):
        rng = np.random.default_rng(seed)
        self.objective, self.keywords = objective, OBJECTIVES[objective]
        moves = rng.random((states, actions, states)) * (
            rng.random((states, actions, states)) < 0.4
        )
        moves[..., 0] += 0.1  # Every policy has one recurrent class.
        self.ending = 0.2 * (objective == "total")
        self.moves = moves / moves.sum(axis=2, keepdims=True) * (1 - self.ending)
        shape = (3, states, actions)  # the reward, and the measures a and b
        self.amounts = rng.integers(0, 2, shape) * 1.0 if ties else rng.normal(size=shape)
        self.start = np.eye(states)[[0, -1]].mean(axis=0)

    def build(self, minimize=False, post_decision=False):
        states, actions, _ = self.moves.shape
        sign = -1 if minimize else 1

        def outcomes(state, action):
            reward, a, b = self.amounts[:, state, action].tolist()
            for to, probability in [*enumerate(self.moves[state, action]), ("end", self.ending)]:
                if probability:
                    yield probability, to, sign * reward, {"a": a, "b": b}

        def legal(state):
            return [] if state == "end" else range(actions)

        options = {"start": {0: 0.5, states - 1: 0.5}, "minimize": minimize}
        if not post_decision:
            return bm.from_function(outcomes, legal, **options)
        return bm.from_function(
            lambda post: outcomes(*post), legal, post_decision=lambda *pair: (pair, 0), **options
        )

    def program(self):
        """Return the flow equations of the occupation measure, and each amount's coefficients."""
        states, actions, _ = self.moves.shape
        leaving, entering = np.repeat(np.eye(states), actions, 1), self.moves.reshape(-1, states).T
        amounts, discount = self.amounts.reshape(3, -1), self.keywords.get("discount", 1)
        if self.objective == "average":
            return np.vstack([leaving - entering, leaving.sum(0)]), np.eye(states + 1)[-1], amounts
        steps = self.keywords.get("horizon")
        if steps is None:
            return leaving - discount * entering, self.start, amounts
        flow = np.kron(np.eye(steps), leaving) - discount * np.kron(np.eye(steps, k=-1), entering)
        return flow, np.kron(np.eye(steps)[0], self.start), np.tile(amounts, steps)

    def optimum(self, most_a, least_b=-1e6):
        flow, source, (reward, a, b) = self.program()
        return linprog(-reward, [a, -b], [most_a, -least_b], flow, source)

    def totals(self, policy):
        """Return the reward and both measures of a function of the state and the time."""
        flow, source, amounts = self.program()
        states, actions, _ = self.moves.shape
        shares = np.zeros((flow.shape[1], flow.shape[1] // actions))
        for point in range(shares.shape[1]):
            answer = policy(point % states, point // states)
            for action, weight in (answer if isinstance(answer, dict) else {answer: 1}).items():
                shares[point * actions + action, point] = weight
        return amounts @ shares @ np.linalg.lstsq(flow @ shares, source, rcond=None)[0]

    def played(self, solution):
        known = solution.mdp.states
        return lambda state, time: (
            0
            if known.find(state) is None
            else solution.policy(state, **({"time": time} if self.objective == "horizon" else {}))
        )

    def limits(self):
        """Return limits that the uniformly random policy meets."""
        actions = self.moves.shape[1]
        return self.totals(lambda *_: dict.fromkeys(range(actions), 1 / actions))[1:].tolist()


def mixed_rows(solution):
    return solution.to_frame().filter(solution.to_frame()["probability"] < 1)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_a_linear_program(objective, seed, monkeypatch):
    if seed >= 4:  # Take the paths that large models take.
        monkeypatch.setattr("bellmark.exact.constrained.problem._LARGE_COST", 0)
        monkeypatch.setattr("bellmark.exact.constrained.occupancy._FEW_STATES", 0)
    model = RandomModel(seed, objective, states=6 + 6 * seed, ties=seed % 3 == 2)
    mdp, (a, b) = model.build(minimize=seed % 2 == 1, post_decision=seed == 3), model.limits()
    best = bm.solve(mdp, **model.keywords, at_most={"a": a}, at_least={"b": b})
    expected, (value, *measures) = model.optimum(a, b), model.totals(model.played(best))
    assert best.converged
    assert -1e-9 <= -expected.fun - value <= best.error_bound + 1e-9
    assert measures[0] <= a
    assert measures[1] >= b
    assert [best.measures["a"], best.measures["b"]] == pytest.approx(measures, abs=1e-8)
    assert mdp.sign * bm.evaluate(mdp, best, **model.keywords).mean == pytest.approx(
        value, abs=1e-6
    )
    assert len(mixed_rows(best)) <= 4
    if seed in (0, 1, 3):  # Ties leave the prices open, and large models stop at the tolerance.
        prices = [mdp.sign * best.prices[name] for name in "ab"]
        assert prices == pytest.approx(-expected.ineqlin.marginals, abs=1e-3)


def test_poor_heuristic_columns_do_not_weaken_the_proof(monkeypatch):
    monkeypatch.setattr("bellmark.exact.constrained.problem._LARGE_COST", 0)
    monkeypatch.setattr("bellmark.exact.constrained.heuristic._SETTLED", 1)
    monkeypatch.setattr(PartialEvaluation, "correction", lambda *_: np.arange(20.0) % 3 / 10)
    model = RandomModel(4, "discount", states=20)
    a, b = model.limits()
    best = bm.solve(model.build(), **model.keywords, at_most={"a": a}, at_least={"b": b})
    shortfall = -model.optimum(a, b).fun - model.totals(model.played(best))[0]
    assert shortfall - 1e-9 <= best.error_bound <= 1e-6


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_deterministic_policy_is_the_best_of_all(objective):
    timed = objective == "horizon"
    model = RandomModel(7, objective, states=2 if timed else 5, actions=2 if timed else 3)
    (a, b), (states, actions, _) = model.limits(), model.moves.shape
    tables = itertools.product(range(actions), repeat=states * (5 if timed else 1))
    totals = np.array([model.totals(lambda s, t, it=it: it[t * states + s]) for it in tables])
    a, b = a + 0.2, b - 0.2
    expected = totals[(totals[:, 1] <= a) & (totals[:, 2] >= b), 0].max()
    limits = {"at_most": {"a": a}, "at_least": {"b": b}}
    best = bm.solve(model.build(), **model.keywords, **limits, deterministic=True)
    assert model.totals(model.played(best))[0] == pytest.approx(expected)
    assert best.error_bound <= 1e-6
    assert mixed_rows(best).is_empty()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_frontier_joins_the_optima_of_a_linear_program(objective):
    model = RandomModel(1, objective, states=4)
    frame = bm.frontier(model.build(), "a", **model.keywords)
    flow, source, (_, a, _) = model.program()
    assert frame["a"][0] == pytest.approx(linprog(a, A_eq=flow, b_eq=source).fun)
    assert frame["gap"].max() <= 1e-6
    for limit in np.linspace(frame["a"][0] + 1e-9, frame["a"][-1] + 0.1, 7):
        expected = -model.optimum(limit).fun
        assert np.interp(limit, frame["a"], frame["value"]) == pytest.approx(expected, abs=1e-6)
    slopes = np.diff(frame["value"]) / np.diff(frame["a"])
    assert frame["price"].to_list() == pytest.approx([*slopes, 0])


def test_few_points_are_not_spent_on_a_nearly_vertical_end():
    # The risk falls gently up to an effort of 3, and from there tenfold with each unit.
    risks = [1, 0.5, 0.2, *(10.0**-power for power in range(1, 8))]
    efforts = {effort: [(1, "end", -effort, risk)] for effort, risk in enumerate(risks)}
    model = table_model({"start": efforts}, discount=1)
    assert bm.frontier(model, "risk", points=7)["value"].to_list() == [-9, -5, -4, -3, -2, -1, 0]


def test_two_corners_of_nearly_equal_value_do_not_end_the_frontier():
    corners = {0: 0, 1: 10, 1.1: 10.04, 101: 20}  # the reward for each risk
    bets = {risk: [(1, "end", reward, risk)] for risk, reward in corners.items()}
    frame = bm.frontier(table_model({"start": bets}, discount=1), "risk", tolerance=0.1)
    assert frame["risk"].to_list() == pytest.approx([*corners])
    assert frame["gap"].max() <= 0.1


def table_model(table, start="start", **options):
    """Build from {state: {action: [(probability, next state, reward, risk)]}}."""

    def outcomes(state, action):
        return [(*outcome[:3], {"risk": outcome[3]}) for outcome in table[state][action]]

    return bm.from_function(
        outcomes, lambda state: list(table.get(state, ())), start=start, **options
    )


def crossing():
    return table_model(
        {
            "start": {
                "wait": [(1, "start", -1, 0)],
                "fast": [(1, "end", -1, 0.4)],
                "slow": [(1, "end", -5, 0.1)],
                "detour": [(1, "aside", -20, 0.3)],
            },
            "aside": {"reckless": [(1, "end", 0, 1)], "careful": [(1, "end", -1, 0)]},
        },
        discount=1,
    )


def test_a_mixture_and_its_price_by_hand():
    # Fast a third of the time: risk 0.4/3 + 0.2/3, reward -1/3 - 10/3. The price is 4 / 0.3.
    best = bm.solve(crossing(), at_most={"risk": 0.2})
    assert best.policy("start") == pytest.approx({"fast": 1 / 3, "slow": 2 / 3})
    assert best.value("start") == pytest.approx(-11 / 3)
    assert best.prices["risk"] == pytest.approx(40 / 3)
    assert best.policy("aside") == "careful"  # It is never reached, and risk has its price there.
    assert best.policy("end") is None


def test_a_limit_that_does_not_bind_is_free():
    best = bm.solve(crossing(), at_most={"risk": 0.5})
    assert (best.policy("start"), best.prices, best.measures) == (
        "fast",
        {"risk": 0},
        {"risk": 0.4},
    )


def test_the_nearest_limit_is_named_and_can_be_met():
    # Waiting for ever has no risk, but an infinite loss.
    with pytest.raises(bm.BellmarkError, match=r"nearest that can be met is risk at most 0\.1\.$"):
        bm.solve(crossing(), at_most={"risk": 0.05})
    assert bm.solve(crossing(), at_most={"risk": 0.1}).policy("start") == "slow"


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_limits_that_conflict_are_refused_with_the_nearest(objective):
    model = RandomModel(3, objective)
    mdp = model.build()
    with pytest.raises(bm.BellmarkError, match="No policy keeps a at most -50 and") as refusal:
        bm.solve(mdp, **model.keywords, at_most={"a": -50}, at_least={"b": 50})
    a, b = map(
        float, re.search(r"is a at most (\S+) and b at least (\S+)\.$", str(refusal.value)).groups()
    )
    assert model.optimum(a, b).success
    assert not model.optimum(a - 1e-3, b + 1e-3).success
    assert bm.solve(mdp, **model.keywords, at_most={"a": a}, at_least={"b": b}).measures["a"] <= a


def test_a_measure_can_be_held_to_one_value():
    best = bm.solve(crossing(), at_most={"risk": 0.25}, at_least={"risk": 0.25})
    assert best.policy("start") == pytest.approx({"fast": 0.5, "slow": 0.5})


def test_an_average_may_choose_between_recurrent_classes():
    towns = {"rich": {"stay": [(1, "rich", 4, 1)]}, "safe": {"stay": [(1, "safe", 0, 0)]}}
    mdp = table_model({"start": {town: [(1, town, 0, 0)] for town in towns}, **towns})
    best = bm.solve(mdp, average=True, at_most={"risk": 0.25})
    assert best.policy("start") == pytest.approx({"rich": 0.25, "safe": 0.75})
    assert best.value("start") == pytest.approx(1)


@pytest.mark.parametrize("objective", [{"average": True}, {"discount": 1}])
def test_a_mixture_that_no_stationary_policy_attains_is_refused(objective):
    onward = "rich" if "average" in objective else "end"
    mdp = table_model(
        {
            "start": {"stay": [(1, "start", 0, 0)], "go": [(1, onward, 4, 1)]},
            "rich": {"stay": [(1, "rich", 4, 1)]},
        }
    )
    with pytest.raises(bm.BellmarkError, match="draw lots once"):
        bm.solve(mdp, **objective, at_most={"risk": 0.25})
    plain = bm.solve(mdp, **objective, at_most={"risk": 0.25}, deterministic=True)
    assert (plain.policy("start"), plain.value("start")) == ("stay", 0)


def test_a_total_that_can_grow_for_ever_is_refused():
    mdp = table_model({"start": {"dig": [(1, "start", 1, 1)], "stop": [(1, "end", 0, 0)]}})
    with pytest.raises(bm.BellmarkError, match="loop for ever"):
        bm.solve(mdp, discount=1, at_most={"risk": 3})


@pytest.mark.parametrize("objective", [{"average": True}, {"discount": math.exp(-1)}])
def test_in_continuous_time_a_mixture_shares_time(objective):
    # The discount rate is 1, so both objectives give a constant rate the weight 1.
    def events(state, action):
        yield 3, 1 - state, 2 * action, {"fuel": action}

    mdp = bm.from_rates(events, lambda state: [0, 1], start=0)
    best = bm.solve(mdp, **objective, at_most={"fuel": 1})
    assert bm.evaluate(mdp, best, **objective).mean == pytest.approx(2)
    assert (best.measures["fuel"], best.prices["fuel"]) == pytest.approx((1, 2))


def test_on_a_grid_the_policy_answers_between_nodes():
    def outcomes(level, push):
        yield 1, 0.5 * level + 0.4 * push, level, {"fuel": push}

    mdp = bm.from_function(outcomes, lambda _: [0, 1], grid=np.linspace(0, 1, 11), start=0.0)
    best = bm.solve(mdp, discount=0.9, at_most={"fuel": 3})
    # The dynamics are linear: each push is worth 0.4 * 0.9 / (1 - 0.5 * 0.9).
    assert best.value(0.0) == pytest.approx(3 * 0.36 / 0.55)
    assert repr(best).startswith("<Solution: grid error")
    ((node, _),) = mixed_rows(best).group_by("state").len().rows()
    assert best.policy(abs(node - 0.01)) == best.policy(node)


def test_ties_at_every_time_still_leave_one_mixed_decision():
    mdp = table_model({"start": {"work": [(1, "start", 2, 1)], "rest": [(1, "start", 0, 0)]}})
    best = bm.solve(mdp, horizon=100, at_most={"risk": 30.5})
    assert best.value("start") == pytest.approx(61)
    assert mixed_rows(best)["probability"].to_list() == pytest.approx([0.5, 0.5])
    plain = bm.solve(mdp, horizon=10, at_most={"risk": 3}, deterministic=True)
    assert (plain.value("start"), plain.measures["risk"]) == (6, 3)


def test_a_model_that_changes_with_time_and_has_a_final_reward():
    def outcomes(done, action, time):
        yield 1, done + action, action * (time + 1), {"fuel": action}

    mdp = bm.from_function(outcomes, lambda done: [0, 1], start=0, horizon=4)
    best = bm.solve(mdp, at_most={"fuel": 1.5}, final_reward=lambda done: 10 * done)
    assert best.value(0) == pytest.approx(4 + 3 / 2 + 15)
    assert best.prices["fuel"] == pytest.approx(13)
    assert best.policy(0, time=2) == pytest.approx({0: 0.5, 1: 0.5})


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"at_most": {"riks": 1}}, "no measure 'riks'. Did you mean 'risk'"),
        ({"at_most": 0.25}, "Map each measure to its limit"),
        ({"at_least": {"risk": math.nan}}, r"at_least\['risk'\]"),
        ({"at_most": {"risk": 1}, "record_values": True}, "no values to record"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.solve(crossing(), **limits)


def test_a_model_with_no_start_is_refused():
    mdp = table_model({0: {"stay": [(1, 0, 1, 1)]}}, start=None, states=[0])
    with pytest.raises(bm.BellmarkError, match="start="):
        bm.solve(mdp, discount=0.9, at_most={"risk": 1})


def test_the_dual_bound_holds_when_a_huge_price_raises_the_weight_of_the_reward():
    # Ending costs 1 and meets both limits. Waiting is free, but `idle` then has no finite total.
    steps = {"wait": (1, "on", 0, {"risk": 0, "idle": 1}), "end": (1, "off", -1, {"risk": 0})}
    model = bm.from_function(lambda _, action: [steps[action]], steps, start="on", terminal="off")
    limits = [Constraint("risk", 0.0), Constraint("idle", 0.5)]
    problem = ConstrainedProblem(model, model.objective_for(discount=1), limits)
    search = ColumnGeneration(problem)
    column = search.add(np.array([1, 1e12, 0]), 1e-6)
    assert column.weights[0] > 1
    search._tighten(column, problem.floors)
    assert search.upper >= -1
