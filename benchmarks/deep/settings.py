"""The tasks, and each library's settings for them.

Stable-Baselines3 and SBX use the tuned settings of RL Baselines3 Zoo 2.9.2 (hyperparams/), as SBX
recommends. rejax uses those in configs/gymnax/ of its repository. SBX has no TRPO. rejax has no
TRPO or DDPG, and neither LunarLander nor MuJoCo. Zoo's MuJoCo settings are for earlier versions of
the same environments.
"""

from math import inf
from typing import NamedTuple


class Goal(NamedTuple):
    target: float
    interval: int  # steps between scores
    best_reward: float  # No step pays more.


GOALS = {
    "CartPole-v1": Goal(475, 1024, 1),
    "Acrobot-v1": Goal(-100, 2048, 0),
    "LunarLander-v3": Goal(200, 16_384, inf),
    "Pendulum-v1": Goal(-200, 256, 0),
    "InvertedDoublePendulum-v5": Goal(9100, 2048, 10),
    "Hopper-v5": Goal(700, 4096, inf),
    "Walker2d-v5": Goal(300, 512, inf),
    "HalfCheetah-v5": Goal(250, 1024, inf),
}

# fmt: off
_ZOO_DETERMINISTIC = dict(
    steps=20_000, gamma=0.98, buffer_size=200_000, learning_starts=10_000, noise=0.1,
    gradient_steps=1, train_freq=1, learning_rate=1e-3, policy_kwargs=dict(net_arch=[400, 300]),
)
ZOO = {
    "ppo:CartPole-v1": dict(
        steps=100_000, copies=8, n_steps=32, batch_size=256, gae_lambda=0.8, gamma=0.98,
        n_epochs=20, ent_coef=0.0, learning_rate=lambda left: 1e-3 * left,
        clip_range=lambda left: 0.2 * left,
    ),
    "trpo:CartPole-v1": dict(
        steps=100_000, copies=2, n_steps=512, batch_size=512, cg_damping=1e-3, gae_lambda=0.98,
        gamma=0.99, learning_rate=1e-3, n_critic_updates=20,
    ),
    "dqn:CartPole-v1": dict(
        steps=50_000, learning_rate=2.3e-3, batch_size=64, buffer_size=100_000,
        learning_starts=1000, gamma=0.99, target_update_interval=10, train_freq=256,
        gradient_steps=128, exploration_fraction=0.16, exploration_final_eps=0.04,
        policy_kwargs=dict(net_arch=[256, 256]),
    ),
    "ppo:Acrobot-v1": dict(
        steps=1_000_000, copies=16, normalise=True, n_steps=256, gae_lambda=0.94, gamma=0.99,
        n_epochs=4, ent_coef=0.0,
    ),
    "dqn:Acrobot-v1": dict(
        steps=100_000, learning_rate=6.3e-4, batch_size=128, buffer_size=50_000, learning_starts=0,
        gamma=0.99, target_update_interval=250, train_freq=4, gradient_steps=-1,
        exploration_fraction=0.12, exploration_final_eps=0.1,
        policy_kwargs=dict(net_arch=[256, 256]),
    ),
    "sac:Pendulum-v1": dict(steps=20_000, learning_rate=1e-3),
    "td3:Pendulum-v1": _ZOO_DETERMINISTIC,
    "ddpg:Pendulum-v1": _ZOO_DETERMINISTIC,
    "ppo:LunarLander-v3": dict(
        steps=1_000_000, copies=16, n_steps=1024, batch_size=64, gae_lambda=0.98, gamma=0.999,
        n_epochs=4, ent_coef=0.01,
    ),
    "ppo:InvertedDoublePendulum-v5": dict(
        steps=1_000_000, normalise=True, n_steps=128, batch_size=512, gamma=0.98, gae_lambda=0.8,
        learning_rate=0.000155454, ent_coef=1.05057e-6, clip_range=0.4, n_epochs=10,
        max_grad_norm=0.5, vf_coef=0.695929,
    ),
    "ppo:Hopper-v5": dict(
        steps=1_000_000, normalise=True, n_steps=512, batch_size=32, gamma=0.999, gae_lambda=0.99,
        learning_rate=9.80828e-5, ent_coef=0.00229519, clip_range=0.2, n_epochs=5,
        max_grad_norm=0.7, vf_coef=0.835671, relu=True,
        policy_kwargs=dict(log_std_init=-2, ortho_init=False, net_arch=[256, 256]),
    ),
    "sac:Walker2d-v5": dict(steps=1_000_000, learning_starts=10_000),
    "td3:HalfCheetah-v5": dict(
        steps=1_000_000, learning_starts=10_000, noise=0.1, train_freq=1, gradient_steps=1,
        learning_rate=1e-3, batch_size=256, policy_kwargs=dict(net_arch=[400, 300]),
    ),
}

