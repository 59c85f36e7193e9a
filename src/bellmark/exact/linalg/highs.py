"""Linear programs by HiGHS, in a way that Ctrl-C can end."""

from functools import partial
from typing import Any

from scipy.optimize import OptimizeResult, linprog

from bellmark.core.arrays import Floats

_SECONDS_HERE = 0.5
_MAX_ENTRIES_HERE = 200_000  # HiGHS does not watch the clock while it reads a program.
_LIMIT_REACHED = 1


def linear_program(costs: Floats, **keywords: Any) -> OptimizeResult:
    """Call SciPy's `linprog`. It ignores Ctrl-C, so a long solve runs in a process of its own."""
    solve = partial(linprog, costs, **keywords)
    entries = sum(keywords[name].size for name in ("A_ub", "A_eq") if name in keywords)
    if entries <= _MAX_ENTRIES_HERE:
        result = solve(options={**keywords.get("options", {}), "time_limit": _SECONDS_HERE})
        if result.status != _LIMIT_REACHED:
            return result
    from bellmark.core.system.subprocess_call import call_in_new_process

    return call_in_new_process(solve, "the linear program may be too large for the memory.")
