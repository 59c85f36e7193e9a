"""Context managers for running a command: skipping the compiler, and printing warnings."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from bellmark.core.errors import ConvergenceWarning
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.jit.small_jobs import interpreted_if

# Plain Python solves a model of this size in less time than Numba takes to load.
_MAX_INTERPRETED_STATES = 500
_MAX_INTERPRETED_TRANSITIONS = 12_000


@contextmanager
def model_context(mdp: MDP, objective: Objective, *, effort: float = 1) -> Iterator[None]:
    """Run a small model without loading Numba, and print warnings as plain lines at the end.

    `effort` is the expected work, as a multiple of one ordinary solve.
    """
    size = max(mdp.transition_count, len(mdp.pair_action))
    work = effort * size * (1 + (objective.horizon or 0) // 10)
    is_small = len(mdp.states) <= _MAX_INTERPRETED_STATES and work <= _MAX_INTERPRETED_TRANSITIONS
    with interpreted_if(is_small), plain_warnings():
        yield


@contextmanager
def plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", ConvergenceWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in warned):
        print(f"Warning: {message}", file=sys.stderr)
