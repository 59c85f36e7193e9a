"""RockSample: a rover that checks rocks from afar with a noisy sensor (Smith and Simmons, 2004)."""

from typing import Annotated, Unpack

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Labels
from bellmark.core.parameter_limits import Limits
from bellmark.core.pomdp import POMDP
from bellmark.models.assemble.build import assemble_outcomes
from bellmark.models.assemble.observations import assemble_pomdp
from bellmark.models.options import Options
from bellmark.problems.overrides import with_defaults
from bellmark.problems.parameters import Count, Positive, check_size

_MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
_PUBLISHED = {(7, 8): [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)]}
_PRIZE, _PENALTY = 10, 100


def rock_sample(
    *,
    size: Count = 7,
    rocks: Annotated[int, Limits(at_least=1, at_most=20)] = 8,
    half_distance: Positive = 20,
    seed: Annotated[int, Limits(at_least=0)] = 0,
    **options: Unpack[Options],
) -> POMDP:
    """Sample the good rocks on a square grid, then leave by the east.

    A state is (x, y, good), with bit i of `good` set if rock i is good. Checks are less reliable
    from further away. The default is the published layout, and `seed` places the rocks of others.
    """
    check_size(3 * (size * size << rocks) * (rocks + 5))
    places, shape = _places(size, rocks, seed), (size, size, 1 << rocks)
    cells = np.indices(shape).reshape(3, -1)
    x, y, good = cells
    here, end = np.arange(len(x)), len(x)
    arrivals, rewards = [], []
    for name, (east, north) in _MOVES.items():
        stays = (np.minimum(x + east, y + north) >= 0) & (np.maximum(x + east, y + north) < size)
        arrivals.append(np.where(stays, here + ((east * size + north) << rocks), end))
        rewards.append(np.where(stays, 0, _PRIZE if name == "east" else -_PENALTY))
    bits = np.zeros((size, size), np.int64)
    bits[tuple(places.T)] = 1 << np.arange(rocks)
    bit = bits[x, y]
    arrivals += [np.where(bit, here - (good & bit), end), *[here] * rocks]
    rewards += [
        np.where(bit, np.where(good & bit, _PRIZE, -_PRIZE), -_PENALTY),
        *[0 * here] * rocks,
    ]

    states = Labels("state", [*zip(*cells.tolist(), strict=True), "end"]).named(["x", "y", "good"])
    actions = Labels("action", [*_MOVES, "sample", *(f"check-{rock}" for rock in range(rocks))])
    action, state = np.indices((len(actions), end)).reshape(2, -1)
    start = {(0, size // 2, each): 0.5**rocks for each in range(1 << rocks)}
    columns = state, action, np.concatenate(arrivals), np.ones(len(state)), np.concatenate(rewards)
    options = with_defaults(options, start=start, discount=0.95)
    mdp = assemble_outcomes(states, actions, *columns, options, ends=np.arange(end + 1) == end)

    distance = np.hypot(x - places[:, :1], y - places[:, 1:])
    right = (1 + 0.5 ** (distance / half_distance)) / 2
    truth = 1 + (good >> np.arange(rocks)[:, None] & 1)
    checks = action >= len(actions) - rocks
    return assemble_pomdp(
        mdp,
        Labels("observation", ["nothing", "bad", "good"]),
        np.r_[action, action[checks]],
        np.r_[state, state[checks]],
        np.r_[0 * state[~checks], truth.ravel(), 3 - truth.ravel()],
        np.r_[np.ones(len(state) - right.size), right.ravel(), 1 - right.ravel()],
    )


def _places(size: int, rocks: int, seed: int) -> Integers:
    if rocks > size * size:
        raise BellmarkError(f"{rocks} rocks do not fit in {size * size} cells. Use a larger size.")
    if seed == 0 and (size, rocks) in _PUBLISHED:
        return np.array(_PUBLISHED[size, rocks])
    cells = np.random.default_rng(seed).choice(size * size, rocks, replace=False)
    return np.stack(np.divmod(cells, size), axis=1)
