"""Deep runs as a whole: evaluation, stopping, reproducibility, models and the cache."""

import subprocess
import sys
from functools import partial

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from threadpoolctl import threadpool_info, threadpool_limits

import bellmark as bm
from bellmark.core.learning.registry import algorithm_config, built_in_algorithms
from bellmark.deep.backend.programs import Program
from bellmark.deep.drivers import evaluation
from bellmark.envs.atari import preprocess_atari
from tests.deep.probes import LEFT, RIGHT, Corridor, Endless, Matching, actions_for, learnt

DEEP = built_in_algorithms("deep")
SPACE = actions_for("dqn")
matching = partial(Matching, SPACE)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def assert_same(first, second):
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_cartpole_is_balanced_on_the_defaults_and_learning_then_stops():
    run = bm.learn("CartPole-v1", bm.PPO(), steps=100_000, seed=0, target=475)
    assert run.steps < 50_000
    assert run.curve["score"][-1] >= 475 > run.curve["score"][:-1].max()
    assert bm.evaluate("CartPole-v1", run.policy, episodes=5, seed=1).mean > 400


def test_the_actor_pace_scales_the_step_of_the_actor_and_not_of_the_critic():
    def weights(step_size):
        config = bm.A2C(hidden=(), step_size=step_size, actor_pace=0.25, optimiser_epsilon=1e-12)
        return np.asarray(learnt("CartPole-v1", config, 128).state.train_state.acting_weights)

    # Adam's first step moves a weight by the learning rate. The actor is 4 x 2 and 2 biases.
    moved = np.abs(weights(0.1) - weights(0))
    assert moved[:14] == pytest.approx([0.025] * 10 + [0.1] * 4, rel=1e-3)


@pytest.mark.parametrize(("limit", "steps"), [(100, 1000), (600, 2400), (5000, 4000)])
def test_the_warm_up_for_continuous_actions_covers_four_episodes(limit, steps):
    problem = partial(gymnasium.make, "MountainCarContinuous-v0", max_episode_steps=limit)
    assert learnt(problem, "sac", 32, evaluation_episodes=2).state.settings.warm_up == steps


@pytest.mark.parametrize("algorithm", ["dqn", "ppo", "d4pg"])
def test_a_seed_fixes_the_result_whatever_the_evaluation_points(algorithm):
    problem = partial(Matching, actions_for(algorithm))
    plain = learnt(problem, algorithm, 2048).state.train_state
    watched = learnt(
        problem, algorithm, 2048, checkpoints=7, evaluation_episodes=3
    ).state.train_state
    assert_same(plain, watched)
    other = learnt(problem, algorithm, 2048, seed=1).state.train_state
    assert not np.array_equal(plain.acting_weights, other.acting_weights)


def test_a_compiled_run_that_is_continued_equals_an_uninterrupted_one():
    whole, half = (learnt(Corridor(SPACE), "dqn", steps) for steps in (4096, 2048))
    before = half.q(LEFT)
    both = bm.learn(Corridor(SPACE), half, steps=2048, checkpoints=1)
    assert_same(whole.state.train_state, both.state.train_state)
    assert both.columns["step"].tolist() == [2048, 4096]
    assert half.q(LEFT) == before


def test_a_callback_sees_fixed_policies_and_can_stop():
    seen = []

    def watch(checkpoint):
        seen.append((checkpoint, checkpoint.policy.q(LEFT)))
        return checkpoint.step >= 2048

    run = learnt(matching, "dqn", 10_240, checkpoints=10, callback=watch)
    assert (
        [checkpoint.step for checkpoint, _ in seen] == [1024, 2048] == run.curve["step"].to_list()
    )
    assert all(checkpoint.policy.q(LEFT) == values for checkpoint, values in seen)


def test_evaluation_is_not_biased_to_short_episodes():
    class Uneven(Endless):
        def outcome(self, action):
            return -1, 1.0, self.time == self.length, False

    kinds = [type("Copy", (Uneven,), {"length": length}) for length in (1, 99)]
    copies = gymnasium.vector.SyncVectorEnv([partial(kind, SPACE) for kind in kinds])
    assert learnt(copies, "dqn", 1, evaluation_episodes=6).columns["score"] == [50]


def test_an_evaluation_that_never_ends_is_capped_and_reported(monkeypatch):
    class Eternal(Endless):
        def outcome(self, action):
            return -1, 1.0, False, False

    monkeypatch.setattr(evaluation, "MAX_EPISODE_STEPS", 70)
    columns = learnt(Eternal(SPACE), "dqn", 1, evaluation_episodes=2).columns
    assert (columns["score"], columns["unfinished"]) == ([70], [2])


