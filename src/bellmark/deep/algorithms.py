"""The list of deep algorithms."""

from bellmark.deep.learner import Deep
from bellmark.deep.rules.a2c import A2C
from bellmark.deep.rules.d4pg import D4PG
from bellmark.deep.rules.ddpg import DDPG
from bellmark.deep.rules.dqn import DQN
from bellmark.deep.rules.ppo import PPO
from bellmark.deep.rules.sac import SAC
from bellmark.deep.rules.td3 import TD3
from bellmark.deep.rules.trpo import TRPO

DEEP: tuple[type[Deep], ...] = (DQN, A2C, PPO, TRPO, DDPG, TD3, D4PG, SAC)
