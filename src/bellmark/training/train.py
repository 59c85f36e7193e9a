"""Connecting a trainer and the hooks to the runner."""

from contextlib import ExitStack, closing

from bellmark.core.results.run import Run
from bellmark.core.system.paths import PathLike
from bellmark.training.assess import for_user
from bellmark.training.hooks.best_policy import BestPolicy
from bellmark.training.hooks.progress import ProgressHook, StepCounter
from bellmark.training.hooks.stopping import EarlyStopping
from bellmark.training.runner import Hook, Runner
from bellmark.training.selection import TrainingSetup


def train(
    setup: TrainingSetup,
    start: Run,
    tensorboard: PathLike | None,
    checkpointer: Hook | None = None,
) -> Run:
    """Train from `start`, which may be a run that has not started, until `start.spec.total`."""
    config = start.algorithm
    counter = StepCounter(f"Learning by {config.name}", max(start.spec.total - start.steps, 1))
    hooks = [ProgressHook(counter, start.steps), EarlyStopping(setup.options)]
    if setup.options.keep_best is not False and setup.options.policy is None:
        hooks.append(BestPolicy(setup.options))
    if checkpointer is not None:
        hooks.append(checkpointer)
    with counter, ExitStack() as exits:
        if tensorboard is not None:
            from bellmark.training.hooks.tensorboard import TensorBoardLog

            hooks.append(exits.enter_context(closing(TensorBoardLog(tensorboard))))
        earlier = None if start.state is None else start
        trainer = setup.factory(config).trainer(config, start.seed, earlier, exits)
        run = Runner(trainer, start, setup.options, hooks).run()
    return for_user(run)
