"""Where independent pieces of work are done: in this process, in others, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Executor(Protocol):
    def finished(
        self, work: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> Iterator[tuple[int, _Result]]:
        """Yield the position and the result of each item, in the order in which they finish.

        `work` must be pure, since a lost worker's item is done again. It may be copied to other
        processes, once for each call, so what all the items share belongs in it.
        """


class Here:
    """Does one item after another, in this thread."""

    def finished(
        self, work: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> Iterator[tuple[int, _Result]]:
        return enumerate(map(work, items))


def in_order(
    executor: Executor, work: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    """Return `[work(item) for item in items]`."""
    results = dict(executor.finished(work, items))
    return [results[position] for position in range(len(items))]
