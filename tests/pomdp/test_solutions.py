"""Solutions in the user's terms: their bounds, policies, folders and pictures."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import bellmark as bm
from bellmark.core.controller import Graph
from bellmark.core.objective import Objective
from bellmark.core.results.rounding import range_text
from bellmark.pomdp.merging import merged
from tests.pomdp.machines import boxes, tiger
from tests.pomdp.test_bounds import Tiny

# By hand: listen twice. The sounds agree with probability 0.745, and then a door is opened.
_ROUND = -1 - 0.95 + 0.95**2 * (0.85**2 * 10 - 0.15**2 * 100)
TIGER = _ROUND / (1 - 0.95**2 * (0.255 + 0.745 * 0.95))


@cache
def solved_tiger():
    return bm.solve(tiger(discount=0.95), seconds=60)


def test_the_tiger_is_solved_by_listening_twice():
    best = solved_tiger()
    assert best.converged
    assert best.lower <= TIGER <= best.upper <= best.lower + 0.001
    assert best.value(best.pomdp.start) == pytest.approx(best.lower, abs=1e-3)
    assert best.full_observation_value == pytest.approx(10 / 0.05)
    assert best.full_observation_gain == pytest.approx(200 - TIGER, abs=1e-3)
    assert best.policy({"left": 0.98, "right": 0.02}) == "open right"
    for policy in best.policy, best.controller:
        act = policy.episode()
        heard = [None, "hear left", "hear right", "hear right", "hear right", "hear left"]
        assert list(map(act, heard)) == [*["listen"] * 4, "open left", "listen"]
        with pytest.raises(bm.BellmarkError, match="Pass None at the first step"):
            policy.episode()("hear left")


def test_costs_swap_the_bounds():
    # As costs, the 100 is a gain. The two doors give -45 on average, and nothing is known.
    best = bm.solve(tiger(minimize=True), horizon=1)
    assert best.lower <= -45 <= best.upper <= best.lower + 0.001
    assert best.full_observation_value == -100
    assert best.full_observation_gain == pytest.approx(55)
    assert best.value({"left": 1}) == pytest.approx(-100)


def test_running_out_of_time_is_said_without_a_warning():
    best = bm.solve(tiger(), discount=0.95, seconds=0)
    assert best.lower <= -20 <= TIGER <= best.upper
    assert "not converged" in repr(best)
    # The controller only listens, and the policy still knows what to do when it is sure.
    assert best.policy({"left": 1}) == "open right"


def test_the_default_tolerance_follows_small_rewards():
    mdp = bm.from_arrays([[[1.0]]], [[1e-4]], start=0, discount=0.5)
    assert bm.solve(bm.partially_observed(mdp, lambda *_: [(1, 0)])).tolerance == pytest.approx(
        1e-7
    )


def test_a_belief_that_the_start_cannot_reach_gets_its_own_search():
    best = bm.solve(boxes(start_in="empty"), discount=0.9)
    assert best.upper == pytest.approx(0, abs=1e-3)
    assert best.policy({"full": 0.5, "empty": 0.5}) == "look"
    assert best.value({"full": 0.25, "empty": 0.25, "over": 0.5}) == pytest.approx(3.5 / 2)
    assert best.solve_from({"full": 1}).upper == pytest.approx(10, abs=1e-3)


def earned(tiny, pomdp, policy, weights, time, objective):
    """Follow the policy through every history, with unnormalised beliefs."""
    if time == objective.horizon or not weights.any():
        return weights @ tiny.final
    action = policy(weights / weights.sum(), time)
    allowed = np.flatnonzero(weights)
    predicted = sum(weights[state] * tiny.moves[state, action] for state in allowed)
    return sum(weights[state] * tiny.rewards[state, action] for state in allowed) + sum(
        objective.discount * earned(tiny, pomdp, policy, predicted * seen, time + 1, objective)
        for seen in tiny.seen[action].T
    )


@pytest.mark.parametrize("lookahead_work", [0, 10**6])
@pytest.mark.parametrize("seed", range(16))
def test_the_policy_earns_what_it_promises_from_any_belief(seed, lookahead_work, monkeypatch):
    monkeypatch.setattr("bellmark.pomdp.policy._MAX_LOOKAHEAD_WORK", lookahead_work)
    tiny, objective = Tiny(seed), Objective.given(discount=0.75, horizon=3)
    pomdp = tiny.pomdp(objective)
    best = bm.solve(pomdp, discount=0.75, horizon=3, seconds=60 * (seed % 4 > 0))
    assert earned(tiny, pomdp, best.policy, tiny.start * tiny.going_on, 0, objective) >= best.lower
    belief = np.random.default_rng(seed).dirichlet(np.ones(len(tiny.start)))
    reward = earned(tiny, pomdp, best.policy, belief * tiny.going_on, 0, objective)
    assert best.value(belief) <= reward + 1e-12


def test_equivalent_nodes_are_merged():
    # 1 and 2 act alike for ever. 0 differs from them only two steps later.
    action, target = np.array([0, 0, 0, 1, 0]), np.array([[1, 2], [4, 1], [4, 2], [3, 3], [3, 3]])
    graph = merged(Graph(action, np.repeat(range(5), 2), np.tile([0, 1], 5), target.ravel()))
    assert graph.action.tolist() == [0, 0, 0, 1]
    assert graph.target.tolist() == [1, 1, 2, 1, 3, 3, 3, 3]


def test_a_node_gives_way_to_one_that_only_has_more_edges():
    # 0 is 1 without the observation 1. 2 has the edge of 0 too, but another action. 3 is an end.
    edges = np.array([[0, 0, 2], [1, 0, 2], [1, 1, 3], [2, 0, 2], [2, 1, 1]])
    graph = merged(Graph(np.array([0, 0, 1, 0]), *edges.T))
    assert graph.action.tolist() == [0, 1, 0]
    assert np.column_stack(graph[1:]).tolist() == [[0, 0, 1], [0, 1, 2], [1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("lower", "upper", "text"),
    [
        (19.37119, 19.37201, "19.37119 to 19.37201"),
        (-2.349, -1.001, "-2.35 to -1.00"),
        (-1e-12, 0.9999, "-0.001 to 1.000"),
        (0.0, 0.0, "0 to 0"),
    ],
)
def test_bounds_are_printed_rounded_outward(lower, upper, text):
    low, high = map(float, range_text(lower, upper).split(" to "))
    assert low <= lower <= upper <= high
    assert (low, high) == pytest.approx(tuple(map(float, text.split(" to "))), abs=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda it: bm.solve(it), "Give a discount"),
        (lambda it: bm.solve(it, discount=1), "best total. Give a discount below 1"),
        (lambda it: bm.solve(it, average=True), "best average per step"),
        (lambda it: bm.solve(it, horizon=2, method="value-iteration"), "has one method"),
        (lambda it: bm.solve(it, horizon=2, seconds=-1), "seconds"),
        (lambda it: bm.solve(it.mdp, horizon=2, seconds=1), "for a partially observed model"),
        (lambda it: bm.solve(it, horizon=2).policy(it.start, time=2), "The time"),
        (lambda it: bm.plan(it, "left", horizon=2), "partially observed model. Use solve"),
        (lambda it: bm.sweep(it, discount=[0.5]), "partially observed model. Use solve"),
        (lambda it: bm.learn(it, steps=10, horizon=2), "takes a discount, not a horizon"),
    ],
)
def test_what_cannot_be_done_is_refused_with_a_remedy(call, message):
    with pytest.raises(bm.BellmarkError, match=message):
        call(tiger())


@pytest.mark.parametrize("lookahead_work", [0, 10**6])
def test_a_saved_solution_acts_as_it_did(tmp_path, lookahead_work, monkeypatch):
    monkeypatch.setattr("bellmark.pomdp.policy._MAX_LOOKAHEAD_WORK", lookahead_work)
    best = bm.solve(boxes(), horizon=3, final_reward={"full": 1})
    bm.save(best, tmp_path / "best")
    loaded = bm.load(tmp_path / "best")
    assert (loaded.history, repr(loaded)) == (best.history, repr(best))
    assert loaded.to_frame().equals(best.to_frame())
    assert loaded.value(loaded.pomdp.start) == best.value(best.pomdp.start)
    act = loaded.policy.episode()
    assert (act(None), act("full")) == ("look", "claim")


def test_a_saved_model_with_faulty_observations_is_refused(tmp_path):
    hidden = tiger()
    bm.save(hidden, tmp_path / "model")
    assert bm.load(tmp_path / "model").update([0.5, 0.5], "listen", "hear left")["left"] == 0.85
    rows = hidden.observation_rows._replace(observation=hidden.observation_rows.observation + 1)
    bm.save(replace(hidden, observation_rows=rows), tmp_path / "model")
    with pytest.raises(bm.BellmarkError, match="not written by bellmark"):
        bm.load(tmp_path / "model")


def test_the_pictures_show_the_policy():
    best = solved_tiger()
    texts = [text.get_text() for text in bm.plot(best, "graph").axes[0].texts]
    assert {"open left", "open right", "listen", "hear left"} <= set(texts)
    borders = bm.plot(best, "beliefs").axes[0].child_axes[0].get_xticks()
    assert borders == pytest.approx([0.04, 0.96], abs=0.005)
    gap = bm.plot(best, "convergence").axes[1].lines[0].get_ydata()
    assert gap[-1] == pytest.approx(best.error_bound)
