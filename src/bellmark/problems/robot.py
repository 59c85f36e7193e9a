"""A robot that slips, on an occupancy map."""

from dataclasses import replace
from itertools import compress
from typing import Any, Unpack

import numpy as np

from bellmark.core.arrays import frozen
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP
from bellmark.models.assemble.observations import assemble_pomdp
from bellmark.models.builders.maps.builder import from_map
from bellmark.models.builders.maps.files import MapSource
from bellmark.models.builders.maps.occupancy_grid import BLOCKED, STRAIGHT_MOVES, Cells
from bellmark.models.options import Options
from bellmark.problems.overrides import with_defaults
from bellmark.problems.parameters import Amount, Probability, check_size

# A narrow passage leads straight to the goal, and a wide one goes the long way round.
WAREHOUSE = """
    ############################
    #..........................#
    #..........................#
    #..........................#
    #..........................#
    #..........................#
    #.......############.......#
    #.......############.......#
    #.......############.......#
    #.......############.......#
    #.......############.......#
    #.......############.......#
    #.......############.......#
    #..S....................G..#
    #.......############.......#
    #.......############.......#
    ############################
"""


def robot(
    *,
    map: MapSource = WAREHOUSE,
    goal: Any = None,
    slip: Probability = 0.2,
    bump_cost: Amount = 1,
    radius: Amount = 0,
    sensor_error: Probability | None = None,
    **options: Unpack[Options],
) -> MDP | POMDP:
    """Eight moves on any map that `from_map` reads.

    With a `sensor_error` the robot does not know its cell. It senses only whether there is a wall
    on each of four sides, and each reading is wrong with that probability.
    """
    if sensor_error is not None:
        options = with_defaults(options, discount=0.99)
    mdp = from_map(
        map, goal=goal, moves=8, slip=slip, bump_cost=bump_cost, radius=radius, **options
    )
    if sensor_error is None:
        return mdp
    if options.get("start") is None:
        mdp = replace(mdp, start=frozen(~mdp.is_terminal / np.count_nonzero(~mdp.is_terminal)))
    return _with_wall_sensors(mdp, sensor_error)


def _with_wall_sensors(mdp: MDP, error: float) -> POMDP:
    cells, readings = mdp.states, np.indices((2,) * len(STRAIGHT_MOVES)).reshape(-1, 16).T
    assert isinstance(cells, Cells)
    check_size(2 * len(mdp.pair_action) * len(readings))
    blocked = np.pad(cells.numbers == BLOCKED, 1, constant_values=True)
    rows, columns = np.nonzero(~blocked)
    walls = [blocked[rows + down, columns + right] for right, down in STRAIGHT_MOVES.values()]
    likelihood = np.where(np.transpose(walls)[:, None] == readings, 1 - error, error).prod(axis=2)
    names = [" ".join(compress(STRAIGHT_MOVES, reading)) or "none" for reading in readings]
    action, cell, seen = np.indices((len(mdp.actions), *likelihood.shape)).reshape(3, -1)
    likelihood = np.tile(likelihood.ravel(), len(mdp.actions))
    return assemble_pomdp(mdp, Labels("observation", names), action, cell, seen, likelihood)
