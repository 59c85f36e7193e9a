"""Totals on published model-checking benchmarks, against Storm.

    pip install stormpy
    python -m benchmarks.published FOLDER [PATTERN ...]          # times and ratios
    python -m benchmarks.published FOLDER --check [PATTERN ...]  # values only, by default all

FOLDER holds PRISM models and their properties, and a `reference.csv` with the columns id, model,
props, constants, property and value. A pattern is an id with wildcards, "main" or "held-out".

Storm builds each instance, in a process with limits on time and memory. Both sides then solve it
for every state, Storm by its sound default at a relative 1e-6, and bellmark to the absolute error
that this allows at the start. A time is the best of three, and a ratio marked > is a lower bound.
"""

import argparse
import csv
import math
import multiprocessing
import resource
import tarfile
import tempfile
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy import sparse

import bellmark as bm
from benchmarks.timing import best_seconds, print_table

SETS = {
    "main": """
        airport-mdp.100-100.time_min consensus.4-4.disagree consensus.4-4.steps_max
        csma.3-2.time_max eajs.4-200-9.ExpUtil firewire.false-36-200.time_max
        manymecs.10000.prob_max mer.100-0.1.prob_max obstacle-mdp.400.steps_min
        random-grid.40-0.3-0.3.time_min refuel-mdp.50-25.reach_max
        resource-gathering.400-30-30.expsteps wlan.3-0.cost_max zeroconf.1000-4-false.correct_max
    """,
    "held-out": """
        airport-mdp.130-130.time_min bigmec.100000.prob_max consensus.4-4.c2
        consensus.4-4.steps_min csma.3-2.some_before firewire.true-3-200.time_min
        manymecs.100000.prob_max mer.250-0.1.prob_max wlan.3-0.time_max
        zeroconf.1000-4-false.correct_min
    """,
}
PRECISION = 1e-6
MAX_STATES, MAX_BYTES = 2_100_000, 6 << 30
BUILD_SECONDS, SOLVE_SECONDS = 120, 10


def storm_instance(folder: Path, case: dict[str, str]):
    """Return Storm's explicit model, and the property to check."""
    import stormpy

    program = stormpy.parse_prism_program(str(folder / case["model"]))
    properties = stormpy.parse_properties((folder / case["props"]).read_text(), program)
    wanted = [next(found for found in properties if found.get_name() == case["property"])]
    if constants := case["constants"]:
        program, wanted = stormpy.instantiate_constants(program, constants, wanted)
    return stormpy.build_model(program, wanted), wanted[0]


def exported_arrays(model) -> dict[str, bytes]:
    """Return the model's arrays by file name, through Storm's binary format."""
    import stormpy

    with tempfile.NamedTemporaryFile(suffix=".umb") as file:
        stormpy.io.export_to_umb(model, file.name)
        with tarfile.open(file.name) as archive:
            members = filter(tarfile.TarInfo.isfile, archive)
            return {member.name: archive.extractfile(member).read() for member in members}


def total_reward_problem(model, formula) -> tuple[bm.MDP, float]:
    """Translate an expected reward, an expected time or a probability until a goal.

    Also return what is earned before the first step: a start at the goal has probability 1.
    """
    import stormpy

    def satisfying(condition) -> np.ndarray:
        mask = np.zeros(model.nr_states, bool)
        mask[list(stormpy.model_checking(model, condition).get_truth_values_vector())] = True
        return mask

    arrays, shape = exported_arrays(model), (model.nr_choices, model.nr_states)
    columns, starts = (
        np.frombuffer(arrays[name], np.int64)
        for name in ("branch-to-target.bin", "choice-to-branches.bin")
    )
    entries = np.frombuffer(arrays["branch-to-probability.bin"])
    transition = sparse.csr_array((entries, columns, starts), shape)
    state = np.arange(model.nr_states)
    if groups := arrays.get("state-to-choices.bin"):  # A Markov chain has none.
        state = state.repeat(np.diff(np.frombuffer(groups, np.int64)))

    path = formula.subformula
    goal = satisfying(path.right_subformula if path.is_until_formula else path.subformula)
    ends = goal | ~satisfying(path.left_subformula) if path.is_until_formula else goal
    if formula.is_probability_operator_formula:
        reward = transition @ goal.astype(float)
    else:
        reward = np.full(len(state), 0.0 if formula.is_reward_operator_formula else 1.0)
        for name in filter(lambda name: name.startswith("annotations/rewards/"), arrays):
            numbers = np.frombuffer(arrays[name])
            reward += numbers[state] if "/states/" in name else numbers
    action = np.arange(len(state)) - state.searchsorted(state)
    options = {"start": int(model.initial_states[0]), "terminal": np.flatnonzero(ends).tolist()}
    minimize = "min=?" in str(formula)
    mdp = bm.from_pairs(state, action, transition, reward, minimize=minimize, discount=1, **options)
    return mdp, float(formula.is_probability_operator_formula and goal[options["start"]])


