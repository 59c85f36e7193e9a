"""Gymnasium's CartPole and Pendulum as simulators, to set beside rejax's compiled problems."""

import math

from gymnasium.spaces import Box, Discrete

import bellmark as bm


class CartPole(bm.Simulator):
    observation_space = Box(-math.inf, math.inf, (4,))
    action_space = Discrete(2)
    max_steps = 500

    def reset(self, xp, random):
        return random.uniform(-0.05, 0.05, size=4)

    def step(self, xp, state, action, random):
        _, speed, angle, spin = state
        sine, cosine = xp.sin(angle), xp.cos(angle)
        push = (20.0 * action - 10 + 0.05 * spin**2 * sine) / 1.1
        turning = (9.8 * sine - cosine * push) / (2 / 3 - 0.05 * cosine**2 / 1.1)
        state = state + 0.02 * xp.stack([speed, push - turning * cosine / 22, spin, turning])
        return state, 1.0, (abs(state[0]) > 2.4) | (abs(state[2]) > math.radians(12))


class Pendulum(bm.Simulator):
    observation_space = Box(-8, 8, (3,))
    action_space = Box(-2, 2, (1,))
    max_steps = 200

    def reset(self, xp, random):
        return random.uniform(-1, 1, size=2) * xp.asarray([math.pi, 1])

    def step(self, xp, state, action, random):
        (angle, spin), torque = state, action[0]
        lean = (angle + math.pi) % math.tau - math.pi
        cost = lean**2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = xp.clip(spin + 0.05 * (15 * xp.sin(angle) + 3 * torque), -8, 8)
        return xp.stack([angle + 0.05 * spin, spin]), -cost, False

    def observe(self, xp, state):
        return xp.stack([xp.cos(state[0]), xp.sin(state[0]), state[1]])


SIMULATORS = {"CartPole-v1": CartPole, "Pendulum-v1": Pendulum}
