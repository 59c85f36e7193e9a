"""Building a deep learner that starts from `learn(initial=)`."""

from typing import Any

import numpy as np

from bellmark.core.errors import warn
from bellmark.core.learning.snapshot import Snapshot, named_arrays, restore_arrays
from bellmark.core.mdp import MDP
from bellmark.core.results.run import DEFAULT_DISCOUNT, Run
from bellmark.deep.algorithms.base import Deep, DeepLearner
from bellmark.deep.fine_tuning import fine_tuning_learner
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.observations import Encoder
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.task import DeepTask
from bellmark.training.initial import initial_policy
from bellmark.training.options import TrainOptions


def initial_learner(config: Deep, task: DeepTask, options: TrainOptions) -> DeepLearner:
    initial = options.initial
    is_on_model = isinstance(initial, Run) and isinstance(initial.problem, MDP)
    if is_on_model and initial.algorithm.family == "deep":  # Its policy is a table.
        initial = _network_in(initial)
    needed = "a deep algorithm's policy, or its whole run if that was on an MDP"
    policy = initial_policy(initial, NetworkPolicy, config.name, needed)
    learner = fine_tuning_learner(config, task, policy)
    if (steps := learner.config.critic_warm_up) >= options.eval_steps[-1]:
        warn(
            f"Only the critic learns in the first {steps:,} steps, so this run will not change the "
            "policy. Give more steps, or set critic_warm_up lower."
        )
    return learner


def _network_in(run: Run) -> NetworkPolicy:
    snapshot: Snapshot = run.state
    config: Any = snapshot.settings
    observations, actions, *_ = snapshot.metadata["problem"]
    task = DeepTask(
        encoder=Encoder(observations),
        actions=make_actions(actions),
        discount=run.objective.discount if run.objective else DEFAULT_DISCOUNT,
        masked=True,
        compiled=True,
        network=snapshot.network,
    )
    learner = config.learner(config, task)
    blank = learner.init(np.random.default_rng(0))._replace(replay_state=None)
    return NetworkPolicy(
        learner, restore_arrays(blank, named_arrays(snapshot.train_state), "state")
    )
