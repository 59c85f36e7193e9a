"""PettingZoo's agents, as copies that share one policy."""

import threading
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import bellmark as bm
from bellmark.envs.multi_agent import MultiAgentEnv
from bellmark.envs.snapshots.state import capture_state, make_resumable, restore_state
from tests.deep.probes import LEFT, RIGHT
from tests.store.stopping import assert_same, broken

pettingzoo = pytest.importorskip("pettingzoo")
conversions = pytest.importorskip("pettingzoo.utils.conversions")


class Shifts(pettingzoo.ParallelEnv):
    """Each step pays the action taken, but one of the three actions is forbidden.

    Ann works step 0 and terminates. Bob works steps 0 to 2 and is truncated. Cy joins for step 2,
    and terminates. Di never comes. Bob sees RIGHT, and the others LEFT.
    """

    metadata = {"name": "shifts"}  # noqa: RUF012
    render_mode = None

    def __init__(self, holds_engine=False):
        self.possible_agents = ["ann", "bob", "cy", "di"]
        self.engine = threading.Lock() if holds_engine else None

    def observation_space(self, agent):
        return Box(-1, 1, (1,))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.rng, self.time, self.agents = np.random.default_rng(seed), 0, ["ann", "bob"]
        return self.show(self.agents)

    def step(self, actions):
        assert [*actions] == self.agents
        assert all(self.masks[agent][action] for agent, action in actions.items())
        self.time += 1
        self.agents = {1: ["bob"], 2: ["bob", "cy"], 3: []}[self.time]
        named = sorted({*actions, *self.agents})
        observations, infos = self.show(named)
        rewards = {agent: actions.get(agent, 100) for agent in named}
        ends = {agent: agent != "bob" and agent not in self.agents for agent in named}
        return (
            observations,
            rewards,
            ends,
            {it: self.time == 3 and it == "bob" for it in named},
            infos,
        )

    def show(self, agents):
        self.masks = {agent: np.array([self.rng.random() < 0.5, True, False]) for agent in agents}
        infos = {agent: {"action_mask": self.masks[agent], "time": self.time} for agent in agents}
        return {agent: RIGHT if agent == "bob" else LEFT for agent in agents}, infos


def test_agents_that_leave_and_join_learn_their_own_values():
    options = dict(steps=8_000, seed=0, discount=0.5, checkpoints=2, evaluation_episodes=2)
    run = bm.learn(Shifts, bm.DQN(copies=6), **options)
    assert run.state.settings.copies == 8
    mask = [True, True, False]
    assert run.q(LEFT, mask=mask) == pytest.approx({0: 0, 1: 1}, abs=0.05)
    assert run.q(RIGHT, mask=mask) == pytest.approx({0: 1, 1: 2}, abs=0.05)  # 1 / (1 - 0.5)
    assert run.curve["score"][-1] == pytest.approx((1 + 3 + 1) / 3)
    assert run.curve["time"][-1] == pytest.approx((1 + 3 + 3) / 3, abs=0.01)


def test_evaluation_is_the_mean_return_of_the_agents_that_took_part():
    found = bm.evaluate(Shifts(), lambda seen: 1, episodes=3, seed=0)
    assert found.returns == pytest.approx([5 / 3] * 3)
    discounted = bm.evaluate(Shifts, lambda seen, mask: np.flatnonzero(mask)[-1], discount=0.5)
    assert discounted.mean == pytest.approx((2 + 0.5 + 0.25 * 2) / 3)


@pytest.mark.parametrize("holds_engine", [False, True])
def test_a_run_resumes_in_mid_episode(holds_engine, tmp_path, caplog):
    make, options = partial(Shifts, holds_engine), dict(steps=3_000, seed=0, discount=0.5)
    broken(make, "ppo", tmp_path, at=1_500, **options)
    assert_same(bm.resume(tmp_path, problem=make), bm.learn(make, None, **options))
    assert "start again" not in caplog.text


def test_an_environment_that_takes_turns_inside_is_replayed_in_its_second_episode():
    def started(seed):
        inner = conversions.aec_to_parallel_wrapper(conversions.parallel_to_aec(Shifts(True)))
        env = make_resumable(MultiAgentEnv(inner))
        env.reset(seed=seed)
        return env

    saved, fresh = started(0), started(1)
    saved.step({0: 1, 1: 1})
    saved.reset()
    assert restore_state(fresh, capture_state(saved))
    assert fresh.np_random.random() == saved.np_random.random()


def test_an_instance_is_compared_and_a_time_limit_truncates_every_agent():
    quiet = bm.DQN(warm_up=10_000)
    options = dict(steps=512, seeds=2, checkpoints=1, discount=0.5)
    frame = bm.compare(Shifts(), [quiet], episode_steps=1, **options).to_frame()
    assert frame["mean_return"][0] == pytest.approx(0.75, abs=0.2)  # Random actions pay 3/4.
    run = bm.learn(Shifts(), quiet, steps=512, seed=0, episode_steps=1, discount=0.5)
    assert (run.state.settings.copies, run.curve["episodes"][-1]) == (4, 256)


def test_an_aec_environment_is_converted_only_if_it_says_that_is_safe():
    assert bm.evaluate(conversions.parallel_to_aec(Shifts()), lambda seen: 1).mean == pytest.approx(
        5 / 3
    )
    with pytest.raises(bm.BellmarkError, match=r"take turns.*parallel_env\(\)"):
        bm.learn(pettingzoo.AECEnv, "ppo", steps=10, discount=0.5)


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        ("reset", lambda given: given[0], r"reset of shifts returned \{'ann'"),
        ("step", lambda given: given[:4], "terminations, truncations, infos"),
        ("step", lambda given: (given[0], 1.5, *given[2:]), "1.5 as the rewards"),
    ],
)
def test_another_interface_is_explained(method, change, message):
    usual = getattr(env := Shifts(), method)
    setattr(env, method, lambda *given, **named: change(usual(*given, **named)))
    with pytest.raises(bm.BellmarkError, match=message):
        bm.evaluate(env, lambda seen: 1)


def test_what_cannot_share_a_policy_is_refused():
    class Uneven(Shifts):
        def action_space(self, agent):
            return Discrete(len(agent))

    with pytest.raises(bm.BellmarkError, match=r"'cy' has Discrete\(2\).*pad_action_space_v0"):
        bm.learn(Uneven, "ppo", steps=10, discount=0.5)
    with pytest.raises(bm.BellmarkError, match="not one for each"):
        bm.evaluate(Shifts, dict.fromkeys(Shifts().possible_agents, lambda seen: 1))
    with pytest.raises(bm.BellmarkError, match="only with evaluate and the deep algorithms"):
        bm.learn(Shifts, "q-learning", steps=10, discount=0.5)
    with pytest.raises(bm.BellmarkError, match=r"goal environment, but .* has several agents"):
        bm.learn(Shifts, "dqn:hindsight=true", steps=10, discount=0.5)


def test_several_agents_are_not_recorded_as_one():
    with pytest.raises(bm.BellmarkError, match="is a PettingZoo environment"):
        bm.Dataset.record(Shifts, lambda _: 0, steps=5)
