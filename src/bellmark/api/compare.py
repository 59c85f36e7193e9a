"""Several algorithms on one problem, over many seeds."""

from collections.abc import Iterable, Mapping, Sized
from contextlib import ExitStack
from typing import Any, Unpack

from bellmark.api.inputs.learning import resolve_inputs
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_count
from bellmark.core.mdp import MDP, stated_for
from bellmark.core.problem import FixedLog
from bellmark.core.results.comparison import Comparison
from bellmark.core.results.comparison_state import ComparisonState
from bellmark.core.seeds import checked_seed
from bellmark.core.system.paths import PathLike
from bellmark.training.comparison.grid import checked_grid, discounts_in, expand_grid, labelled
from bellmark.training.comparison.jobs import run_remaining
from bellmark.training.hooks.tensorboard import comparison_logger
from bellmark.training.options import LearningOptions, read_policy_file, run_spec, train_options
from bellmark.training.selection import TrainingSetup

MAX_SEEDS = 100_000


@explains_keywords
def compare(
    problem: Any,
    algorithms: Iterable[Any] | Mapping[str, Any],
    *,
    steps: int,
    seeds: int | Iterable[int] = 10,
    seed: int = 0,
    grid: Mapping[str, Iterable[Any]] | None = None,
    out: PathLike | None = None,
    tensorboard: PathLike | None = None,
    **options: Unpack[LearningOptions],
) -> Comparison:
    """Run each algorithm once for each seed, and give the means with bootstrap intervals.

    Args:
        problem: As for `learn`.
        algorithms: Configs or names, or a mapping from your own labels to them.
        steps: The length of each run.
        seeds: The seeds, or how many to take, counting up from `seed`.
        grid: Values for settings, such as `{"step_size": [0.1, 0.5]}`. Each algorithm is run with
            every combination of the settings that it has. `"discount"` varies the discount to
            learn with, while all runs are scored for one objective.
        out: A new folder in which to save the runs as they finish, for `load` and `resume`.
        tensorboard: A folder in which to log each algorithm's mean curves, at the end.
        options: As for `learn`. With `cluster`, the runs are shared among its cores.

    Each run is the one that `learn` gives for its seed, wherever it is run. The exception is
    networks that are trained in parallel in one program, which round differently.
    """
    chosen, varied = _checked_seeds(seeds, checked_seed(seed)), checked_grid(grid)
    address = options.pop("cluster", None)
    problem = resolve_problem(problem)
    read_policy_file(problem, options)
    resolve_inputs(options)
    setup = TrainingSetup(problem, train_options(problem, steps, options))
    setup.options.refuse("A comparison", "target", "callback", "keep_best")
    if problem.view(FixedLog) is not None and setup.options.evaluation_environment is None:
        raise BellmarkError(
            "A dataset has no episodes to play, so the runs would have no score to compare. Give "
            "evaluation_environment= (--evaluation-environment), or learn with each algorithm and "
            "evaluate its run on the dataset."
        )
    bases = labelled(algorithms, setup)
    if (discounts := discounts_in(varied, bases)) and not (
        setup.options.objective or problem.objective
    ):
        options["discount"] = max(discounts)  # All runs are scored for one objective.
        setup = TrainingSetup(problem, train_options(problem, steps, options))
    eval_steps, mdp = setup.options.eval_steps, problem.view(MDP)
    state = ComparisonState(
        variants=expand_grid(bases, varied, setup),
        seeds=tuple(chosen),
        steps=eval_steps,
        grid=tuple(varied),
        objective=stated_for(mdp, setup.options.objective or problem.objective),
        spec=run_spec(problem, options, 0, int(eval_steps[-1])),
        problem=problem.data,
        origin="" if mdp is None else mdp.origin,
    )
    with ExitStack() as exits:
        checkpointer = None
        if out is not None:
            from bellmark.training.hooks.checkpointer import new_comparison_folder

            checkpointer = exits.enter_context(new_comparison_folder(out, state))
        log = comparison_logger(tensorboard)  # Its folder may be inside `out`, which must be new.
        run_remaining(state, setup, address, checkpointer)
    log(comparison := state.comparison())
    return comparison


def _checked_seeds(seeds: int | Iterable[int], first: int) -> list[int]:
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        count = checked_count("seeds", seeds, at_least=1, at_most=MAX_SEEDS)
        return list(range(first, first + count))
    listed: Any = seeds if isinstance(seeds, Sized) else list(seeds)
    checked_count("The number of seeds", len(listed), at_least=1, at_most=MAX_SEEDS)
    if len(set(listed)) < len(listed):
        raise BellmarkError("A seed is listed twice, which would make the intervals too narrow.")
    return list(map(checked_seed, listed))
