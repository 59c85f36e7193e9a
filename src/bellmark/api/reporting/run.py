"""The report on a training run."""

import logging
from typing import Any

import numpy as np

from bellmark.api.evaluate import evaluate
from bellmark.api.inputs.learning import evaluation_problem_of, problem_of
from bellmark.api.inputs.problem import resolve_problem
from bellmark.api.reporting.dataset import add_estimate
from bellmark.api.reporting.headlines import format_interval, value_card
from bellmark.api.reporting.parts import MEANINGS, add_log_summary, add_policy, settings_of
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Problem
from bellmark.core.results.card import Card
from bellmark.core.results.rounding import range_text
from bellmark.core.results.run import Run
from bellmark.plotting.charts.curves import diagnostics_of
from bellmark.plotting.mdp.slices import At
from bellmark.plotting.page import Page
from bellmark.plotting.plot import plot, plot_states
from bellmark.plotting.run_policy import plot_run_policy
from bellmark.store.kinds.policies import UnsavedPolicy
from bellmark.store.kinds.run_specs import public_parameters
from bellmark.training.assess import assess


def run_page(run: Run, title: str | None, given: Any, episodes: int, at: At | None) -> Page:
    spec, name = run.spec, run.algorithm.name
    so_far = "" if run.finished else f" so far, of {spec.total:,}"
    page = Page(
        title or f"{name}{spec.name and ' on '}{spec.name}",
        f"Learnt in {run.steps:,} steps{so_far}, from seed {run.seed}.",
    )
    problem, metrics = _assess(run, given, episodes)
    mdp = problem.view(MDP) if problem else None
    is_hidden = isinstance(run.problem, POMDP)
    if problem and spec.options.get("evaluation_environment"):
        page.note(f"The policy was evaluated in {problem.name}.")
    if "from_log" in metrics:
        add_estimate(page, metrics["from_log"])
    elif mdp and mdp.is_estimated:
        page.note(f"The model was {mdp.origin}. Any regret or error is measured in that model.")
        if "estimate" in metrics:
            add_log_summary(page, metrics["estimate"].resampling)
    else:
        if run.origin:
            page.note(f"The model was {run.origin}. Every figure is measured in that model.")
        page.cards(_run_cards(run, run.problem.mdp if is_hidden else mdp, metrics, episodes))
        if not metrics.keys() & {"regret", "regret_bounds", "error"}:
            page.note("The distance from the optimum is not known.")
    page.heading("Learning")
    page.picture(plot(run))
    if diagnostics_of(run):
        page.picture(plot(run, "diagnostics"))
    page.table(run.curve, folded_as="The learning curve as a table")
    if problem and run.problem is None and run.objective and "regret" in metrics:
        # It is an environment with a transition table.
        evaluation = evaluate(problem.to_mdp(), run.policy, **run.objective.keywords())
        add_policy(page, run, plot_states(evaluation))
    else:
        add_policy(page, run, plot_run_policy(run, at), mdp)
    page.heading("Settings")
    options = {
        key: it
        for key, it in spec.options.items()
        if isinstance(it, int | float) or key == "features"
    }
    parameters = ", ".join(f"{key}={it}" for key, it in (public_parameters(spec) or {}).items())
    where = {"problem": spec.name or None, "parameters": parameters or None}
    general = {"objective": run.objective, "algorithm": name, "seed": run.seed}
    own = settings_of(run.algorithm if run.state is None else run.state.settings)
    page.fields(where | general | {key: it for key, it in options.items() if it is not False} | own)
    return page


def _run_cards(run: Run, mdp: MDP | None, metrics: dict[str, Any], episodes: int) -> list[Card]:
    cards, is_bandit = [], "total_regret" in metrics
    if "best_arm" in metrics:
        cards.append(Card("Chosen arm", str(metrics["best_arm"]), "the highest estimated mean"))
    if "interval" in metrics:
        within = f"95% interval {format_interval(*metrics['interval'])}"
        if "score" in metrics:
            meaning = f"{within}, in {metrics['games']:,} games against MCTS with random rollouts"
            cards.append(Card("Score", metrics["score"], meaning))
        else:
            meaning = f"{within}, over {metrics.get('episodes', episodes):,} fresh episodes"
            cards.append(Card("Mean return", metrics["mean_return"], meaning))
    if "value" in metrics:
        cards.append(value_card(mdp, metrics["value"]))
    if "stochastic_value" in metrics:
        meaning = "exact, sampling actions; the other figures are for the greedy policy"
        cards.append(Card("Stochastic value", metrics["stochastic_value"], meaning))
    if "stochastic_return" in metrics:
        within = f"95% interval {format_interval(*metrics['stochastic_interval'])}"
        meaning = f"{within}, sampling actions; the mean return is of greedy ones"
        cards.append(Card("Stochastic return", metrics["stochastic_return"], meaning))
    if not np.isnan(metrics.get("regret", np.nan)):
        meaning = (
            "regret per pull, since the previous evaluation point"
            if is_bandit
            else "the exact regret"
        )
        cards.append(Card("Distance from the optimum", metrics["regret"], meaning))
    if "regret_bounds" in metrics:
        meaning = f"the optimum is {range_text(*metrics['optimum'])}"
        cards.append(
            Card("Distance from the optimum", range_text(*metrics["regret_bounds"]), meaning)
        )
    if "total_regret" in metrics:
        cards.append(Card("Total regret", metrics["total_regret"], "against the best arm"))
    if "error" in metrics:
        cards.append(Card("Error", metrics["error"], MEANINGS["error"]))
    for name in ("score", "mean_return", "mean_reward"):
        known = [it for it in run.columns.get(name, ()) if not np.isnan(it)]
        if known and not cards:
            cards.append(Card(f"Last {name.replace('_', ' ')}", known[-1], MEANINGS[name]))
    if run.best is not None:
        scored = run.spec.options.get("evaluation_environment")
        where = f", in the evaluation environment {scored.name}" if scored else ""
        cards.append(Card("Best score", run.best.score, f"at step {run.best.step:,}{where}"))
    return cards


def _assess(run: Run, given: Any, episodes: int) -> tuple[Problem | None, dict[str, Any]]:
    """Return where a run was evaluated and its metrics, or None and none if it could not be."""
    if run.problem is not None:
        if given is not None:
            raise BellmarkError("This run has its problem saved with it. Leave out the problem.")
        if not run.spec.options.get("evaluation_environment"):
            saved = resolve_problem(run.problem)
            return saved, assess(saved, run, episodes)
    if not episodes or isinstance(run.policy, UnsavedPolicy):
        return None, {}
    try:
        scored = evaluation_problem_of(run.spec) if given is None else None
        problem = scored or problem_of(run, given)
        return problem, {} if problem is None else assess(problem, run, episodes, scored)
    except BellmarkError as error:
        if given is not None:
            raise
        # The page may be made on a machine that lacks the environment.
        logging.getLogger("bellmark").warning("The policy could not be evaluated. %s", error)
        return None, {}
