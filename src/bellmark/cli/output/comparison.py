"""The summary of a comparison."""

from bellmark.cli.output.printing import number, print_json, print_line, print_rows
from bellmark.core.results.comparison import Comparison


def print_comparison(comparison: Comparison, as_json: bool) -> None:
    rows = comparison.to_frame().to_dicts()
    steps, seeds = int(comparison.steps[-1]), comparison.seed_count
    if as_json:
        heading = {"model": comparison.origin} if comparison.origin else {}
        print_json(
            heading
            | {"problem": comparison.problem, "steps": steps, "seeds": seeds, "results": rows}
        )
    else:
        if comparison.origin:
            print_line(f"The model was {comparison.origin}.")
            print_line("The figures and intervals below take it as true.")
        print_line(f"After {steps:,} steps: means of {seeds:,} runs, with 95% intervals.")
        if comparison.scoring:
            print_line(comparison.scoring)
        print_line()
        measures = sorted(comparison.measures, key=lambda name: name != comparison.headline)
        print_rows(
            ["algorithm", *(name.replace("_", " ") for name in measures)],
            [[row["algorithm"], *(_with_interval(row, name) for name in measures)] for row in rows],
        )


def _with_interval(row: dict[str, float | None], measure: str) -> str:
    mean, low, high = (row[measure + end] for end in ("", "_low", "_high"))
    if mean is None:
        return ""
    interval = "" if low is None or high is None else f" ({number(low, 4)} to {number(high, 4)})"
    return number(mean, 4) + interval
