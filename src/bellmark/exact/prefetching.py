"""Loading a model's rows into the cache ahead of their use."""

import numpy as np

from bellmark.core.rows import Rows
from bellmark.jit.decorators import inlined
from bellmark.jit.prefetch import prefetch


@inlined
def prefetch_row(rows: Rows, pair: int | np.uint32) -> None:
    first, last = rows.first_outcome[pair], rows.first_outcome[pair + 1] - 1
    prefetch(rows.next_state, first)
    prefetch(rows.next_state, last)
    prefetch(rows.probability, first)
    prefetch(rows.probability, (first + last) // 2)
    prefetch(rows.probability, last)
