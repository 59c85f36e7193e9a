"""`bellmark evaluate-logs`: estimate a bandit policy's value from a log of decisions."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bellmark.cli.options.policies import load_policy
from bellmark.cli.options.problem import Encoding, Json, Sheet, grouped_assignments
from bellmark.cli.output.printing import number, print_fields, print_json, print_line, print_rows
from bellmark.core.errors import BellmarkError


def command(
    log: Annotated[str, Argument(help="A table with a row for each decision.")],
    policy: Annotated[
        str | None, Option(metavar="NAME", help="An arm, a saved folder, or module.py:name.")
    ] = None,
    fit: Annotated[
        str | None, Option(metavar="FILE", help="Fit the policy to this other log instead.")
    ] = None,
    algorithm: Annotated[
        str | None, Option(metavar="NAME", help="To fit. Default: logistic for clicks, or linucb.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save the fitted policy.")] = None,
    context: Annotated[
        str | None, Option(metavar="HEADING", help="The context's column. Several: age,device.")
    ] = None,
    arms: Annotated[
        str | None, Option(metavar="FILE", help="A table of the arms and their features.")
    ] = None,
    columns: Annotated[
        list[str] | None, Option(metavar="NAME=HEADING", help="A column's heading. Repeatable.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    confidence: Annotated[float, Option(metavar="P", help="Of the intervals.")] = 0.95,
    reward_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The possible rewards. Default: the range in the log."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Estimate a bandit policy's mean reward from a log of another policy's decisions."""
    from bellmark.api.saving import save
    from bellmark.bandits.offline.estimators import evaluate_logs
    from bellmark.bandits.offline.fitting import fit_logs
    from bellmark.store.policy_sources import load_if_folder

    if (policy is None) == (fit is None):
        raise BellmarkError("Give either --policy, or --fit with a log to learn the policy from.")
    if fit is None and (algorithm or out):
        raise BellmarkError("--algorithm and --out are for a fitted policy. Give --fit too.")
    if fit is not None and Path(fit).resolve() == Path(log).resolve():
        raise BellmarkError(
            "A policy looks too good on the log that it was fitted to. Give another."
        )
    names = [name.strip() for name in context.split(",")] if context else []
    reading: dict[str, Any] = {
        "context": names[0] if len(names) == 1 else names or None,
        "columns": grouped_assignments("--columns", columns or []),
        "arms": arms,
        "sheet": sheet,
        "encoding": encoding,
    }
    with load_policy(policy) as given, redirect_stdout(sys.stderr):
        target = load_if_folder(given) if fit is None else fit_logs(fit, algorithm, **reading)
        result = evaluate_logs(
            log, target, **reading, confidence=confidence, reward_range=reward_range
        )
    if out is not None:
        save(target, out)
    estimates = result.to_frame()
    fields: dict[str, Any] = {
        "rows": result.rows,
        "effective_sample_size": result.effective_sample_size,
    }
    fields |= {"confidence": confidence, **result.notes}
    if as_json:
        lead = {"supported": result.supported, "mean": result.mean, "interval": result.interval}
        print_json(lead | fields | {"estimates": estimates.to_dicts()})
        return
    if not result.supported:
        print_line("The log never tries some of what the policy plays, so trust no mean below.\n")
    print_rows(estimates.columns, estimates.rows(), lambda value: number(value, 4))
    print_line()
    print_fields(fields | {"effective_sample_size": round(result.effective_sample_size)})