_SWISH = dict(activation="swish")
_REJAX_PPO = dict(
    total_timesteps=100_000, agent_kwargs=dict(activation="tanh"), num_envs=5, num_steps=100,
    num_epochs=5, num_minibatches=5, learning_rate=7.5e-4, max_grad_norm=0.5, gamma=0.99,
    gae_lambda=0.95, clip_eps=0.2, ent_coef=0.01, vf_coef=0.5,
)
_REJAX_DQN = dict(
    total_timesteps=100_000, agent="DuelingQNetwork", agent_kwargs=_SWISH, num_envs=10,
    batch_size=100, max_grad_norm=10, learning_rate=1e-3, num_epochs=5, eps_start=1, eps_end=0.05,
    exploration_fraction=0.5, gamma=0.99, ddqn=True,
)
_REJAX_PENDULUM = dict(
    total_timesteps=10_000, num_envs=1, buffer_size=10_000, num_epochs=1, gamma=0.99,
    normalize_observations=True,
)
REJAX = {
    "ppo:CartPole-v1": _REJAX_PPO,
    "dqn:CartPole-v1": _REJAX_DQN | dict(buffer_size=50_000, fill_buffer=5000, polyak=0.98),
    "ppo:Acrobot-v1": _REJAX_PPO | dict(normalize_observations=True),
    "dqn:Acrobot-v1": _REJAX_DQN | dict(
        buffer_size=10_000, fill_buffer=1000, target_update_freq=200,
    ),
    "sac:Pendulum-v1": _REJAX_PENDULUM | dict(
        agent_kwargs=_SWISH, fill_buffer=256, batch_size=256, learning_rate=0.01, polyak=0.98,
    ),
    "td3:Pendulum-v1": _REJAX_PENDULUM | dict(
        actor_kwargs=_SWISH, critic_kwargs={**_SWISH}, fill_buffer=1000, batch_size=100,
        learning_rate=1e-3, polyak=0.95, max_grad_norm=100, exploration_noise=0.3,
        target_noise=0.2, target_noise_clip=0.5, policy_delay=2,
    ),
}
# fmt: on

TUNED = {
    "bellmark": {task: {} for task in ZOO},
    "rejax": REJAX,
    "SBX": {task: settings for task, settings in ZOO.items() if not task.startswith("trpo")},
    "SB3": ZOO,
}
# The peer to run first, where that is not the first in `TUNED`. A wrong guess costs only time.
LIKELY_FASTEST = {"ppo:CartPole-v1": "SB3", "ppo:LunarLander-v3": "SB3"}


class Work(NamedTuple):
    """Settings that every library can be given. Each round is `length` steps of each copy."""

    copies: int
    length: int
    updates: int  # in a round
    batch_size: int
    width: int  # of both hidden layers
    interval: int  # steps between looks at the clock


SAME_WORK = {
    "ppo:CartPole-v1": Work(8, 128, 16, 256, 64, interval=4096),
    "dqn:CartPole-v1": Work(8, 1, 2, 64, 64, interval=2048),
    "td3:Pendulum-v1": Work(4, 1, 4, 128, 64, interval=512),
    "sac:Pendulum-v1": Work(1, 1, 1, 256, 256, interval=128),
}
WARM_UP, _CAPACITY, _ENDLESS = 100, 50_000, 10**9


def identical(library: str, task: str) -> dict:
    """Return the task's `Work` in the library's own words."""
    copies, length, updates, batch_size, width, _ = SAME_WORK[task]
    algorithm, hidden, steps = task.split(":")[0], [width, width], copies * length
    epochs = updates * batch_size // steps
    if library.startswith("bellmark"):
        shared = dict(copies=copies, round_steps=steps, batch_size=batch_size, hidden=tuple(hidden))
        shared |= dict(normalise_observations=False, normalise_returns=False)
        if algorithm == "ppo":
            return shared | dict(epochs=epochs, activation="tanh")
        shared |= dict(updates_per_step=updates / steps, warm_up=WARM_UP, capacity=_CAPACITY)
        shared |= dict(lookahead=1, layer_norm=False, activation="relu")
        return shared | (dict(double=False, duelling=False) if algorithm == "dqn" else {})
    if library == "rejax":
        shared = dict(total_timesteps=_ENDLESS, num_envs=copies)
        if algorithm == "ppo":
            shared |= dict(num_steps=length, num_epochs=epochs, num_minibatches=updates // epochs)
            return shared | dict(agent_kwargs=dict(activation="tanh"))
        shared |= dict(num_epochs=updates, batch_size=batch_size)
        shared |= dict(fill_buffer=WARM_UP, buffer_size=_CAPACITY)
        relu = dict(activation="relu")
        own = dict(  # Only SAC's width can be set. The others' is 64.
            dqn=dict(agent_kwargs=relu, ddqn=False, eps_start=0.05),
            td3=dict(actor_kwargs=relu, critic_kwargs=dict(relu)),
            sac=dict(agent_kwargs=relu, hidden_layer_sizes=hidden),
        )
        return shared | own[algorithm]
    shared = dict(steps=_ENDLESS, copies=copies, batch_size=batch_size)
    shared |= dict(policy_kwargs=dict(net_arch=hidden))
    if algorithm == "ppo":
        return shared | dict(n_steps=length, n_epochs=epochs)
    shared |= dict(train_freq=length, gradient_steps=updates)
    shared |= dict(learning_starts=WARM_UP, buffer_size=_CAPACITY)
    return shared | (dict(exploration_initial_eps=0.05) if algorithm == "dqn" else {})
