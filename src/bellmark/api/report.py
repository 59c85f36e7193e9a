"""Writing a result as one self-contained HTML page."""

import os
from typing import Any

from bellmark.api.reporting.comparison import comparison_page
from bellmark.api.reporting.dataset import dataset_page
from bellmark.api.reporting.evaluation import evaluation_page, simulation_page
from bellmark.api.reporting.improvement import improvement_page
from bellmark.api.reporting.pomdp import controller_page, pomdp_page
from bellmark.api.reporting.run import run_page
from bellmark.api.reporting.solution import solution_page
from bellmark.api.saving import load
from bellmark.api.simplify import MAX_LEAVES
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count
from bellmark.core.results.comparison import Comparison
from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.core.results.evaluation import SimulatedEvaluation
from bellmark.core.results.run import Run
from bellmark.core.results.solution import Solution
from bellmark.core.system.paths import PathLike
from bellmark.core.trees.rule import Rule
from bellmark.exact.evaluation.result import ExactEvaluation
from bellmark.exact.improvement.results import Improvement
from bellmark.io.writing.files import atomic_write, check_output
from bellmark.plotting.mdp.slices import At
from bellmark.plotting.page import Page
from bellmark.pomdp.evaluation.results import ControllerEvaluation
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
    rule: int | Rule | None = None,
) -> None:
    """Write a report on a result, as one self-contained HTML page.

    Args:
        result: A solution, an evaluation, an improvement, a run or a comparison, or the folder
            that holds one. An evaluation is shown beside the best policy.
        path: The `.html` file to write.
        title: The page's heading.
        problem: Your own environment or game, if a run was trained on one. A built-in problem or a
            registered Gymnasium id does not need it.
        episodes: The number of episodes or games to evaluate a run on, or 0 for none.
        at: The slice of the states over which to draw the policy, as for `plot`.
        rule: The most leaves of the rule that is shown for a solution or an evaluation, or 0 for
            no rule. By default it is the shortest good rule of up to 6 leaves. A `Rule` from
            `simplify` is shown as it is.
    """
    check_output(path, PAGE_SUFFIXES)
    episodes = checked_count("episodes", episodes, at_least=0)
    title = None if title is None else str(title)
    result = load(result) if isinstance(result, str | os.PathLike) else result
    if isinstance(result, Rule):
        raise BellmarkError(
            "A rule is reported beside a solution or an evaluation. Call "
            "report(solution, path, rule=rule)."
        )
    if not isinstance(rule, Rule | None):
        rule = checked_count("rule", rule, at_least=0, at_most=MAX_LEAVES)
    if rule and not isinstance(result, Solution | ExactEvaluation):
        raise BellmarkError("A rule needs a solution or an exact evaluation. Leave out rule=.")
    if isinstance(result, Run):
        page = run_page(result, title, problem, episodes, at)
    elif problem is not None:
        raise BellmarkError("The problem is given only for a run in an environment. Leave it out.")
    elif isinstance(result, Solution):
        page = solution_page(result, title, at, rule)
    elif isinstance(result, ExactEvaluation):
        page = evaluation_page(result, title, at, rule)
    elif at:
        raise BellmarkError("This result has no policy over states to draw, so leave out at=.")
    else:
        page = _page_without_states(result, title)
    with atomic_write(path) as draft:
        draft.write_text(page.html(), encoding="utf-8")


def _page_without_states(result: Any, title: str | None) -> Page:
    if isinstance(result, SimulatedEvaluation):
        return simulation_page(result, title)
    if isinstance(result, DatasetEvaluation):
        return dataset_page(result, title)
    if isinstance(result, Improvement):
        return improvement_page(result, title)
    if isinstance(result, POMDPSolution):
        return pomdp_page(result, title)
    if isinstance(result, ControllerEvaluation):
        return controller_page(result, title)
    if isinstance(result, Comparison):
        return comparison_page(result, title)
    raise BellmarkError(
        f"Cannot report on this {type(result).__name__}. Give what solve, improve, learn or "
        "compare returns, an evaluation on an MDP or an environment, or the folder that holds one."
    )
