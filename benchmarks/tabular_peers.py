"""Time the peers' Q-learning on Taxi, and print their steps a second as JSON.

`benchmarks.tabular` runs this in the peers' own environment, since they need NumPy 1.
"""

import json
import sys
import time

import gymnasium
import numpy as np


class Counted(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


def bettermdptools_rate(env_id, discount, step_size, exploration_rate):
    from bettermdptools.algorithms.rl import RL

    def run(env):
        began = time.perf_counter()
        RL(env).q_learning(
            gamma=discount,
            init_alpha=step_size,
            min_alpha=step_size,
            init_epsilon=exploration_rate,
            min_epsilon=exploration_rate,
            n_episodes=200,
            seed=0,
        )
        return time.perf_counter() - began

    # It gets the environment without Gymnasium's checking wrappers, which is the faster way.
    limit = gymnasium.spec(env_id).max_episode_steps
    env = Counted(gymnasium.wrappers.TimeLimit(gymnasium.make(env_id).unwrapped, limit))
    seconds = run(env)
    return env.steps / seconds


def mushroom_rate(env_id, discount, step_size, exploration_rate, steps=20_000):
    from mushroom_rl.algorithms.value import QLearning
    from mushroom_rl.core import Core
    from mushroom_rl.environments import FiniteMDP
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter

    env = gymnasium.make(env_id).unwrapped
    ending = env.observation_space.n
    transitions, rewards = np.zeros((2, ending + 1, env.action_space.n, ending + 1))
    for state, actions in env.P.items():
        for action, outcomes in actions.items():
            for probability, next_state, reward, done in outcomes:
                place = state, action, ending if done else next_state
                transitions[place] += probability
                rewards[place] = reward
    start = np.append(env.initial_state_distrib, 0)
    mdp = FiniteMDP(transitions, rewards, start, discount, horizon=200)
    agent = QLearning(mdp.info, EpsGreedy(Parameter(exploration_rate)), Parameter(step_size))
    began = time.perf_counter()
    Core(agent, mdp).learn(n_steps=steps, n_steps_per_fit=1, quiet=True)
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    settings = sys.argv[1], *map(float, sys.argv[2:])
    peers = {"bettermdptools": bettermdptools_rate, "MushroomRL": mushroom_rate}
    print(
        json.dumps({name: max(rate(*settings) for _ in range(3)) for name, rate in peers.items()})
    )
