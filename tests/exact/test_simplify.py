"""Small trees: against every tree, against known policies, and as exported files."""

import itertools
import runpy
import sqlite3
from collections import namedtuple

import duckdb
import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.core.label_parts import state_parts

DEMAND = [(0.2, 0), (0.3, 1), (0.3, 2), (0.2, 4)]
TEXTS = ['it\'s "wet"', "=1+1", "'); DROP TABLE states; --", 'a\\b\n"""']
Day = namedtuple("Day", ["sky", "min"])


def ordered(stock, order):
    return stock + order, -order - 4 * (order > 0)


def sales(shelf):
    for probability, demand in DEMAND:
        reward = 4 * min(shelf, demand) - 0.2 * shelf
        yield probability, max(shelf - demand, 0), reward, {"lost": max(demand - shelf, 0)}


def shop(size=15, **options):
    options = options or {"start": 0}
    return bm.from_function(sales, lambda s: range(size + 1 - s), post_decision=ordered, **options)


def random_model(seed, shape=(3, 4), actions="abc", legal=1.0):
    rng = np.random.default_rng(seed)
    states = list(itertools.product(*map(range, shape)))
    rows = {
        state: {
            action: [
                (p, states[rng.integers(len(states))], rng.normal()) for p in rng.dirichlet([1] * 3)
            ]
            for action in [it for it in actions if rng.random() < legal] or actions[-1]
        }
        for state in states
    }
    return bm.from_function(lambda s, a: rows[s][a], lambda s: list(rows[s]), states=states), rows


def every_tree(states, actions, leaves):
    """Yield the choices of every tree with at most so many leaves."""
    yield from (dict.fromkeys(states, action) for action in actions)
    for part, few in itertools.product(range(len(states[0])), range(1, leaves)):
        for bound in sorted({state[part] for state in states})[:-1]:
            low = [state for state in states if state[part] <= bound]
            high = [state for state in states if state[part] > bound]
            sides = every_tree(low, actions, few), every_tree(high, actions, leaves - few)
            yield from (yes | no for yes, no in itertools.product(*sides))


def mean_value(rows, choices, discount):
    states = list(rows)
    matrix, rewards = np.eye(len(states)), np.zeros(len(states))
    for at, state in enumerate(states):
        for probability, later, reward in rows[state][choices[state]]:
            matrix[at, states.index(later)] -= discount * probability
            rewards[at] += probability * reward
    return np.linalg.solve(matrix, rewards).mean()


def assert_exact(rule, **objective):
    """`evaluate` refuses an illegal action."""
    evaluation = bm.evaluate(rule.mdp, rule, **objective)
    assert rule.value == pytest.approx(evaluation.mean, abs=1e-5)
    assert rule.regret == pytest.approx(evaluation.regret, abs=1e-5)


def assert_exports_agree(rule, folder, horizon=None):
    mdp, parts = rule.mdp, state_parts(rule.mdp)
    names = [part.name for part in parts] + ["time"] * bool(horizon)
    rows, expected = [], []
    for time in range(horizon or 1):
        for at in np.flatnonzero(~mdp.at(time).is_terminal & mdp.covers(time)):
            rows.append([part.values.tolist()[at] for part in parts] + [time] * bool(horizon))
            expected.append(rule(mdp.states[at], time=time))
    bm.export(rule, folder / "rule.py")
    function = runpy.run_path(str(folder / "rule.py"))["rule"]
    assert [function(*row) for row in rows] == expected
    bm.export(rule, folder / "rule.sql")
    kinds = {str: "TEXT", int: "INTEGER", float: "DOUBLE"}
    columns = ", ".join(
        '"{}" {}'.format(name.replace('"', '""'), kinds[type(value)])
        for name, value in zip(names, rows[0], strict=True)
    )
    for database in (sqlite3.connect(":memory:"), duckdb.connect()):
        database.execute(f"CREATE TABLE states ({columns})")
        database.executemany(f"INSERT INTO states VALUES ({', '.join('?' * len(names))})", rows)
        found = database.execute((folder / "rule.sql").read_bytes().decode()).fetchall()
        database.close()
        answers = [row[len(names) :] for row in found]
        assert answers == [it if isinstance(it, tuple) else (it,) for it in expected]