def test_learning_stops_at_the_first_reward_or_loss_that_is_not_finite():
    with pytest.raises(bm.BellmarkError, match=r"stopped at step 16\. The reward is nan"):
        learnt(partial(type("Broken", (Matching,), {"size": np.nan}), SPACE), "ppo")
    for problem in matching, Corridor(SPACE):
        with pytest.raises(bm.BellmarkError, match=r"step 1,024: .*loss.* not finite"):
            learnt(problem, bm.DQN(step_size=1e30))


def test_a_simulator_that_branches_in_python_gets_a_clear_error():
    class Branching(Corridor):
        def step(self, xp, state, action, random):
            return state, 1.0 if action > 5 else 0.0, True

    with pytest.raises(bm.BellmarkError, match=r"xp\.where"):
        learnt(Branching(SPACE), "ppo")


class Odometer(bm.Simulator):
    """It counts its steps, answers in lists, and allows one action until it has taken 20."""

    observation_space, action_space = Box(-99, 99, (2,)), Discrete(2)

    def reset(self, xp, random):
        return xp.zeros(2)

    def step(self, xp, state, action, random):
        return state + 1 + 0 * random.normal(size=self.action_space.n), 1.0 * action, False

    def observe(self, xp, state):
        return [state[0], -state[1]]

    def action_mask(self, xp, state):
        return [state[0] < 20, False]


def test_a_simulator_may_return_lists_and_is_stopped_by_an_empty_mask():
    config = bm.DQN(copies=4, round_steps=64, hidden=(4,), capacity=64, double=False, lookahead=1)
    stored = learnt(Odometer(), config, 64).state.train_state.state.replay_state.transitions
    assert stored.observation.continuous.tolist() == [[t, -t] for t in range(16) for _ in range(4)]
    assert not np.any(stored.action)
    with pytest.raises(bm.BellmarkError, match=r"step 128: .*allows no action"):
        learnt(Odometer(), config, 1000)


def edited(state):
    state[0] = 1
    return state


@pytest.mark.parametrize(
    ("start", "move", "message"),
    [
        (np.zeros(2, int), lambda state, _: state + 0.5, "int32 .* from reset, but float32"),
        (np.zeros(2), lambda state, _: state[None], r"shape \(1, 2\) from step"),
        (np.zeros(2), lambda state, _: [*state], "another kind of state"),
        (np.zeros(2), lambda state, random: state + random.choice(2), r"random\.choice"),
        (np.zeros(2), lambda state, _: edited(state), "edit no array in place"),
    ],
)
def test_a_step_that_changes_the_structure_of_the_state_is_refused(start, move, message):
    class Faulty(Odometer):
        def reset(self, xp, random):
            return xp.array(start)

        def step(self, xp, state, action, random):
            return move(state, random), 0.0, False

    with pytest.raises(bm.BellmarkError, match=message):
        learnt(Faulty(), "a2c")


def machine(**objective):
    def outcomes(wear, action):  # in costs
        if action == "replace":
            yield 1, 0, 3
        else:
            yield 0.25, wear, wear**2
            yield 0.75, wear + 1, wear**2

    def actions(wear):
        return ["replace"] if wear == 3 else ["keep", "replace"]

    return bm.from_function(outcomes, actions=actions, start=0, minimize=True, **objective)


def test_on_a_model_the_curve_holds_exact_regret():
    model = machine(discount=0.9)
    best, policies = bm.solve(model), []
    run = bm.learn(
        model,
        "dqn",
        steps=20_000,
        seed=0,
        checkpoints=40,
        callback=lambda c: policies.append(c.policy),
    )
    regrets = [bm.evaluate(model, policy).regret for policy in policies]
    assert run.curve["regret"].to_list() == pytest.approx(regrets, abs=1e-5)
    assert regrets[-1] == 0
    assert run.q(1) == pytest.approx(best.q(1), rel=0.03)
    assert list(run.q(3)) == ["replace"]
    assert bm.learn(model, "dqn", steps=20_000, seed=0, target=best.value(0) + 0.01).steps < 20_000


def test_many_seeds_train_in_parallel_beside_a_tabular_algorithm(monkeypatch):
    monkeypatch.setattr("bellmark.training.comparison.scheduling._MIN_JOBS", 1)
    comparison = bm.compare(
        machine(horizon=3), ["a2c", "q-learning"], steps=8_000, seeds=4, checkpoints=80
    )
    results = comparison.results["a2c"]
    assert results["regret"].shape == (4, 80)
    assert results["regret"][:, -1].max() < 0.3
    assert len({tuple(row) for row in results["mean_reward"]}) == 4


