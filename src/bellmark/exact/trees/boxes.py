"""The tree of greatest gain over a few thresholds on two parts, by dynamic programming on boxes.

Unlike greedy growth, it finds tests that pay only together, such as those around a corner.
"""

from collections.abc import Sequence

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.trees.nodes import Leaf, Split, Test, Tree
from bellmark.jit.decorators import lean


def best_tree(
    rows: Floats, tests: Sequence[Sequence[Test]], options: list[Leaf], gains: Floats, leaves: int
) -> Tree:
    """Return the best tree with at most this many leaves.

    Args:
        rows: [parts, points].
        tests: Two lists, each of rising thresholds on one part. Either may be empty.
        options: The leaves to choose from.
        gains: [options, points].
        leaves: The limit.
    """
    width, height = (len(axis) + 2 for axis in tests)
    across, down = (
        1 + np.array([it.bound for it in axis]).searchsorted(rows[axis[0].part if axis else 0])
        for axis in tests
    )
    cells = across * height + down
    sums = np.array([np.bincount(cells, it, width * height) for it in gains], float)
    sums = sums.reshape(-1, width, height).cumsum(axis=1).cumsum(axis=2)
    shape = width, width, height, height, leaves + 1
    choices = np.empty((*shape, 3), np.int64)
    _fill(sums, np.empty(shape), choices)

    def build(box: list[int], most: int) -> Tree:
        axis, cut, few = choices[(*box, most)].tolist()
        if axis < 0:
            return options[int(cut)]
        yes, no = box.copy(), box.copy()
        yes[2 * axis + 1] = no[2 * axis] = cut
        return Split(tests[axis][cut - 1], build(yes, few), build(no, most - few))

    return build([0, width - 1, 0, height - 1], leaves)


@lean
def _fill(sums: Floats, best: Floats, choices: Integers) -> None:
    """For each box and number of leaves, store (axis, cut, leaves before it) or (-1, option)."""
    options, width, height = sums.shape
    leaves = best.shape[4] - 1
    for left in range(width - 2, -1, -1):
        for right in range(left + 1, width):
            for top in range(height - 2, -1, -1):
                for bottom in range(top + 1, height):
                    own, choice = best[left, right, top, bottom], choices[left, right, top, bottom]
                    gain, leaf = -np.inf, 0
                    for option in range(options):
                        total = sums[option, right, bottom] - sums[option, left, bottom]
                        total -= sums[option, right, top] - sums[option, left, top]
                        if total > gain:
                            gain, leaf = total, option
                    for most in range(1, leaves + 1):
                        own[most], choice[most, 0], choice[most, 1] = gain, -1, leaf
                    across = right - left - 1
                    for at in range(across + bottom - top - 1):
                        if at < across:
                            axis, cut = 0, left + 1 + at
                            yes, no = best[left, cut, top, bottom], best[cut, right, top, bottom]
                        else:
                            axis, cut = 1, top + 1 + at - across
                            yes, no = best[left, right, top, cut], best[left, right, cut, bottom]
                        for most in range(2, leaves + 1):
                            for few in range(1, most):
                                if yes[few] + no[most - few] > own[most]:
                                    own[most] = yes[few] + no[most - few]
                                    choice[most, 0], choice[most, 1], choice[most, 2] = (
                                        axis,
                                        cut,
                                        few,
                                    )