@pytest.mark.parametrize("seed", range(4))
def test_the_rule_is_the_best_of_every_tree(seed):
    mdp, rows = random_model(seed)
    rule = bm.simplify(bm.solve(mdp, discount=0.9), leaves=3)
    tables = {tuple(sorted(it.items())) for it in every_tree(list(rows), "abc", 3)}
    assert rule.value == pytest.approx(max(mean_value(rows, dict(it), 0.9) for it in tables))
    assert rule.leaves <= 3


@pytest.mark.parametrize(("size", "published"), [("4x4", 0.5201), ("8x8", 0.3927)])
def test_eight_leaves_match_the_best_trees_of_depth_three(size, published):
    import gymnasium

    lake = bm.from_gymnasium(gymnasium.make("FrozenLake-v1", map_name=size))
    rule = bm.simplify(bm.solve(lake, discount=0.99), leaves=8)
    assert rule.leaves <= 8
    assert round(bm.evaluate(lake, rule, discount=0.99).mean, 4) >= published


@pytest.mark.parametrize("objective", [{"average": True}, {"discount": 0.95}])
@pytest.mark.parametrize("options", [{"start": 0}, {"states": range(16)}])
def test_an_s_s_policy_comes_back_as_two_leaves(objective, options):
    best = bm.solve(shop(**options), **objective)
    low = max(stock for stock in range(16) if best.policy(stock))
    rule = bm.simplify(best, leaves=4)
    assert str(rule) == f"if stock <= {low}: order up to {best.policy(0)}; else: order 0"
    assert (rule.leaves, rule.regret) == (2, 0)


def test_a_large_model_is_searched_with_sparse_matrices():
    rule = bm.simplify(bm.solve(shop(250), discount=0.95), leaves=2)
    assert (rule.leaves, rule.regret) == (2, 0)


def test_with_a_horizon_the_time_is_a_part(tmp_path):
    rule = bm.simplify(bm.solve(shop(8), horizon=6), leaves=3)
    assert "time" in str(rule)
    assert_exact(rule, horizon=6)
    assert_exports_agree(rule, tmp_path, horizon=6)
    with pytest.raises(bm.BellmarkError, match="Pass time="):
        rule(0)


def test_legal_actions_may_change_with_time(tmp_path):
    def outcomes(held, sell, time):
        yield 1, held - sell + (time % 2), sell * (1 + time % 3)

    mdp = bm.from_function(
        outcomes, lambda held, time: range(min(held, 1 + time % 2) + 1), start=2, horizon=6
    )
    for leaves in (1, 3):
        rule = bm.simplify(bm.solve(mdp), leaves)
        assert_exact(rule)
        assert_exports_agree(rule, tmp_path, horizon=6)


def test_a_total_cost_is_finite_once_a_tree_can_reach_the_goal():
    rule = bm.simplify(bm.solve("cliff"), leaves=4)
    assert rule.regret_by_leaves == {1: np.inf, 2: np.inf, 3: 0, 4: 0}
    assert rule.value == pytest.approx(-13)


@pytest.mark.parametrize("objective", [{"average": True}, {"discount": 0.9}])
def test_a_threshold_is_found_in_continuous_time(objective):
    def events(waiting, door):
        if door == "admit":
            yield 3, waiting + 1, 2
        if waiting:
            yield 4, waiting - 1, 0

    def doors(waiting):
        return ["admit", "refuse"][waiting == 12 :]

    clinic = bm.from_rates(events, doors, reward_rate=lambda waiting, _: -waiting, start=0)
    rule = bm.simplify(bm.solve(clinic, **objective), leaves=3)
    assert (rule.leaves, rule.regret) == (2, 0)
    assert_exact(rule, **objective)


