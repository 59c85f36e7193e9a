"""Doing the runs of a comparison, on this machine or on a cluster."""

import os
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from bellmark.core.errors import BellmarkError
from bellmark.core.problem import Environments, Problem
from bellmark.core.results.comparison_state import ComparisonState, Metrics, Variant
from bellmark.core.system.executors import Executor
from bellmark.training.comparison.scheduling import schedule
from bellmark.training.hooks.progress import StepCounter
from bellmark.training.options import TrainOptions
from bellmark.training.selection import TrainingSetup

if TYPE_CHECKING:
    from bellmark.training.hooks.checkpointer import ComparisonCheckpointer


def run_remaining(
    state: ComparisonState,
    setup: TrainingSetup,
    address: str | None,
    checkpointer: "ComparisonCheckpointer | None",
) -> None:
    """Add the runs that a comparison lacks."""
    variants = state.distinct
    with ExitStack() as exits:
        cluster = None if address is None else _connect(setup, address, exits)
        jobs: dict[Executor, list[_Job]] = {}
        small_jobs = cluster is not None or checkpointer is not None
        for index, variant in enumerate(variants):
            if seeds := state.remaining_seeds(variant):
                own_setup = setup.with_discount(variant.discount)
                size, local = schedule(own_setup, variant.config, len(state.seeds), small_jobs)
                jobs.setdefault(cluster or local, []).extend(
                    _Job(index, tuple(seeds[at : at + size])) for at in range(0, len(seeds), size)
                )
        total = state.spec.total * state.runs_left()
        worker = _Worker(setup, variants, exits.enter_context(StepCounter("Comparing", total)))
        for executor, own in jobs.items():
            for job, metrics in exits.enter_context(closing(worker.run_all(executor, own))):
                state.add(variants[job.variant], job.seeds, metrics)
                if checkpointer is not None:
                    checkpointer.after_job()


class _Job(NamedTuple):
    variant: int  # its index
    seeds: tuple[int, ...]


class _Worker:
    """Does jobs in this process or another. Only the problem, options and variants are copied."""

    def __init__(self, setup: TrainingSetup, variants: list[Variant], counter: StepCounter) -> None:
        self._setup, self._variants, self._counter = setup, variants, counter
        self._done_here: set[_Job] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return _remote_worker, (self._setup.problem, self._setup.options, self._variants)

    def __call__(self, job: _Job) -> Metrics:
        self._done_here.add(job)
        config, discount = self._variants[job.variant]
        factory = self._setup.with_discount(discount).factory(config)
        return factory.curves(config, job.seeds, self._counter)

    def run_all(
        self, executor: Executor, jobs: list[_Job]
    ) -> Generator[tuple[_Job, Metrics], None, None]:
        for position, metrics in executor.map_unordered(self, jobs):
            job = jobs[position]
            if job not in self._done_here:  # Jobs in this process count their steps as they go.
                self._counter.add(int(self._setup.options.eval_steps[-1]) * len(job.seeds))
            yield job, metrics


def _remote_worker(problem: Problem, options: TrainOptions, variants: list[Variant]) -> _Worker:
    return _Worker(TrainingSetup(problem, options), variants, StepCounter("", total=None))


def _connect(setup: TrainingSetup, address: str, exits: ExitStack) -> Executor:
    """Connect to a cluster, after reading whatever is only on this machine's disk."""
    from bellmark.envs.opening import open_environment
    from bellmark.store.policy_sources import policy_for
    from bellmark.workers.cluster import connect_cluster

    if (environments := setup.problem.view(Environments)) is not None:
        if environments.is_instance:
            raise BellmarkError(
                "An environment that is already made cannot be sent to a cluster. "
                "Pass its id, or a function that makes one."
            )
        is_file = isinstance(setup.options.policy, str | os.PathLike)
        if is_file or isinstance(environments.source, str):
            # Making it also imports the module that defines it, which is sent to the workers.
            env = exits.enter_context(open_environment(environments.source))
            if is_file:
                setup.options = replace(setup.options, policy=policy_for(setup.options.policy, env))
    return exits.enter_context(connect_cluster(address))
