"""Writing a result as one self-contained HTML page."""

import os
from typing import Any

from bellmark.api.reporting.comparison import comparison_page
from bellmark.api.reporting.pomdp import pomdp_page
from bellmark.api.reporting.run import run_page
from bellmark.api.reporting.solution import solution_page
from bellmark.api.saving import load
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count
from bellmark.core.results.comparison import Comparison
from bellmark.core.results.run import Run
from bellmark.core.results.solution import Solution
from bellmark.core.system.paths import PathLike
from bellmark.io.writing.files import atomic_write, check_output
from bellmark.plotting.mdp.slices import At
from bellmark.pomdp.solution import POMDPSolution

PAGE_SUFFIXES = (".html", ".htm")


def report(
    result: Any,
    path: PathLike,
    *,
    title: str | None = None,
    problem: Any = None,
    episodes: int = 100,
    at: At | None = None,
) -> None:
    """Write a report on a result, as one self-contained HTML page.

    Args:
        result: A solution, a run or a comparison, or the folder that holds one.
        path: The `.html` file to write.
        title: The page's heading.
        problem: Your own environment or game, if a run was trained on one. A built-in problem or a
            registered Gymnasium id does not need it.
        episodes: The number of episodes or games to evaluate a run on, or 0 for none.
        at: The slice of the states over which to draw the policy, as for `plot`.
    """
    check_output(path, PAGE_SUFFIXES)
    episodes = checked_count("episodes", episodes, at_least=0)
    title = None if title is None else str(title)
    result = load(result) if isinstance(result, str | os.PathLike) else result
    if isinstance(result, Run):
        page = run_page(result, title, problem, episodes, at)
    elif not isinstance(result, Solution | POMDPSolution | Comparison):
        raise BellmarkError(
            f"Cannot report on this {type(result).__name__}. Give what solve, learn or compare "
            "returns, or the folder that holds it."
        )
    elif problem is not None:
        raise BellmarkError("The problem is given only for a run in an environment. Leave it out.")
    elif isinstance(result, Solution):
        page = solution_page(result, title, at)
    elif at:
        raise BellmarkError("This result has no policy over states to draw, so leave out at=.")
    elif isinstance(result, POMDPSolution):
        page = pomdp_page(result, title)
    else:
        page = comparison_page(result, title)
    with atomic_write(path) as draft:
        draft.write_text(page.html(), encoding="utf-8")
