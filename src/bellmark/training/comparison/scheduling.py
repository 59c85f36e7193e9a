"""How the runs of a comparison are grouped into jobs, and shared among this machine's cores."""

from contextlib import ExitStack
from typing import Any, NamedTuple

from bellmark.core.learning.registry import Algorithm
from bellmark.core.learning.snapshot import named_arrays
from bellmark.core.mdp import MDP
from bellmark.core.problem import Environments, Problem
from bellmark.core.system.memory import available_memory
from bellmark.core.system.threads import thread_count
from bellmark.training.selection import TrainingSetup
from bellmark.workers.local import LocalExecutor

_PROCESS_BYTES = 2**29  # Python with its libraries, before any run
_MIN_JOBS = 16  # so that many cores have work, and a crash loses little
_SEEDS_PER_THREAD = 16
_FEW_TRANSITIONS = 1_000_000


class JobPlan(NamedTuple):
    seeds_per_job: int
    executor: LocalExecutor


def schedule(setup: TrainingSetup, config: Algorithm, seeds: int, small_jobs: bool) -> JobPlan:
    """`small_jobs` asks for many jobs even where one large job would be as fast."""
    problem, cores = setup.problem, thread_count()
    if config.family == "bandit":
        if seeds < _SEEDS_PER_THREAD * cores:
            return JobPlan(1, LocalExecutor(threads=cores))
        # One compiled loop simulates many runs, on all threads.
        return JobPlan(-(-seeds // _MIN_JOBS) if small_jobs else seeds, LocalExecutor())
    if config.family in ("deep", "offline"):
        return _schedule_deep(problem, setup.factory(config), config, seeds)
    if (mdp := problem.view(MDP)) is not None:
        # Training releases the GIL, but evaluating a small model's policies is mostly Python.
        is_small = max(mdp.transition_count, len(mdp.pair_action)) <= _FEW_TRANSITIONS
        return JobPlan(1, LocalExecutor(cores, _processes(problem, 0).helpers if is_small else 0))
    if config.family == "self-play" and _has_accelerator():
        # Other processes would use the CPU, which rounds differently.
        return JobPlan(1, LocalExecutor())
    return JobPlan(1, _processes(problem, 0))


def _has_accelerator() -> bool:
    from bellmark.deep.backend.libraries import jax

    return bool(jax.default_backend() != "cpu")


def _schedule_deep(problem: Problem, factory: Any, config: Algorithm, seeds: int) -> JobPlan:
    if _has_accelerator():  # An accelerator serves one process, and is fastest on large batches.
        return JobPlan(seeds, LocalExecutor())
    with ExitStack() as exits:
        driver = factory.trainer(config, 0, None, exits).driver
        size = sum(array.nbytes for array in named_arrays(driver.train_state).values())
    # Seeds that train in parallel round differently, so the size of a job depends only on the
    # number of seeds. Jobs of equal size share one compiled program.
    largest = seeds // _MIN_JOBS if driver.learner.task.compiled else 1
    per_job = next(count for count in range(max(largest, 1), 0, -1) if seeds % count == 0)
    return JobPlan(per_job, _processes(problem, per_job * size))


def _processes(problem: Problem, run_bytes: int) -> LocalExecutor:
    environments = problem.view(Environments)
    if environments is not None and environments.is_instance:
        return LocalExecutor()
    fitting = available_memory() // (_PROCESS_BYTES + 2 * run_bytes)
    return LocalExecutor(helpers=max(min(thread_count(), fitting) - 1, 0))
