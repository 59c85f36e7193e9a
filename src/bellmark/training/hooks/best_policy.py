"""Keeping the policy with the best score."""

import math

from bellmark.core.results.run import Checkpoint
from bellmark.training.options import TrainOptions
from bellmark.training.runner import Hook, Runner


class BestPolicy(Hook):
    """Sets `runner.best`. Of equal scores the later wins, since it has trained for longer."""

    def __init__(self, options: TrainOptions) -> None:
        self._scores_start = options.initial is not None and bool(options.episodes_to_score())

    def before_run(self, runner: Runner) -> None:
        """Score an initial policy, since training may only make it worse."""
        if self._scores_start:
            row = runner.trainer.evaluate()
            score = row["score"] if "score" in row else runner.trainer.exact_score(row)
            _keep_if_best(runner, score, math.nan)

    def after_evaluation(self, runner: Runner) -> bool:
        if "score" in (row := runner.rows[-1]):
            _keep_if_best(runner, row["score"], runner.trainer.mean_return(row))
        return False


def _keep_if_best(runner: Runner, score: float | None, mean_return: float) -> None:
    if score is None or math.isnan(score):
        return
    trainer, best, sign = runner.trainer, runner.best, runner.trainer.score_sign
    if best is None or best.score is None or sign * score >= sign * best.score:
        runner.best = Checkpoint(trainer.steps, trainer.frozen_policy(), mean_return, float(score))