def measure(folder: Path, case: dict[str, str], timed: bool, pipe) -> None:
    """Send the number of states, then bellmark's result, then Storm's time."""
    import stormpy

    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    warnings.simplefilter("ignore", bm.ConvergenceWarning)  # The table shows the bound.
    model, question = storm_instance(folder, case)
    if model.nr_states > MAX_STATES:
        return
    mdp, earned = total_reward_problem(model, question.get_raw_formula())
    pipe.send(model.nr_states)
    solve = partial(bm.solve, mdp, tolerance=PRECISION * (float(case["value"]) or 1))
    solution = solve()
    seconds = best_seconds(solve) if timed else math.nan
    value = earned + solution.value(int(model.initial_states[0]))
    pipe.send((value, solution.error_bound, seconds))
    if timed:
        check = partial(stormpy.model_checking, model, question)
        pipe.send(first := best_seconds(check, 1))
        pipe.send(min(first, best_seconds(check, 2)) if first < SOLVE_SECONDS / 3 else first)


def results_of(folder: Path, case: dict[str, str], timed: bool) -> list:
    """Return what `measure` sends, until it ends, fails or runs out of time."""
    received, sent = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=measure, args=(folder, case, timed, sent))
    process.start()
    sent.close()
    results = []
    try:
        for seconds in (BUILD_SECONDS, BUILD_SECONDS, SOLVE_SECONDS, SOLVE_SECONDS):
            if not received.poll(seconds):
                break
            results.append(received.recv())
    except EOFError:
        pass
    process.kill()
    process.join()
    return results


def table_rows(folder: Path, cases: list, timed: bool, ratios: list[float]) -> Iterator[list]:
    for case in cases:
        results, reference = results_of(folder, case, timed), float(case["value"])
        if len(results) < 2:
            yield [case["id"], "", "not solved in time" if results else "too large to build"]
            continue
        states, (value, bound, ours), *theirs = results
        is_right = math.isclose(value, reference, rel_tol=PRECISION)
        row = [case["id"], f"{states:,}", "right" if is_right else f"WRONG: {value}"]
        if timed:
            mark, seconds = ("", theirs[-1]) if theirs else ("> ", SOLVE_SECONDS)
            ratios += [seconds / ours] * bool(theirs)
            yield [*row, ours, f"{mark}{seconds:.3g}", f"{mark}{seconds / ours:.1f}"]
        else:
            yield [*row, bound / (reference or 1)]


def matching_cases(folder: Path, pattern: str) -> list[dict[str, str]]:
    cases = csv.DictReader((folder / "reference.csv").read_text().splitlines())
    names = SETS.get(pattern, pattern).split()
    return [case for case in cases if any(fnmatch(case["id"], name) for name in names)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--check", action="store_true", help="check the values, without timing")
    options = parser.parse_intermixed_args()
    if not (listing := options.folder / "reference.csv").is_file():
        parser.error(f"{listing} does not exist. Give the folder of the published models.")
    columns = ["Bound / value"] if options.check else ["bellmark, s", "Storm, s", "Ratio"]
    for pattern in options.patterns or (["*"] if options.check else SETS):
        if not (chosen := matching_cases(options.folder, pattern)):
            parser.error(f"No id in {listing} matches {pattern!r}.")
        ratios: list[float] = []
        rows = table_rows(options.folder, chosen, not options.check, ratios)
        print_table(["Instance", "States", "Value", *columns], rows)
        if ratios:
            summary = f"geometric mean {geometric_mean(ratios):.1f}, lowest {min(ratios):.1f}"
            print(f"{pattern}, on the {len(ratios)} that Storm finished: {summary}\n")


if __name__ == "__main__":
    main()
