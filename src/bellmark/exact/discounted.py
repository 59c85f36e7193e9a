"""Discounted models: iterate by any method, and prove the answer with one backup."""

import numpy as np

from bellmark.core.arrays import EPSILON
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR
from bellmark.exact.answer import Answer, Monitor
from bellmark.exact.backup import Backup
from bellmark.exact.linear import LinearSolver


def solve_discounted(mdp: MDP, discount: float, method: str, monitor: Monitor) -> Answer:
    backup = Backup(mdp.rows, discount)
    linear = LinearSolver(mdp.rows, discount)
    values = np.zeros(mdp.rows.state_count)
    while True:
        low, high, rounding, switches = backup(values)
        estimate = backup.backed_up + discount / (1 - discount) * (low + high) / 2
        bound = (discount * (high - low) + 2 * (rounding + mdp.reward_error)) / (1 - discount)
        bound += 4 * EPSILON * float(np.abs(estimate).max())
        estimate[backup.pairs == NO_PAIR] = 0.0
        monitor.record("policy-iteration", bound, estimate)
        if bound <= monitor.tolerance or not switches:
            return Answer(estimate, backup.pairs, bound)
        values += linear.solve(backup.pairs, backup.backed_up - values, 1e-12 * max(-low, high))
