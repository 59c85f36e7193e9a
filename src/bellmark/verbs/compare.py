"""Several algorithms on one problem, over many seeds."""

import os
from collections.abc import Generator, Iterable, Mapping, Sequence, Sized
from contextlib import ExitStack, closing
from typing import Any, NamedTuple, Unpack

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.comparison import Comparison
from bellmark.core.errors import BellmarkError
from bellmark.core.executors import Executor
from bellmark.core.mdp import MDP
from bellmark.core.seeds import checked_seed
from bellmark.core.settings import Settings, checked_count
from bellmark.show.tensorboard import comparison_logger
from bellmark.verbs.contenders import checked_grid, contenders
from bellmark.verbs.learn import LearningOptions, family_for
from bellmark.verbs.problem import open_problem
from bellmark.verbs.request import Family, Report
from bellmark.verbs.sharing import is_made, sharing
from bellmark.verbs.sitting import reporting

MAX_SEEDS = 100_000

Measures = dict[str, Floats]  # [seeds, checkpoints] each
Part = tuple[Sequence[int], Measures]  # of one config: some seeds, and what they gave


def compare(
    problem: Any,
    algorithms: Iterable[Any] | Mapping[str, Any],
    *,
    steps: int,
    seeds: int | Iterable[int] = 10,
    seed: int = 0,
    grid: Mapping[str, Iterable[Any]] | None = None,
    tensorboard: str | os.PathLike[str] | None = None,
    **options: Unpack[LearningOptions],
) -> Comparison:
    """Run each algorithm once for each seed, and give the means with bootstrap intervals.

    Args:
        problem: As for `learn`.
        algorithms: Configs or names, or a mapping from your own labels to them.
        steps: The length of each run.
        seeds: The seeds, or how many to take, counting up from `seed`.
        grid: Values for settings, such as `{"step_size": [0.1, 0.5]}`. Each algorithm is run with
            every combination of those that it has.
        tensorboard: A folder in which to log each algorithm's mean curves, at the end.
        options: As for `learn`. With `cluster`, the runs are shared among its cores.

    Each run is the one that `learn` gives for its seed, wherever it is run.
    """
    chosen, varied = _checked_seeds(seeds, checked_seed(seed)), checked_grid(grid)
    name = os.fspath(problem) if isinstance(problem, str | os.PathLike) else ""
    problem, address = open_problem(problem), options.pop("cluster", None)
    family, request = family_for(problem, steps, options)
    request.refuse("for a comparison", "target", "callback")
    configs = contenders(algorithms, varied, family)
    distinct, length = list(dict.fromkeys(configs.values())), int(request.checkpoints[-1])
    log = comparison_logger(tensorboard)
    parts: list[list[Part]] = [[] for _ in distinct]
    with ExitStack() as exits:
        cluster = None if address is None else _cluster_for(problem, options, address, exits)
        jobs: dict[Executor, list[_Job]] = {}
        for position, config in enumerate(distinct):
            together, local = sharing(problem, family, config, len(chosen), cluster is not None)
            jobs.setdefault(cluster or local, []).extend(_jobs(position, chosen, together))
        report = exits.enter_context(reporting("Comparing", length * len(chosen) * len(distinct)))
        runner = _Runner(problem, length, options, distinct, family, report)
        for executor, own in jobs.items():
            for job, measures in exits.enter_context(closing(runner.finished(executor, own))):
                parts[job.config].append((job.seeds, measures))
    results = {one: _in_order(found, chosen) for one, found in zip(distinct, parts, strict=True)}
    shared = [name for name in results[distinct[0]] if all(name in r for r in results.values())]
    comparison = Comparison(
        steps=request.checkpoints,
        results={
            label: {measure: results[config][measure] for measure in shared}
            for label, config in configs.items()
        },
        algorithms=configs,
        seeds=tuple(chosen),
        grid=tuple(varied),
        problem=name,
        objective=request.objective or getattr(problem, "objective", None),
    )
    log(comparison)
    return comparison


class _Job(NamedTuple):
    config: int  # its position
    seeds: tuple[int, ...]


class _Runner:
    """Does jobs, here or in a worker, to which it takes only the verb's arguments."""

    def __init__(
        self,
        problem: Any,
        steps: int,
        options: LearningOptions,
        configs: list[Settings],
        family: Family | None = None,
        report: Report = lambda *_: None,
    ) -> None:
        self._arguments, self._configs, self._steps = (problem, steps, options), configs, steps
        self._family, self._report = family or family_for(problem, steps, options)[0], report
        self._done_here: set[_Job] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Runner, (*self._arguments, self._configs)

    def __call__(self, job: _Job) -> Measures:
        self._done_here.add(job)
        return self._family.results(self._configs[job.config], job.seeds, self._report)

    def finished(
        self, executor: Executor, jobs: list[_Job]
    ) -> Generator[tuple[_Job, Measures], None, None]:
        for position, measures in executor.finished(self, jobs):
            job = jobs[position]
            if job not in self._done_here:  # Those report their steps as they go.
                self._report(self._steps * len(job.seeds))
            yield job, measures


def _cluster_for(
    problem: Any, options: LearningOptions, address: str, exits: ExitStack
) -> Executor:
    """Connect, having read whatever is only on this machine's disk."""
    from bellmark.models.environments import opened
    from bellmark.verbs.evaluate import policy_for
    from bellmark.workers.cluster import connected

    if is_made(problem):
        raise BellmarkError(
            "An environment that is already made cannot be sent to a cluster. "
            "Pass its id, or a function that makes one."
        )
    if isinstance(problem, str):
        exits.enter_context(opened(problem))  # It imports the module that holds the environment.
    if isinstance(options.get("policy"), str | os.PathLike):
        view = problem if isinstance(problem, MDP) else exits.enter_context(opened(problem))
        options["policy"] = policy_for(options["policy"], view)
    return exits.enter_context(connected(address))


def _jobs(config: int, seeds: list[int], together: int) -> list[_Job]:
    firsts = range(0, len(seeds), together)
    return [_Job(config, tuple(seeds[first : first + together])) for first in firsts]


def _in_order(parts: list[Part], seeds: list[int]) -> Measures:
    """Join the parts, with a row for each of the seeds in turn."""
    found = [seed for own, _ in parts for seed in own]
    if len(parts) == 1 and found == seeds:
        return parts[0][1]
    row_of = {seed: row for row, seed in enumerate(found)}
    rows = [row_of[seed] for seed in seeds]
    return {name: np.concatenate([part[name] for _, part in parts])[rows] for name in parts[0][1]}


def _checked_seeds(seeds: int | Iterable[int], first: int) -> list[int]:
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        count = checked_count("seeds", seeds, at_least=1, at_most=MAX_SEEDS)
        return list(range(first, first + count))
    listed: Any = seeds if isinstance(seeds, Sized) else list(seeds)
    checked_count("The number of seeds", len(listed), at_least=1, at_most=MAX_SEEDS)
    if len(set(listed)) < len(listed):
        raise BellmarkError("A seed is listed twice, which would make the intervals too narrow.")
    return list(map(checked_seed, listed))
