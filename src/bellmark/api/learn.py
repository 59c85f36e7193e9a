"""Reinforcement learning."""

from dataclasses import replace
from typing import Any, Unpack

from bellmark.api.inputs.learning import resolve_inputs
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.results.run import Run
from bellmark.core.seeds import checked_seed
from bellmark.core.system.paths import PathLike
from bellmark.training.options import (
    LearningOptions,
    checked_interval,
    read_policy_file,
    run_spec,
    train_options,
)
from bellmark.training.selection import TrainingSetup
from bellmark.training.train import train


@explains_keywords
def learn(
    problem: Any,
    algorithm: Any = None,
    *,
    steps: int,
    seed: int | None = None,
    out: PathLike | None = None,
    save_every: float | None = None,
    tensorboard: PathLike | None = None,
    **options: Unpack[LearningOptions],
) -> Run:
    """Learn a policy from sampled experience, without using the problem's model.

    Args:
        problem: An `MDP`, a bandit problem, a `Simulator`, a `Game`, a Gymnasium environment, its
            id or a function that makes one, or the name of a file or a built-in problem.
        algorithm: A config such as `QLearning(step_size=0.1)`, or its name. By default, one that
            suits the problem. An earlier `Run` continues training, in a problem that may differ.
        steps: The number of transitions to sample. Deep algorithms finish their last rollout, so
            they may take a few more.
        seed: The random seed. By default one is drawn, and stored as `run.seed`.
        out: A new folder in which to save the run as it goes, for `load` and `resume`.
        save_every: The seconds between saves. By default a tenth of the time so far, from 1 s to
            5 minutes, or more if saving would take over 2% of the time.
        tensorboard: A folder in which to log the learning curve for TensorBoard.
        discount, horizon, average: The objective, which replaces the problem's own entirely.
            With none at all, the discount is 0.99.
        checkpoints: The number of evaluation points, which are the rows of `run.curve`. By default
            50, or fewer on a large model.
        target: Stop at the first evaluation point where the score reaches this. The score is the
            greedy policy's exact value in an MDP or a bandit problem, its mean return in an
            environment, and its share of points against plain MCTS in a game. For a prediction
            algorithm it is the error of the values. A cost or an error must fall to the target.
        evaluation_episodes: The episodes or games that are played for a score that is not exact.
            By default 20 with a `target`, and otherwise none.
        evaluation_environment: Where those episodes are played, if not in the problem itself.
        keep_best: Keep the policy with the best score as `run.best`, and in the folder `out`/best.
            By default it is kept if the run is scored. True has the run scored.
        dataset: A `Dataset`, or its file or folder, with which to fill the replay buffer of DQN,
            SAC or the like before they start to act.
        initial: A policy, a run or a saved folder whose weights or table to start from. Unlike
            a continued run, this one has its own algorithm, settings, objective and seed.
        callback: Called with a `Checkpoint` at each evaluation point. It returns True to stop.
        episode_steps: Truncate every episode after this many steps. This is not a termination.
        exploring_starts: Spend half the steps on short episodes from random states of an MDP.
            By default it is on unless `step_size`, `initial_value` or exploration is set.
        features: `Bins` or `Tiles` for continuous observations. By default, `Tiles()`.
        policy: The policy whose values a prediction algorithm such as `TD` is to learn.
        network: For a deep algorithm, a `Network` to use in place of the built-in one.
        records: For `AlphaZero`, games to learn from first: PGN or SGF files, or `GameRecord`s.
        cluster: The address of a Ray cluster, to run parallel environments or self-play.
    """
    earlier = algorithm if isinstance(algorithm, Run) else None
    if earlier is not None:
        if seed not in (None, earlier.seed):
            raise BellmarkError("A run continues with its own random streams. Leave out the seed.")
        if options.get("initial") is not None:
            raise BellmarkError("A run continues from its own weights. Leave out initial.")
        algorithm, seed = earlier.algorithm, earlier.seed
    seed, save_every = checked_seed(seed), checked_interval(save_every)
    if save_every is not None and out is None:
        raise BellmarkError("save_every is for a run that is saved in a folder. Give out= too.")
    problem = resolve_problem(problem)
    read_policy_file(problem, options)
    resolve_inputs(options)
    checked = train_options(problem, steps, options, earlier)
    setup = TrainingSetup(problem, replace(checked, is_saved=out is not None))
    config = setup.configure(algorithm)
    start = earlier or Run.not_started(config, seed, setup.options.objective)
    start = replace(
        start,
        problem=problem.data,
        best=None,  # An earlier run's score may be from another problem.
        spec=run_spec(problem, options, start.steps, int(setup.options.eval_steps[-1])),
    )
    if out is None:
        return train(setup, start, tensorboard)
    from bellmark.training.hooks.checkpointer import new_run_folder

    with new_run_folder(out, start, save_every) as checkpointer:
        return train(setup, start, tensorboard, checkpointer)
