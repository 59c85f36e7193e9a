"""The summary of a training run."""

from typing import Any

from bellmark.api.inputs.learning import evaluation_problem_of
from bellmark.cli.contexts import plain_warnings
from bellmark.cli.output.dataset import column_fields, print_estimate
from bellmark.cli.output.log_summary import log_fields, print_log_summary
from bellmark.cli.output.printing import number, print_fields, print_json, print_line
from bellmark.cli.output.results import as_headings
from bellmark.core.mdp import MDP
from bellmark.core.problem import Problem
from bellmark.core.results.rounding import range_text
from bellmark.core.results.run import Run
from bellmark.training.assess import assess

_MEANINGS = {
    "value": "exact, from the start",
    "regret": "exact; the optimal policy has 0",
    "error": "root mean square, against the exact values",
    "stochastic_value": "exact, sampling actions; the other figures are for the greedy policy",
    "total_regret": "against always pulling the best arm",
}
_RANGES = {
    "optimum": "proved, for a policy that remembers all that it has seen",
    "regret_bounds": "the distance between the two lines above",
}


def print_run(
    problem: Problem | None, run: Run, seconds: float, episodes: int, as_json: bool
) -> None:
    """Evaluate a run and print the result. Without its problem, print only what was saved."""
    mdp = problem.view(MDP) if problem else None
    scored = problem and evaluation_problem_of(run.spec)
    fields = {
        **({"model": run.origin} if run.origin and not mdp else {}),
        "problem": run.spec.name,
        **(mdp.file_notes if mdp else column_fields(problem)),
        **({"evaluated_in": scored.name} if scored else {}),
        "algorithm": str(run.algorithm),
        "objective": run.objective and str(run.objective),
        "steps": run.steps,
        "seed": run.seed,
        "seconds": seconds,
    }
    with plain_warnings():
        figures = {} if problem is None else assess(problem, run, episodes, scored)
    if run.best is not None:
        figures |= {"best_score": run.best.score, "best_step": run.best.step}
    estimate, from_log, tested = figures.pop("estimate", None), figures.pop("from_log", None), None
    if mdp and "market" in mdp.notes:  # A trading policy is also tested on later dates.
        from bellmark.cli.output.backtest import backtest_fields, print_backtest
        from bellmark.problems.trading.backtest import backtest

        tested = backtest(mdp, run.policy)
    if as_json:
        print_json(
            (log_fields(estimate) if estimate else {})
            | ({"estimate": from_log.summary()} if from_log else {})
            | fields
            | figures
            | ({"backtest": backtest_fields(tested)} if tested else {})
            | {"curve": run.columns}
        )
    else:
        if estimate:
            print_log_summary(estimate)
        if from_log:
            print_estimate(from_log)
            print_line()
        _print_summary(run, mdp, fields, figures, episodes)
        if tested:
            print_line()
            print_backtest(tested)


def _print_summary(
    run: Run, mdp: MDP | None, fields: dict[str, Any], figures: dict[str, Any], episodes: int
) -> None:
    lines = fields | {"steps": f"{run.steps:,}", "seconds": number(fields["seconds"], 3)}
    meanings = dict(_MEANINGS)
    if mdp and mdp.is_estimated:
        meanings = dict.fromkeys(meanings, f"in a model {mdp.origin}")
    episodes = figures.pop("episodes", episodes)
    ranges = {name: figures.pop(name) for name in _RANGES if name in figures}
    if "interval" in figures:
        low, high = (number(end, 5) for end in figures.pop("interval"))
        within, games = f"95% interval {low} to {high}", figures.pop("games", 0)
        meanings["mean_return"] = f"{within}, over {episodes:,} fresh episodes"
        meanings["score"] = f"{within}, in {games:,} games against MCTS with random rollouts"
    if "stochastic_interval" in figures:
        low, high = (number(end, 5) for end in figures.pop("stochastic_interval"))
        meanings["stochastic_return"] = (
            f"95% interval {low} to {high}, sampling actions; the mean return is of greedy ones"
        )
    if "best_step" in figures:
        meanings["best_score"] = (
            f"at step {figures.pop('best_step'):,}; with --out DIR it is DIR/best"
        )
    if "total_regret" in figures:
        meanings["regret"] = meanings["mean_reward"] = (
            "per pull, since the previous evaluation point"
        )
    if "best_arm" in figures:
        lines["best_arm"] = figures.pop("best_arm")
    lines |= {name: f"{number(value, 5)} ({meanings[name]})" for name, value in figures.items()}
    lines |= {name: f"{range_text(*ends)} ({_RANGES[name]})" for name, ends in ranges.items()}
    print_fields(as_headings({name: it for name, it in lines.items() if it is not None}))
