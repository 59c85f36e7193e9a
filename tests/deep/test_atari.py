"""Atari games, however they are named and wrapped."""

import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import MaxAndSkipObservation

import bellmark as bm
from bellmark.envs.atari import make_atari_vector, preprocess_atari
from tests.deep.probes import Endless, learnt

gymnasium.register_envs(pytest.importorskip("ale_py"))
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


def test_an_id_with_no_sign_of_atari_is_found_in_a_new_process():
    code = "import bellmark as bm; bm.evaluate('Pong-v4', lambda _: 0, episodes=1, max_steps=2)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make("Pong-v4"),
        lambda: gymnasium.make("PongNoFrameskip-v4"),
        lambda: gymnasium.make("ale_py:ALE/Pong-v5"),
        lambda: gymnasium.make("ALE/Backgammon-v5"),  # It has no action that does nothing.
        lambda: gymnasium.make("ALE/Pong-v5", continuous=True),
        lambda: MaxAndSkipObservation(gymnasium.make("PongNoFrameskip-v4"), 4),
    ],
)
def test_a_step_is_four_frames(make):
    game = preprocess_atari(make())
    screens, before = game.reset(seed=0)
    after = game.step(game.action_space.sample())[-1]
    assert screens.shape == (4, 84, 84)
    assert after["episode_frame_number"] - before["episode_frame_number"] == 4


@pytest.mark.parametrize("is_vector", [False, True])
def test_the_papers_dqn_learns_by_lives_and_scores_whole_games(is_vector):
    def breakout():
        options = {"obs_type": "ram", "frameskip": 16}
        if is_vector:
            return gymnasium.make_vec("ALE/Breakout-v5", 1, "sync", **options)
        return gymnasium.make("ALE/Breakout-v5", **options)

    run = learnt(breakout, bm.DQN(preset="paper", capacity=400, warm_up=1000), 400)
    settings, stored = run.state.settings, run.state.train_state.state.replay_state.transitions
    assert settings.target_interval / settings.updates_per_step == 10_000
    # A game has five lives, and only its first step has none before it.
    starts = np.flatnonzero((stored.elapsed == 0) & stored.valid)
    assert stored.terminated[: starts[1]].sum() == 5
    assert run.curve["episodes"][-1] in (len(starts) - 1, len(starts))


def test_an_n_step_return_stops_at_a_lost_life():
    class Mortal(Endless):
        """Every step pays 1 and costs a life."""

        lives = 10**6

        def step(self, action):
            observation, _, terminated, truncated, _ = super().step(action)
            self.lives -= 1
            return observation, 1.0, terminated, truncated, {"lives": self.lives}

    games = gymnasium.vector.SyncVectorEnv([lambda: Mortal(Discrete(2))] * 4)
    run = learnt(games, bm.DQN(terminal_on_life_loss=True, lookahead=5), 5000)
    assert run.value(games.envs[0].reset()[0]) == pytest.approx(1, abs=0.1)


def test_the_vector_environment_shows_what_a_single_game_does(monkeypatch):
    monkeypatch.setattr("bellmark.envs.atari._MAX_NOOPS", 0)
    name = "BreakoutNoFrameskip-v4"  # It has no sticky actions, so both play the same games.
    games, game = make_atari_vector(gymnasium.spec(name), 1), preprocess_atari(gymnasium.make(name))
    rng, rewards = np.random.default_rng(0), []
    np.testing.assert_array_equal(games.reset(seed=0)[0][0], game.reset(seed=0)[0])
    for _ in range(2):
        has_ended = False
        while not has_ended:
            action = rng.integers(4, size=1)
            (stack,), (reward,), (has_ended,), _, _ = games.step(action)
            expected = game.step(action[0])
            assert (reward, has_ended) == expected[1:3]
            assert has_ended or np.array_equal(stack, expected[0])
            rewards.append(reward)
        np.testing.assert_array_equal(games.step(action)[0][0], game.reset()[0])
    assert sum(rewards) > 0


def test_a_game_registered_with_other_options_is_not_vectorised_by_ale():
    spec = gymnasium.spec("ALE/Pong-v5")
    assert make_atari_vector(replace(spec, kwargs=spec.kwargs | {"difficulty": 1}), 8) is None


def test_a_vector_of_games_must_step_them_all():
    games = gymnasium.make_vec("ALE/Pong-v5", 2, batch_size=1, num_threads=1)
    with pytest.raises(bm.BellmarkError, match=r"steps 1 of its 2 games.*without batch_size"):
        bm.learn(games, "dqn", steps=10, discount=0.9)


def test_the_vectors_time_limit_counts_frames_as_a_single_games_does():
    spec = gymnasium.spec("ALE/Pong-v5")
    games = make_atari_vector(
        replace(spec, kwargs=spec.kwargs | {"max_num_frames_per_episode": 80}), 1
    )
    games.reset(seed=0)
    ends = [games.step(np.zeros(1, np.int64))[3].item() for _ in range(20)]
    assert 80 - 30 <= 4 * (ends.index(True) + 1) <= 80  # The no-ops may count.
