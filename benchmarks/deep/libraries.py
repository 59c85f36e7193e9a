"""Each library behind one signature. Imports are inside, so that each pays only for its own.

A trainer calls `checkpoint(step, policy)` after the first round of updates to reach each multiple
of `interval`. The policy is greedy and takes a batch of observations, or has a `batch` that does.
"""

from functools import partial

_MOST_CHECKPOINTS = 1000


def bellmark(algorithm, environment, settings, seed, interval, checkpoint):
    import bellmark as bm

    bm.learn(
        environment,
        getattr(bm, algorithm.upper())(**settings),
        steps=interval * _MOST_CHECKPOINTS,
        seed=seed,
        checkpoints=_MOST_CHECKPOINTS,
        callback=lambda reached: checkpoint(reached.step, reached.policy),
    )


def bellmark_compiled(algorithm, environment, *others):
    from benchmarks.deep.simulators import SIMULATORS

    bellmark(algorithm, SIMULATORS[environment](), *others)


def baselines(package, algorithm, environment, settings, seed, interval, checkpoint):
    import numpy as np
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import VecNormalize

    settings = dict(settings)
    steps, env = settings.pop("steps"), make_vec_env(environment, settings.pop("copies", 1), seed)
    if normalises := settings.pop("normalise", False):
        env = VecNormalize(env, gamma=settings["gamma"])
    if deviation := settings.pop("noise", None):
        ones = np.ones(env.action_space.shape)
        settings["action_noise"] = NormalActionNoise(0 * ones, deviation * ones)
    if settings.pop("relu", False):
        relu = __import__("jax").nn.relu if package == "sbx" else __import__("torch").nn.ReLU
        settings["policy_kwargs"] = settings["policy_kwargs"] | dict(activation_fn=relu)
    module = __import__("sb3_contrib" if algorithm == "trpo" else package)
    model = getattr(module, algorithm.upper())("MlpPolicy", env, seed=seed, **settings)

    def policy(seen):
        return model.predict(env.normalize_obs(seen) if normalises else seen, deterministic=True)[0]

    class Checkpoints(BaseCallback):
        passed = 0

        def _on_rollout_start(self):
            if model.num_timesteps // interval > self.passed:
                self.passed = model.num_timesteps // interval
                checkpoint(model.num_timesteps, policy)

        def _on_step(self):
            return True

    model.learn(steps, Checkpoints())
    checkpoint(model.num_timesteps, policy)


def rejax(algorithm, environment, settings, seed, interval, checkpoint):
    """Run the inner loop of rejax's `train`, so that its own evaluation is never compiled."""
    import jax
    import jax.numpy as jnp
    from rejax import get_algo

    agent = get_algo(algorithm).create(env=environment, **settings)

    def advance(state, goal):
        return jax.lax.while_loop(lambda now: now.global_step < goal, agent.train_iteration, state)

    def greedy(network):  # `make_act` would sample.
        return {
            "ppo": lambda seen: network._action_dist(seen).mode(),
            "dqn": lambda seen: network(seen).argmax(axis=1),
            "td3": network,
            "sac": lambda seen: (
                network.action_loc
                + network.action_scale * jnp.tanh(network._action_dist(seen).mode())
            ),
        }[algorithm]

    @jax.jit
    def policy(state, seen):
        if agent.normalize_observations:
            seen = agent.normalize_obs(state.obs_rms_state, seen)
        if algorithm == "dqn":
            return greedy(agent.agent.bind(state.q_ts.params))(seen)
        return greedy(agent.actor.bind(state.actor_ts.params))(seen)

    state = jax.jit(agent.init_state)(jax.random.PRNGKey(seed))
    # Compiled ahead of time, or the first state's weak types would have it compiled twice.
    advance = jax.jit(advance).lower(state, interval).compile()
    for goal in range(interval, agent.total_timesteps + interval, interval):
        state = advance(state, goal)
        checkpoint(int(state.global_step), partial(policy, state))


TRAINERS = {
    "bellmark": bellmark,
    "bellmark, Simulator": bellmark_compiled,
    "rejax": rejax,
    "SBX": partial(baselines, "sbx"),
    "SB3": partial(baselines, "stable_baselines3"),
}
