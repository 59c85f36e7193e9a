"""Several algorithms on one problem, over many seeds."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any, Unpack

from bellmark.core.comparison import Comparison
from bellmark.core.errors import BellmarkError
from bellmark.core.seeds import checked_seed
from bellmark.core.settings import checked_count
from bellmark.verbs.learn import LearningOptions, family_for, reporting
from bellmark.verbs.request import Family

MAX_SEEDS = 100_000


def compare(
    problem: Any,
    algorithms: Iterable[Any] | Mapping[str, Any],
    *,
    steps: int,
    seeds: int | Iterable[int] = 10,
    seed: int = 0,
    **options: Unpack[LearningOptions],
) -> Comparison:
    """Run each algorithm once for each seed, and give the means with bootstrap intervals.

    Args:
        problem: As for `learn`.
        algorithms: Configs or names, or a mapping from your own labels to them.
        steps: The length of each run.
        seeds: The seeds, or how many to take, counting up from `seed`.
        options: As for `learn`.

    Each run is the one that `learn` gives for its seed, whatever the number of threads.
    """
    chosen = _checked_seeds(seeds, checked_seed(seed))
    family, request = family_for(problem, steps, options)
    configs = _labelled(algorithms, family)
    total = int(request.checkpoints[-1]) * len(chosen) * len(configs)
    with reporting("Comparing", total) as report:
        results = {name: family.results(config, chosen, report) for name, config in configs.items()}
    shared = [
        name for name in next(iter(results.values())) if all(name in r for r in results.values())
    ]
    return Comparison(
        steps=request.checkpoints,
        results={label: {name: found[name] for name in shared} for label, found in results.items()},
    )


def _checked_seeds(seeds: int | Iterable[int], first: int) -> list[int]:
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        count = checked_count("seeds", seeds, at_least=1, at_most=MAX_SEEDS)
        return list(range(first, first + count))
    listed: Any = seeds if isinstance(seeds, Sized) else list(seeds)
    checked_count("The number of seeds", len(listed), at_least=1, at_most=MAX_SEEDS)
    if len(set(listed)) < len(listed):
        raise BellmarkError("A seed is listed twice, which would make the intervals too narrow.")
    return list(map(checked_seed, listed))


def _labelled(algorithms: Any, family: Family) -> dict[str, Any]:
    if isinstance(algorithms, Mapping):
        configs = {str(label): family.configure(one) for label, one in algorithms.items()}
    else:
        alone = isinstance(algorithms, str) or not isinstance(algorithms, Iterable)
        listed = map(family.configure, [algorithms] if alone else algorithms)
        configs = {str(config): config for config in listed}
    if not configs:
        raise BellmarkError("There is nothing to compare. Give at least one algorithm.")
    return configs
