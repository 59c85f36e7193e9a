"""Solving under two constraints, on random models.

    python -m benchmarks.constraints [highs] [large] [storm]

highs  2,500 states, against HiGHS on the occupation measure.
large  100,000 states with a discount, and 10,000 under each other objective, against one solve
       with no constraints.
storm  Totals, against Storm's multi-objective queries.

Each limit is halfway between the measure's least possible total and its total under the
unconstrained optimum. Compiling and building are left out of every time.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

import bellmark as bm
from bellmark.core.measure import Measure
from benchmarks.models import Pairs, garnet
from benchmarks.timing import best_seconds, print_table

ACTIONS, BRANCHING, DISCOUNT, SEED = 5, 5, 0.95, 1


class Case:
    def __init__(self, states: int, ending: float = 0.0, **objective) -> None:
        """With `ending`, each step has that probability of reaching an added terminal state."""
        model = garnet(states, ACTIONS, BRANCHING, DISCOUNT, SEED)
        if ending:
            ends = np.full((len(model.reward), 1), ending)
            model = model._replace(
                transition=sparse.hstack([(1 - ending) * model.transition, ends], "csr")
            )
        self.model: Pairs = model
        self.amounts = np.random.default_rng(SEED + 1).random((2, len(model.reward)))
        self.objective = objective
        measures = {name: Measure(it) for name, it in zip("ab", self.amounts, strict=True)}
        options = {"start": 0, "terminal": [states] if ending else []}
        self.mdp = replace(bm.from_pairs(*model[:4], **options), measures=measures)
        free = bm.solve(self.mdp, **objective, at_most={"a": 1e9}).measures
        self.limits = {}
        for name, amount in zip("ab", self.amounts, strict=True):
            least = bm.from_pairs(*model[:3], amount, minimize=True, **options)
            self.limits[name] = (free[name] + bm.solve(least, **objective).value(0)) / 2

    def solve(self, **keywords) -> bm.ConstrainedSolution:
        return bm.solve(self.mdp, **self.objective, at_most=self.limits, **keywords)


def highs_rows() -> Iterator[tuple[object, ...]]:
    import highspy

    case = Case(2500, discount=DISCOUNT)
    model, pairs = case.model, len(case.model.reward)
    leaving = sparse.csr_array((np.ones(pairs), (model.state, np.arange(pairs))))
    matrix = sparse.vstack([leaving - DISCOUNT * model.transition.T, case.amounts], "csr")
    start, limits = np.eye(1, 2500)[0], list(case.limits.values())
    value, ours = case.solve().value(0), best_seconds(case.solve, 5)
    for method in ("ipm", "simplex"):
        highs = highspy.Highs()
        for option in {"output_flag": False, "solver": method, "time_limit": 45.0}.items():
            highs.setOptionValue(*option)
        highs.addVars(pairs, np.zeros(pairs), np.full(pairs, np.inf))
        highs.changeColsCost(pairs, np.arange(pairs), -model.reward)
        bounds = np.append(start, [-np.inf] * 2), np.append(start, limits)
        highs.addRows(2502, *bounds, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)
        theirs = best_seconds(highs.run, 1)
        if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            yield method, theirs, ours, theirs / ours, abs(highs.getObjectiveValue() + value)
        else:
            yield method, f"over {theirs:.0f}", ours, f"over {theirs / ours:.0f}", ""


def large_rows() -> Iterator[tuple[object, ...]]:
    for name, options in {
        "discount": {"discount": DISCOUNT},
        "total": {"ending": 1 - DISCOUNT, "discount": 1},
        "average": {"average": True},
        "horizon of 10": {"horizon": 10},
    }.items():
        Case(1000, **options).solve()
        case = Case(states := 100_000 if name == "discount" else 10_000, **options)
        plain = best_seconds(partial(bm.solve, case.mdp, **case.objective), 5)
        began, best = time.perf_counter(), case.solve()
        seconds = time.perf_counter() - began
        yield (
            name,
            states,
            plain,
            seconds,
            seconds / plain,
            best.error_bound,
            len(best.table.mixed()),
        )


def storm_query(case: Case, precision: float):
    import stormpy
    from stormpy import datastructures, environments, models

    states, pairs = len(case.mdp.states), len(case.model.reward)
    # Storm needs an action in every state, so the terminal one loops.
    entries = sparse.vstack([case.model.transition, np.eye(1, states, states - 1)], "csr").tocoo()
    builder = datastructures.SparseMatrixBuilder[float](
        rows=pairs + 1, columns=states, has_custom_row_grouping=True, row_groups=states
    )
    groups = np.searchsorted(case.model.state, np.arange(states))
    builder.add_next_values(*(part.tolist() for part in (*entries.coords, entries.data, groups)))
    labels = models.StateLabeling(states)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    rewards = {
        name: models.SparseRewardModel[float](optional_state_action_reward_vector=[*amounts, 0.0])
        for name, amounts in zip("rab", [case.model.reward, *case.amounts], strict=True)
    }
    mdp = models.SparseMdp[float](
        models.SparseModelComponents[float](builder.build(), labels, rewards)
    )
    limits = ", ".join(f'R{{"{name}"}}<={limit:.15f} [C]' for name, limit in case.limits.items())
    formula = stormpy.parse_property(f'multi(R{{"r"}}max=? [C], {limits})')
    environment = environments.default(mdp)
    environment.modelchecker().multi().precision = stormpy.Rational(precision)
    return lambda: stormpy.model_checking(mdp, formula, environment=environment).get_value(0)


def storm_rows() -> Iterator[tuple[object, ...]]:
    for states in (2500, 10_000):
        case = Case(states, ending=1 - DISCOUNT, discount=1)
        for precision in (1e-4, 1e-6):
            solve, query = partial(case.solve, tolerance=precision), storm_query(case, precision)
            value, ours = solve().value(0), best_seconds(solve)
            began, answer = time.perf_counter(), query()
            theirs = time.perf_counter() - began
            yield states, precision, theirs, ours, theirs / ours, abs(answer - value)


TABLES = {
    "highs": (["Method", "HiGHS", "bellmark", "Ratio", "Difference in value"], highs_rows),
    "large": (["Objective", "States", "Plain", "Constrained", "Ratio", "Gap", "Mixed"], large_rows),
    "storm": (["States", "Precision", "Storm", "bellmark", "Ratio", "Difference"], storm_rows),
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        header, rows = TABLES[table]
        print_table(header, rows())
