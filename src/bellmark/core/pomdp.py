"""A partially observable Markov decision process."""

from dataclasses import dataclass
from typing import NamedTuple

from bellmark.core.arrays import Floats, Indices
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP


class ObservationRows(NamedTuple):
    """The probability of each observation, in a sparse row for each action and next state.

    The row of `action` and `state` is number `action * states + state`. It is empty if the state is
    terminal, and may be empty if the action never leads there. Any other row has positive
    probabilities of distinct observations, and is normalised like a row of `Rows`.
    """

    first: Indices  # [actions * states + 1]
    observation: Indices  # [entries]: positions in `POMDP.observations`
    probability: Floats  # [entries]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class POMDP:
    """An MDP whose state is seen only through observations. The end of an episode is seen."""

    mdp: MDP  # It has a start, which is the first belief, and does not change with time.
    observations: Labels
    observation_rows: ObservationRows
