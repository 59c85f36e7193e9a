"""Keeping the policy with the best score."""

import math

from bellmark.core.results.run import Checkpoint
from bellmark.training.runner import Hook, Runner


class BestPolicy(Hook):
    """Sets `runner.best`. Of equal scores the later wins, since it has trained for longer."""

    def after_evaluation(self, runner: Runner) -> bool:
        trainer, row, best = runner.trainer, runner.rows[-1], runner.best
        if (score := row.get("score")) is None or math.isnan(score):
            return False
        sign = trainer.score_sign
        if best is None or best.score is None or sign * score >= sign * best.score:
            policy, mean_return = trainer.frozen_policy(), trainer.mean_return(row)
            runner.best = Checkpoint(trainer.steps, policy, mean_return, float(score))
        return False