def test_a_rule_on_a_grid_answers_between_nodes(tmp_path):
    def outcomes(wear, action):
        wear = 0.0 if action == "replace" else wear
        return [(0.5, min(wear + it, 1.0), -3 * wear - (action == "replace")) for it in (0.03, 0.1)]

    mdp = bm.from_function(outcomes, ["keep", "replace"], grid=np.linspace(0, 1, 28), start=0.0)
    rule = bm.simplify(bm.solve(mdp, discount=0.9), leaves=2)
    assert rule.regret == 0
    assert_exports_agree(rule, tmp_path)
    exported = runpy.run_path(str(tmp_path / "rule.py"))["rule"]
    assert all(rule(wear) == exported(wear) for wear in np.linspace(0, 1, 200).tolist())


def test_each_part_of_an_action_has_its_own_level(tmp_path):
    def outcomes(stock, order):
        shelf = np.add(stock, order)
        for demand in itertools.product(range(3), repeat=2):
            left = tuple(np.maximum(shelf - demand, 0).tolist())
            yield 1 / 9, left, np.minimum(shelf, demand) @ [5, 1] - 0.5 * shelf.sum()

    def orders(stock):
        return list(itertools.product(*(range(4 - it) for it in stock)))

    # A second unit of the cheap item sells with probability 1/3, which does not pay for 0.5.
    rule = bm.simplify(bm.solve(bm.from_function(outcomes, orders, start=(0, 0)), discount=0.9))
    assert (
        str(rule) == "always: action_0 to bring state_0 up to 2, action_1 to bring state_1 up to 1"
    )
    assert_exports_agree(rule, tmp_path)


def test_only_legal_actions_are_taken_where_no_small_tree_is_legal(tmp_path):
    best = bm.solve(random_model(1, shape=(5, 5), legal=0.5)[0], discount=0.9)
    rule = bm.simplify(best, leaves=2)
    assert "take the first legal action" in str(rule)
    assert_exact(rule, discount=0.9)
    assert_exports_agree(rule, tmp_path)
    with pytest.raises(bm.BellmarkError, match="legal in every state"):
        bm.simplify(best, leaves=2, exceptions=False)


@pytest.mark.parametrize("objective", [{"average": True}, {"discount": 0.9}])
def test_a_constrained_rule_is_the_best_s_s_policy_that_keeps_the_limit(objective):
    mdp, limit = shop(9), 0.05 if "average" in objective else 0.5
    best = bm.solve(mdp, **objective, at_most={"lost": limit})
    rule = bm.simplify(best, leaves=2)
    kept = []
    for low, level in itertools.combinations(range(10), 2):
        table = [level - stock if stock <= low else 0 for stock in mdp.states]
        if (evaluation := bm.evaluate(mdp, table, **objective)).measures["lost"] <= limit:
            kept.append(evaluation.mean)
    assert bm.evaluate(mdp, rule, **objective).measures["lost"] <= limit
    assert rule.value >= max(kept) - 1e-6
    assert rule.regret == pytest.approx(best.value(0) - rule.value, abs=1e-6)


def test_limits_that_no_rule_keeps_are_refused():
    def outcomes(_, action):
        yield 1, 0, 0, {"used": float(action == "on")}

    mdp = bm.from_function(outcomes, ["on", "off"], start=0)
    best = bm.solve(mdp, average=True, at_most={"used": 0.7}, at_least={"used": 0.6})
    with pytest.raises(bm.BellmarkError, match="The nearest has used 1"):
        bm.simplify(best)


