"""Building a partially observable model from a .pomdp file."""

from dataclasses import replace
from os import PathLike
from typing import Unpack

import numpy as np
from scipy import sparse

from bellmark.core.arrays import EPSILON, Floats, Integers, frozen
from bellmark.core.errors import ModelError
from bellmark.core.pomdp import POMDP
from bellmark.io.input_files import input_path
from bellmark.models.assemble.build import assemble_outcomes
from bellmark.models.assemble.observations import assemble_pomdp
from bellmark.models.builders.pomdp_files.contents import FILE_ROUNDING, MAX_CELLS, Contents
from bellmark.models.options import Options, check_options


def from_pomdp(path: str | PathLike[str], **options: Unpack[Options]) -> POMDP:
    """Read a partially observable model in Cassandra's format, as pomdp-solve and SARSOP do.

    Args:
        path: A `.pomdp` file. Labels are its names, or numbers from 0 where it gives a count.
        options: As for every builder. They replace the file's start, discount and `values:`.
    """
    file = Contents(input_path(path))
    if check_options(options) is None:
        options["discount"] = file.discount
    options.setdefault("minimize", file.minimize)
    moves, probability = _checked_rows(file, "T", "from")
    seen, likelihood = _checked_rows(file, "O", "into", needed=moves[[0, 2]])
    rewards, error = _rewards(file, moves, seen, likelihood)
    action, state, next_state = moves
    labels = file.labels["states"], file.labels["actions"]
    mdp = assemble_outcomes(*labels, state, action, next_state, probability, rewards, options)
    start = frozen(file.start) if mdp.start is None else mdp.start
    mdp = replace(mdp, start=start, reward_error=mdp.reward_error + error)
    columns = seen[0], seen[1], seen[2], likelihood
    return assemble_pomdp(mdp, file.labels["observations"], *columns, source=str(path))


def _checked_rows(
    file: Contents, name: str, direction: str, needed: Integers | None = None
) -> tuple[Integers, Floats]:
    """Return a table's cells and their rescaled probabilities, if the needed rows sum to 1."""
    table, states, actions = file.tables[name], file.labels["states"], file.labels["actions"]
    cells = table.nonzero()
    (values, lines), row = table.at(cells), cells[0] * len(states) + cells[1]
    totals = np.bincount(row, values, len(actions) * len(states))
    rows = np.arange(len(totals)) if needed is None else needed[0] * len(states) + needed[1]
    for wrong in rows[abs(totals[rows] - 1) > FILE_ROUNDING][:1]:
        action, state = divmod(int(wrong), len(states))
        line = lines[row == wrong].max(initial=0) or table.at(np.c_[[action, state, 0]])[1][0]
        raise ModelError(
            f"{file.path}{f':{line}' if line else ''}: the {name}: probabilities for the action "
            f"{actions[action]!r} {direction} the state {states[state]!r} sum to "
            f"{totals[wrong]:.12g}, not 1. Add the missing entries or correct the numbers; a later "
            "entry replaces an earlier one."
        )
    return cells, values / totals[row]


def _rewards(
    file: Contents, moves: Integers, seen: Integers, likelihood: Floats
) -> tuple[Floats, float]:
    """Return each transition's reward, averaged over the observations, and its rounding error."""
    table, (actions, states, observations) = file.tables["R"], file.tables["O"].shape
    if not table.varies_along(3):
        return table.at(np.vstack([moves, 0 * moves[0]]))[0], 0.0
    places = seen[0] * states + seen[1], seen[2]
    shares = sparse.csr_array((likelihood, places), (actions * states, observations))
    arrivals = moves[0] * states + moves[2]
    lengths = np.diff(shares.indptr)[arrivals]
    if lengths.sum() > MAX_CELLS:
        raise ModelError(
            f"{file.path} has rewards that depend on the observation, for more than {MAX_CELLS:,} "
            "outcomes, which is the limit. Give their mean, with * for the observation."
        )
    joint = shares[arrivals]
    rewards, _ = table.at(np.vstack([moves.repeat(lengths, axis=1), joint.indices]))
    error = 2 * (lengths.max() + 1) * EPSILON * abs(rewards).max()
    return np.add.reduceat(joint.data * rewards, joint.indptr[:-1]), float(error)
