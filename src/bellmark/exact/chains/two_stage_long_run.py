"""The limiting behaviour of a chain in which each step takes two stages."""

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.two_stage import TwoStageMDP
from bellmark.exact.chains.long_run import LongRun


class TwoStageLongRun:
    """The results of `LongRun`, for the model's own states and in whole steps."""

    def __init__(self, chain: TwoStageMDP, start: Floats) -> None:
        self._staged = LongRun(chain.rows, np.pad(start, (0, len(chain.states) - len(start))))
        self._terminal = chain.is_terminal[: len(start)]

    def endings(self) -> Floats:
        return self._staged.endings()[: len(self._terminal)]

    def expected_length(self) -> float:
        return self._staged.expected_length() / 2

    def shares(self) -> Floats:
        # Until an episode ends, half of its stages are in post-decision states.
        return self._staged.shares()[: len(self._terminal)] * np.where(self._terminal, 1.0, 2.0)
