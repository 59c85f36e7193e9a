"""Can a controller learnt from the operators' log take over a tank, and then improve on the job?

The tank, its operators and so their log are made up. This needs the `deep` extra.
"""

import numpy as np
from gymnasium.spaces import Box

import bellmark as bm


class Tank(bm.Simulator):
    """The level, the outflow and the valve are all measured from their set points."""

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-2, 2, (1,))
    max_steps = 60  # An episode is an hour.

    def reset(self, xp, random):
        return random.normal(0, 0.5, size=2)

    def step(self, xp, state, action, random):
        (level, outflow), (valve,) = state, action
        cost = level**2 + 0.5 * valve**2
        level = 0.9 * level + 0.5 * (valve - outflow)
        outflow = 0.8 * outflow + random.normal(0, 0.3)
        return xp.stack([level, outflow]), -cost, False


def operator(state):
    """Correct the level gently and unevenly, and ignore the outflow."""
    return np.clip([-0.3 * state[0] + rng.normal(0, 0.3)], -2, 2)


tank, rng = Tank(), np.random.default_rng(0)
log = bm.Dataset.record(tank, operator, episodes=100, seed=0)

# Learn from the log, and judge the result by the log, before anything touches the tank.
offline = bm.learn(log, "iql", steps=2_000, discount=0.95, seed=0)
estimate = bm.evaluate(log, offline)
print(estimate)

# Go on learning in the one tank, with little exploration. To compare, also start from nothing.
options = {"steps": 30_000, "discount": 0.95, "seed": 0}
online = bm.learn(tank, bm.PPO(copies=1, initial_deviation=0.1), initial=offline, **options)
scratch = bm.learn(tank, bm.PPO(copies=1), **options)

policies = {"Operators": operator, "Offline": offline, "Online": online, "From nothing": scratch}
tested = {name: bm.evaluate(tank, it, episodes=200, seed=1) for name, it in policies.items()}
for name, result in tested.items():
    print(f"{name}: an hour costs {-result.mean:.1f} ± {np.ptp(result.interval) / 2:.1f}.")

runs = {"from the log": online, "from nothing": scratch}
for name, run in runs.items():
    costs = -run.curve["mean_return"]
    print(f"While learning {name}: {costs.mean():.1f} on average, and {costs.max():.1f} at worst.")

figure = bm.plot(runs)
figure.axes[0].axhline(estimate.logged_return, color="grey", linestyle=":")
figure.axes[0].set(xlabel="minutes online", ylabel="return of an hour (dotted: the operators')")
figure.savefig("controller.png")