def test_the_user_may_supply_the_network():
    class Linear(bm.Network):
        def init(self, random, example, outputs):
            return {"weights": np.zeros((example.vector.shape[1], outputs)), "squash": jax.nn.tanh}

        def apply(self, xp, parameters, features):
            return parameters["squash"](features.vector) @ parameters["weights"]

    run = learnt(matching, "dqn", 3_000, network=Linear())
    assert run.policy.batch([LEFT, RIGHT, RIGHT]).tolist() == [5, 7, 7]
    assert run.state.train_state.acting_weights.size == 4


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("pppo", {}, "Did you mean 'ppo'"),
        ("ppo:hidden=64x0", {}, "hidden is 0"),
        ("ppo", {"network": object()}, r"bellmark\.Network"),
        ("ppo", {"target": "high"}, "target is 'high'"),
        ("ppo:copies=4", {}, "already made"),
        ("a2c:shared=true,actor_pace=0.5", {}, "one learning rate"),
        ("d4pg:lowest_value=0", {}, "both"),
        ("q-learning", {"network": object()}, "takes no network"),
    ],
)
def test_bad_arguments_are_refused(algorithm, options, message):
    with pytest.raises(bm.BellmarkError, match=message):
        learnt(matching(), algorithm, **options)


def test_a_function_that_returns_the_same_environment_is_refused():
    only = matching()
    with pytest.raises(bm.BellmarkError, match="same environment twice"):
        learnt(lambda: gymnasium.Wrapper(only), "ppo")


def test_a_mask_that_allows_nothing_at_a_later_reset_is_refused():
    class Jammed(Matching):
        resets = 0

        def reset(self, **keywords):
            self.resets += 1
            return super().reset(**keywords)[0], {"action_mask": [self.resets < 4] * 3}

    with pytest.raises(bm.BellmarkError, match="allows no action"):
        learnt(partial(Jammed, SPACE), "ppo")


def test_a_cached_program_is_not_reused_once_a_large_constant_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("BELLMARK_CACHE_DIR", str(tmp_path))
    for middle in 1, 2:
        table = np.arange(100_000, dtype=np.float32)
        table[50_000] = middle
        program = Program(partial(jax.numpy.take, table))
        assert program(np, np.int32(50_000)) == middle


def test_configs_are_known_by_name_and_read_back_from_text():
    assert [algorithm_config(config.name) for config in DEEP] == [config() for config in DEEP]
    assert str(bm.PPO(hidden=[32, 16], preset="paper")) == "ppo:preset=paper,hidden=32x16"


def test_a_second_run_compiles_nothing_and_no_global_setting_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("BELLMARK_CACHE_DIR", str(tmp_path))
    code = """
import sys, jax, bellmark as bm
events, before = [], dict(jax.config.values)
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
run = bm.learn("CartPole-v1", "a2c", steps=500, seed=0)
assert before == jax.config.values and not {"numba", "polars", "scipy"} & set(sys.modules)
print(sum("backend_compile" in name for name in events), run.value([0, 0, 0, 0]))
"""
    (cold, first), (warm, second) = python(code).split(), python(code).split()
    assert (cold, warm, first) == ("1", "0", second)
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert python(code).split() == [cold, first]


def test_without_the_extra_the_error_gives_the_command():
    code = """
import sys, bellmark as bm
sys.modules["jax"] = sys.modules["optax"] = None
try:
    bm.learn("CartPole-v1", bm.PPO(), steps=1)
except bm.BellmarkError as error:
    print(error)
"""
    assert '-m pip install "bellmark[deep]"' in python(code)


def test_atari_is_learnt_from_preprocessed_pixels():
    pytest.importorskip("ale_py")
    run = learnt("ALE/Pong-v5", bm.DQN(copies=2, round_steps=16, warm_up=32, batch_size=4), 48)
    (frames,) = run.state.train_state.state.replay_state.frames
    assert (frames.pool.shape[1:], frames.pool.dtype, frames.count[0]) == ((84, 84), np.uint8, 50)
    assert bm.evaluate("ALE/Pong-v5", run.policy, episodes=1, max_steps=5, seed=0).mean == 0


def test_a_limit_on_an_atari_game_still_counts_steps_and_not_frames():
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    game = preprocess_atari(gymnasium.make("ALE/Pong-v5", max_episode_steps=8))
    game.reset(seed=0)
    assert [game.step(0)[3] for _ in range(8)] == [False] * 7 + [True]


def test_blas_has_one_thread_during_rollouts_and_is_restored_afterwards():
    def threads():
        return {found["num_threads"] for found in threadpool_info() if "numpy" in found["filepath"]}

    class Watching(Endless):
        def outcome(self, action):
            during.append(threads())
            return super().outcome(action)

    during = []
    with threadpool_limits(2, "blas"):
        before = threads()
        learnt(Watching(SPACE), "dqn:round_steps=2", 1)
        assert threads() == before
    assert during == [{1 for _ in before}] * 2
