"""The ratios of the README's Speed table, each the median of three runs in fresh processes.

    PEER_PYTHON=peers/bin/python python -m benchmarks.headlines [--published FOLDER] [ROW ...]

A row calls the benchmark that documents it, and needs that benchmark's peers. `total` needs the
FOLDER of `benchmarks.published`. Deep learning is measured by `benchmarks.deep`.
"""

import argparse
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.timing import in_fresh_process, print_row, print_table


def shown(rows):
    """Print a benchmark's rows as they are measured, and return them."""
    return [print_row(row) or row for row in rows]


def number(cell):
    """Return the number that a cell such as "2,454×" begins with."""
    return float(cell.split()[0].strip("×").replace(",", ""))


def chosen(names, options):
    return [name for name in names if fnmatch(name, options.cases)]


def discounted(options):
    from benchmarks.discounted import SUITE, race

    rows = shown(race({name: SUITE[name] for name in chosen(SUITE, options)}))
    return {"geometric mean": rows[-1][-1]}


def total(options):
    from benchmarks.published import SETS, matching_cases, table_rows

    names, ratios = " ".join(chosen(SETS["main"].split(), options)), []
    cases = matching_cases(options.published, names)
    rows = shown(table_rows(options.published, cases, True, ratios))
    assert all(row[2] == "right" for row in rows)
    return {"geometric mean": geometric_mean(ratios)}


def average(options):
    from benchmarks.undiscounted import CASES, race

    names, ratios = [name for name in CASES if name.startswith("average")], []
    shown(race("average", chosen(names, options), ratios))
    return {"geometric mean, at least": geometric_mean(ratios)}


def q_learning(options):
    from benchmarks.tabular import taxi_rows

    return {"Taxi": next(number(row[-1]) for row in shown(taxi_rows()) if row[0] == "bellmark")}


def bandit(options):
    from benchmarks.bandits import study_row

    rows = shown(map(study_row, chosen(["casino-a", "casino-b"], options)))
    return {"lowest": min(number(row[-1]) for row in rows)}


def contextual(options):
    from benchmarks.contextual_bandits import TASKS, speed_row

    rows = shown(map(speed_row, chosen(TASKS, options)))
    ratios = [number(rate) / number(peer) for _, *ours, peer in rows for rate in ours]
    return {"lowest": min(ratios), "highest": max(ratios)}


def search(options):
    from benchmarks.search import RACES, race

    (row,) = shown(race(*case) for case in RACES if case[1] == "connect_four")
    return {"Connect Four": row[-1]}


ROWS = {
    row.__name__.replace("_", "-"): row
    for row in (discounted, total, average, q_learning, bandit, contextual, search)
}


def measure(name, options):
    runs = []
    for run in range(1, options.runs + 1):
        runs.append(in_fresh_process(ROWS[name], options))
        print(f"{name}, run {run}: {runs[-1]}\n", flush=True)
    for figure in runs[0]:
        ratios = [run[figure] for run in runs]
        yield name, figure, *(f"{ratio:,.2f}" for ratio in (*ratios, median(ratios)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--published", type=Path, help="the folder of the published models")
    parser.add_argument("--cases", default="*", help="only a row's cases that match this pattern")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()!r}. Choose from {', '.join(ROWS)}.")
    if "total" in options.rows and not options.published:
        parser.error("The row total needs --published FOLDER.")
    header = ["Row", "Ratio", *(f"Run {run + 1}" for run in range(options.runs)), "Median"]
    for name in options.rows:
        print_table(header, list(measure(name, options)))


if __name__ == "__main__":
    main()