def test_labels_stay_text_in_every_export(tmp_path):
    def outcomes(day, action):
        right = TEXTS[1] if day.sky in TEXTS[::2] else TEXTS[2 * (day.min > 0.2)]
        yield 1, day, float(action == right)

    days = list(itertools.starmap(Day, itertools.product(TEXTS, [0.1, 0.1 + 0.2])))
    rule = bm.simplify(bm.solve(bm.from_function(outcomes, TEXTS, states=days), discount=0.5), 3)
    assert rule.regret == 0
    assert_exports_agree(rule, tmp_path)
    bm.export(rule, tmp_path / "rule.xlsx")
    sheet = pl.read_excel(tmp_path / "rule.xlsx")
    assert sheet.equals(rule.to_frame())
    assert sorted(sheet["then"]) == sorted(TEXTS[:3])


def test_a_tables_headings_stay_text_in_code(tmp_path):
    heading = 'x"); import os #'
    rows = [
        (a, b, act, a, b, 1, (a == 0) == (act == "=go"))
        for a in (0, 1)
        for b in "pq"
        for act in ("=go", "it's")
    ]
    names = [heading, "if", "action", "n1", "n2", "probability", "reward"]
    frame = pl.DataFrame(rows, names, orient="row").cast({"reward": pl.Float64})
    mdp = bm.from_table(frame, columns={"state": names[:2], "next_state": ["n1", "n2"]})
    assert_exports_agree(bm.simplify(bm.solve(mdp, discount=0.5)), tmp_path)


def test_codes_that_look_like_numbers_stay_text(tmp_path):
    def outcomes(size, code):
        yield 1, size, float((size < 2) == (code == "007"))

    mdp = bm.from_function(outcomes, ["007", "010"], states=range(4))
    assert_exports_agree(bm.simplify(bm.solve(mdp, discount=0.5)), tmp_path)


def test_a_seed_repeats_and_more_leaves_extend_the_same_search():
    best = bm.solve(random_model(7, shape=(6, 6))[0], discount=0.9)
    small, again, large = (bm.simplify(best, leaves, seed=3) for leaves in (3, 3, 5))
    assert str(small) == str(again)
    assert large.regret_by_leaves[3] == small.regret > large.regret


def test_a_rule_is_saved_and_drawn(tmp_path):
    rule = bm.simplify(bm.solve(shop(8), horizon=6, at_most={"lost": 1}), leaves=3)
    bm.save(rule, tmp_path / "rule")
    loaded = bm.load(tmp_path / "rule")
    assert (str(loaded), repr(loaded)) == (str(rule), repr(rule))
    assert (loaded.constraints, loaded.measures) == (rule.constraints, rule.measures)
    assert bm.evaluate(shop(8), tmp_path / "rule", horizon=6).mean == pytest.approx(rule.value)
    line = bm.plot(loaded).axes[0].lines[0]
    assert dict(line.get_xydata()) == rule.regret_by_leaves
    assert bm.plot(loaded, "policy").get_suptitle().startswith("Rule")


def test_bad_input_is_refused(tmp_path):
    best = bm.solve("maze")
    with pytest.raises(bm.BellmarkError, match="leaves"):
        bm.simplify(best, leaves=0)
    with pytest.raises(bm.BellmarkError, match=r"simplify\(solve"):
        bm.simplify(best.mdp)
    with pytest.raises(bm.BellmarkError, match="only a rule is exported as code"):
        bm.export(best, tmp_path / "policy.sql")


@pytest.mark.parametrize("risk", [1e-11, 1e-14])
def test_a_limit_of_zero_excludes_a_tiny_risk(risk):
    def outcomes(state, action):
        return [(1, (state + 1) % 4, action, {"risk": risk * action * (state < 2)})]

    best = bm.solve(bm.from_function(outcomes, [0, 1], start=0, discount=0.5), at_most={"risk": 0})
    assert bm.simplify(best, leaves=1).value == 0
    rule = bm.simplify(best, leaves=2)
    assert ([rule(state) for state in range(4)], rule.measures) == ([0, 0, 1, 1], {"risk": 0})
