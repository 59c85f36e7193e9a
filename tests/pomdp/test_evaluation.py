"""Evaluating and learning policies when the state is hidden."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from gymnasium.utils.env_checker import check_env

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.objective import Objective
from bellmark.core.policy import PointwisePolicy
from bellmark.pomdp.evaluation import chain
from bellmark.training.assess import assess
from tests.pomdp.machines import boxes, tiger
from tests.pomdp.test_bounds import Tiny
from tests.pomdp.test_solutions import TIGER, solved_tiger

ONCE = {
    "wait": ("listen", {"hear left": "right", ...: "left"}),
    "left": ("open left", "wait"),
    "right": ("open right", "wait"),
}
ONCE_VALUE = (-1 + 0.95 * (0.85 * 10 - 0.15 * 100)) / (1 - 0.95**2)


def test_a_controller_is_evaluated_exactly_with_proved_regret():
    result = bm.evaluate(solved_tiger().pomdp, bm.FiniteController(ONCE))
    assert result.interval[0] <= ONCE_VALUE <= result.interval[1] <= result.interval[0] + 1e-5
    least, most = result.regret_bounds
    assert least <= TIGER - ONCE_VALUE <= most == result.regret <= least + 0.0011


def test_other_finite_policies_are_exact_too(tmp_path):
    best = solved_tiger()
    hidden = best.pomdp
    assert bm.evaluate(hidden, "listen").mean == pytest.approx(-20)
    assert best.lower <= bm.evaluate(hidden, best).interval[1] <= best.upper + 1e-5
    bm.export(best, tmp_path / "best.csv")
    assert bm.evaluate(hidden, tmp_path / "best.csv").mean == pytest.approx(TIGER, abs=1e-3)
    rule = {None: "look", "full": "claim", "empty": "leave"}
    table = pl.DataFrame({"observation": list(rule), "action": list(rule.values())})
    for policy in rule, table:
        assert bm.evaluate(boxes(), policy, discount=0.9).mean == pytest.approx(-1 + 0.9 * 2.5)


def test_regret_is_positive_for_costs():
    result = bm.evaluate(tiger(minimize=True), "listen", horizon=1)
    assert result.mean == pytest.approx(-1)
    assert result.regret_bounds == pytest.approx((44, 44), abs=1e-3)


@pytest.mark.parametrize("seed", range(0, 24, 2))
def test_random_controllers_match_a_sum_over_histories_and_a_simulation(seed):
    tiny, rng = Tiny(seed), np.random.default_rng(seed)
    pomdp = tiny.pomdp(Objective.given(0.75, 4))
    action = rng.integers(len(tiny.seen), size=3).tolist()
    edges = rng.integers(3, size=(3, tiny.seen.shape[2])).tolist()

    @cache
    def value(node, state, left):
        if not left:
            return tiny.final[state]
        joint = tiny.moves[state, action[node]][:, None] * tiny.seen[action[node]]
        later = (
            joint[to, seen] * value(edges[node][seen], to, left - 1)
            for to, seen in np.argwhere(joint)
        )
        return tiny.rewards[state, action[node]] + 0.75 * sum(later)

    expected = sum(share * value(0, state, 4) for state, share in enumerate(tiny.start))
    controller = bm.FiniteController(
        {at: (action[at], dict(enumerate(edges[at]))) for at in range(3)}
    )
    low, high = bm.evaluate(pomdp, controller, discount=0.75, horizon=4).interval
    assert low <= expected <= high <= low + 1e-6
    sampled = bm.evaluate(pomdp, controller, discount=0.75, horizon=4, episodes=20_000, seed=seed)
    assert sampled.mean == pytest.approx(expected, abs=np.ptp(sampled.interval) + 1e-9)


def test_a_chain_that_is_too_large_is_simulated(monkeypatch):
    monkeypatch.setattr(chain, "MAX_TRANSITIONS", 10)
    result = bm.evaluate(solved_tiger().pomdp, bm.FiniteController(ONCE), seed=0)
    assert len(result.returns) == 1000
    assert result.mean == pytest.approx(ONCE_VALUE, abs=np.ptp(result.interval))


def test_a_function_of_the_belief_is_simulated():
    def rule(belief, mask):
        return "claim" if mask[2] else "look" if "full" in belief else "leave"

    result = bm.evaluate(boxes(), rule, discount=0.9, seed=0)
    assert set(result.returns) == {-1, -1 + 0.9 * 10}
    assert result.mean == pytest.approx(1.25, abs=np.ptp(result.interval))
    assert result.regret <= 2 * np.ptp(result.interval)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("lok", "Did you mean 'look'"),
        ("claim", "the state may be 'empty'"),
        (lambda belief: "claim", "the state may be 'empty'"),
        (lambda belief: "wait", "the policy takes 'wait'"),
        ({"full": "claim"}, "Add the key None"),
        ({None: "look", "full": "claim"}, "what to do when 'empty' is observed"),
        (pl.DataFrame({"observation": ["full"] * 2, "action": ["look", "leave"]}), "Keep one"),
    ],
)
def test_a_faulty_policy_is_refused(policy, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.evaluate(boxes(), policy, discount=0.9, seed=0)


def test_a_policy_that_needs_the_state_is_refused():
    hidden = tiger(discount=0.5)
    with pytest.raises(bm.BellmarkError, match="acts on the state, which is hidden"):
        bm.evaluate(hidden, bm.solve(hidden.mdp))


def test_the_environment_shows_only_observations():
    hidden = boxes(discount=0.9)
    env = bm.to_gymnasium(hidden)
    check_env(env, skip_render_check=True)
    for seed in range(8):
        observation, info = env.reset(seed=seed)
        assert (observation, info["action_mask"].tolist()) == (2, [1, 1, 0])
        observation, reward, *_, info = env.step(2)  # It is not on offer, so it looks.
        assert (reward, info["illegal_action"]) == (-1, True)
        assert info["action_mask"][2] == (hidden.observations[observation] == "full")
    played = bm.evaluate(env, bm.solve(hidden), discount=0.9, episodes=30, seed=0)
    assert set(played.returns) == {-1, 8}


def test_a_run_speaks_in_labels_is_scored_and_resumes_exactly(tmp_path):
    hidden = boxes(discount=0.9)
    whole = bm.learn(hidden, "q-learning", steps=2000, seed=0, checkpoints=2)
    bm.learn(hidden, "q-learning", steps=1000, seed=0, checkpoints=1, out=tmp_path / "run")
    run = bm.resume(tmp_path / "run", steps=2000)
    assert run.q(None) == whole.q(None)
    for each in run, bm.load(tmp_path / "run"):
        assert (each.policy(None), each.policy("full")) == ("look", "claim")
        assert each.q("full")["claim"] == pytest.approx(10, abs=0.1)
    metrics = assess(resolve_problem(hidden), run, 100)
    assert metrics["optimum"] == pytest.approx((1.25, 1.25), abs=1e-3)
    assert metrics["regret_bounds"][1] < 1


def test_a_learnt_policy_without_memory_is_exact_and_exported(tmp_path):
    hidden = solved_tiger().pomdp
    run = bm.learn(hidden, steps=3000, seed=0)
    bm.export(run, tmp_path / "policy.csv")
    # With only the last sound to go by, it is best never to open a door.
    assert bm.evaluate(hidden, run).mean == pytest.approx(-20)
    assert bm.evaluate(hidden, tmp_path / "policy.csv").mean == pytest.approx(-20)


def test_a_policy_that_was_trained_with_masks_is_given_them():
    class LastOnOffer(PointwisePolicy):
        needs_mask = True

        def __call__(self, observation, mask):
            return int(np.flatnonzero(mask)[-1])

    # Every action is always on offer, and opening a door blindly loses 45 on average.
    assert bm.evaluate(tiger(), LastOnOffer(), discount=0.5).mean == pytest.approx(-90)
    assert bm.evaluate(boxes(), LastOnOffer(), discount=0.5).mean == 0
    assert set(bm.evaluate(boxes(), LastOnOffer(), discount=0.5, episodes=20).returns) == {0}


def test_a_run_with_masks_is_exact_and_is_scored_along_its_curve(tmp_path):
    hidden = boxes(discount=0.9)
    run = bm.learn(hidden, "q-learning", steps=2000, seed=0, checkpoints=4)
    bm.export(run, tmp_path / "policy.csv")
    for policy in run, tmp_path / "policy.csv":
        assert bm.evaluate(hidden, policy).mean == pytest.approx(-1 + 0.9 * 0.25 * 10)
    assert run.curve["regret_bound"][-1] == pytest.approx(0, abs=1e-3)


def test_the_curve_bounds_the_loss_of_a_learner_without_memory():
    run = bm.learn(solved_tiger().pomdp, steps=3000, seed=0, checkpoints=3)
    bounds = run.curve["regret_bound"]
    assert bounds.min() >= TIGER + 20 - 1e-3
    assert bounds[-1] == pytest.approx(TIGER + 20, abs=2e-3)


@pytest.mark.parametrize("episodes", [None, 20])
def test_a_report_shows_the_regret(tmp_path, episodes):
    result = bm.evaluate(solved_tiger().pomdp, "listen", episodes=episodes)
    bm.report(result, tmp_path / "page.html")
    assert "39.37" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_rule_that_reads_an_impossible_state_is_told_what_to_write():
    with pytest.raises(KeyError, match=r"belief.get\('full', 0\)"):
        bm.evaluate(boxes(start_in="empty"), lambda belief: belief["full"], discount=0.5)
