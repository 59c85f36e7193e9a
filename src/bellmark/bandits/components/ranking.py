"""Drawing the top few arms, with the exact probability of each arm at each position.

The arms are put in their most likely order. For position k, the algorithm gives a distribution over
all but the first k of them. A place is drawn from it, and the arm that holds that place among those
not yet shown is taken. Since these draws are independent, an arm's place is a Markov chain, which
gives its probabilities in closed form. Drawing from renormalised probabilities has no such form.
"""

from collections.abc import Callable

import numpy as np

from bellmark.bandits.state import draw_once
from bellmark.core.arrays import Floats, Integers
from bellmark.core.seeds import Stream


class Ranking:
    def __init__(self, among: Callable[[Integers], Floats], size: int, count: int) -> None:
        """`among(arms)` gives the probability of choosing each, if only those were on offer."""
        rest, leaders, found = np.arange(size), [], np.zeros((count, size))
        for row in found:
            row[rest] = among(rest)
            leaders.append(int(rest[row[rest].argmax()]))
            rest = rest[rest != leaders[-1]]
        self._order = np.append(leaders, rest[np.lexsort(-found[:, rest])])
        self._places = [row[self._order[shown:]] for shown, row in enumerate(found)]

    def draw(self, rng: Stream) -> list[int]:
        waiting = self._order.tolist()
        return [waiting.pop(draw_once(places, rng)) for places in self._places]

    def probabilities(self) -> Floats:
        """Return [positions, arms]."""
        count, size = len(self._places), len(self._order)
        found = np.zeros((count, size))
        # The probability that an arm is not yet shown, and has moved up so many places.
        moved = np.zeros((count + 1, size))
        moved[0] = 1
        for shown, places in enumerate(self._places):
            place = (np.arange(size) - np.arange(shown + 1)[:, None]).clip(0, len(places) - 1)
            before = np.append(0, places[:-1].cumsum())
            after = np.append(places[:0:-1].cumsum()[::-1], 0)
            now = moved[: shown + 1].copy()
            found[shown, self._order] = (now * places[place]).sum(axis=0)
            moved[: shown + 1] = now * after[place]
            moved[1 : shown + 2] += now * before[place]
        return found
