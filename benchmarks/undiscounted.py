"""Total and average reward against Storm and mdpsolver, and routing against SciPy's Dijkstra.

    pip install stormpy mdpsolver
    python -m benchmarks.undiscounted [CASE ...]

A time is the solve alone, on a model already built, at an absolute tolerance of 1e-6. Storm runs
each of its sound methods for totals, and its sound default for averages, whose precision stormpy
fixes at a relative 1e-6. mdpsolver solves only averages. Each peer method runs in its own process
and is stopped at ten times bellmark's time, so a ratio marked > is a lower bound.
"""

import math
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

import bellmark as bm
from benchmarks.models import Pairs, garnet, grid, inventory, tandem
from benchmarks.timing import best_seconds, print_table

TOLERANCE = 1e-6
PATIENCE = 10
Solver = Callable[[], np.ndarray]


def with_costs(model: Pairs) -> Pairs:
    return model._replace(reward=-np.abs(model.reward))


def redirected(model: Pairs, state: int, target: int, reward: float) -> Pairs:
    """Make every action of a state lead to one target."""
    changed = model.state == state
    rows = np.flatnonzero(changed)
    jumps = sparse.csr_matrix(
        (np.ones(len(rows)), (rows, np.full(len(rows), target))), model.transition.shape
    )
    transition = sparse.csr_matrix(sparse.diags_array(1.0 - changed) @ model.transition + jumps)
    transition.eliminate_zeros()
    transition.sort_indices()
    return model._replace(transition=transition, reward=np.where(changed, reward, model.reward))


def with_an_end(model: Pairs) -> Pairs:
    """Turn the discount into a chance of moving to a last state, where nothing more is paid."""
    pairs, states = model.transition.shape
    ending = sparse.csr_matrix(np.full((pairs, 1), 1 - model.discount))
    blocks = [[model.discount * model.transition, ending], [None, sparse.eye(1)]]
    return Pairs(
        np.append(model.state, states),
        np.append(model.action, 0),
        sparse.bmat(blocks, format="csr"),
        np.append(model.reward, 0.0),
        1.0,
    )


def goal_of(model: Pairs) -> int:
    """Return the state that costs nothing and is never left."""
    stays = np.asarray(model.transition[np.arange(len(model.state)), model.state]).ravel() > 0.999
    return int(model.state[stays & (model.reward == 0)][0])


def patrol(side: int) -> Pairs:
    """The grid as a round trip: each step costs more, but for one from the goal to a corner."""
    model = grid(side, 1.0)
    return redirected(model._replace(reward=model.reward - 0.1 * side), goal_of(model), 0, 0.0)


CASES: dict[str, Callable[[], Pairs]] = {
    "total-grid": lambda: grid(400, 1.0),
    "total-queue": lambda: redirected(tandem(200, 1.0), 0, 0, 0.0),
    "total-inventory": lambda: with_an_end(inventory(100, 20.0, 0.99)),
    "total-random": lambda: with_an_end(with_costs(garnet(50_000, 10, 10, 0.99))),
    "average-grid": lambda: patrol(300),
    "average-queue": lambda: tandem(200, 1.0),
    "average-inventory": lambda: inventory(100, 20.0, 1.0),
    "average-random": lambda: with_costs(garnet(50_000, 10, 10, 1.0)),
}


def storm_solvers(model: Pairs, average: bool) -> dict[str, Solver]:
    import stormpy
    from stormpy import datastructures, environments, models

    entries, (pairs, states) = model.transition.tocoo(), model.transition.shape
    builder = datastructures.SparseMatrixBuilder[float](
        rows=pairs, columns=states, entries=entries.nnz, has_custom_row_grouping=True,
        row_groups=states,
    )  # fmt: skip
    groups = np.searchsorted(model.state, np.arange(states)).tolist()
    builder.add_next_values(
        entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), groups
    )
    labels = models.StateLabeling(states)
    for label, state in (("init", 0), ("goal", 0 if average else goal_of(model))):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    costs = models.SparseRewardModel[float](
        optional_state_action_reward_vector=np.abs(model.reward).tolist()
    )
    mdp = models.SparseMdp[float](
        models.SparseModelComponents[float](builder.build(), labels, {"cost": costs})
    )
    question = stormpy.parse_property("Rmin=? [LRA]" if average else 'Rmin=? [F "goal"]')

    def solve(method: str | None) -> np.ndarray:
        environment = environments.sound()
        settings = environment.solver.min_max
        settings.precision = stormpy.Rational(TOLERANCE)
        settings.relative_termination_criterion = False
        if method:
            settings.method = getattr(environments.MinMaxMethod, method.upper().replace(" ", "_"))
        return -np.array(
            stormpy.model_checking(mdp, question, environment=environment).get_values()
        )

    if average:
        return {"Storm": partial(solve, None)}
    methods = (
        "optimistic value iteration",
        "sound value iteration",
        "interval iteration",
        "topological",
    )
    return {f"Storm, {method}": partial(solve, method) for method in methods}


def mdpsolver_solvers(model: Pairs) -> dict[str, Solver]:
    import mdpsolver

    cuts = np.searchsorted(model.state, np.arange(1, model.transition.shape[1]))

    def nested(entries: np.ndarray) -> list[list[list[float]]]:
        rows = [row.tolist() for row in np.split(entries, model.transition.indptr[1:-1])]
        return [
            rows[first:stop] for first, stop in zip([0, *cuts], [*cuts, len(rows)], strict=True)
        ]

    problem = mdpsolver.model()
    problem.mdp(
        rewards=[rewards.tolist() for rewards in np.split(model.reward, cuts)],
        tranMatProbs=nested(model.transition.data),
        tranMatColumns=nested(model.transition.indices),
    )

    def solve(**settings: object) -> np.ndarray:
        problem.solve(criterion="average", tolerance=TOLERANCE, **settings)
        values = np.array(problem.getValueVector())  # Relative values: one backup gives the gain.
        rows = slice(cuts[0])
        return np.max(model.reward[rows] + model.transition[rows] @ values) - values[:1]

    return {
        "mdpsolver, mpi": solve,
        "mdpsolver, mpi of 10": partial(solve, parIterLim=10),
        "mdpsolver, vi": partial(solve, algorithm="vi"),
    }


def timed_apart(solver: Solver, limit: float) -> tuple[float, np.ndarray | None]:
    """Run a solver in a copy of this process, and give up on it after `limit` seconds."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def run() -> None:
        began = time.perf_counter()
        values = solver()
        writer.send((time.perf_counter() - began, values))

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    result = reader.recv() if reader.poll(limit) else (math.inf, None)
    process.kill()
    process.join()
    return result


def race(names: list[str], ratios: list[float]) -> Iterator[list[object]]:
    for name in names:
        model, average = CASES[name](), name.startswith("average")
        objective = {"average": True} if average else {"discount": 1}
        solve = partial(bm.solve, model.build(), tolerance=TOLERANCE, **objective)
        solution = solve()
        assert solution.converged
        ours = best_seconds(solve)
        solvers = storm_solvers(model, average) | (mdpsolver_solvers(model) if average else {})
        theirs, fastest = PATIENCE * ours, None
        for method, solver in solvers.items():
            seconds, values = timed_apart(solver, theirs + 0.05)
            if seconds < theirs:
                assert np.allclose(values, solution.values, rtol=1e-5, atol=1e-5), method
                theirs, fastest = seconds, method
        ratios.append(theirs / ours)
        mark = "" if fastest else "> "
        peer = fastest or "none finished"
        yield [
            name,
            f"{len(solution.values):,}",
            ours,
            peer,
            f"{mark}{theirs:.3g}",
            f"{mark}{ratios[-1]:.1f}",
        ]


def route(moves: int) -> list[object]:
    """A million cells, a fifth of them walls. SciPy is given the reversed graph ready made."""
    walls = np.random.default_rng(0).random((1000, 1000)) < 0.2
    walls[295:305, 295:305] = False
    mdp = bm.from_map(walls, goal=(300, 300), moves=moves)
    rows, states = mdp.rows, len(mdp.states)
    source = np.repeat(np.arange(states), np.diff(rows.first_pair))
    moving = source != rows.next_state
    edges = -rows.reward[moving], (rows.next_state[moving], source[moving])
    graph = sparse.csr_matrix(edges, (states, states))
    search = partial(dijkstra, graph, indices=mdp.states.index((300, 300)))
    assert np.allclose(bm.solve(mdp).values, search(), rtol=0, atol=TOLERANCE)
    ours, theirs = best_seconds(partial(bm.solve, mdp)), best_seconds(search)
    return [moves, f"{states:,}", ours, theirs, ours / theirs]


def main(names: list[str]) -> None:
    for objective in ("total", "average"):
        ratios: list[float] = []
        if cases := [name for name in names if name.startswith(objective)]:
            header = ["Model", "States", "bellmark, s", "Fastest peer", "Peer, s", "Ratio"]
            print_table(header, race(cases, ratios))
            print(f"Geometric mean for the {objective}: at least {geometric_mean(ratios):.1f}\n")
    if "map" in names:
        header = ["Moves", "States", "bellmark, s", "Dijkstra, s", "Times Dijkstra's"]
        print_table(header, map(route, (4, 8)))


if __name__ == "__main__":
    main(sys.argv[1:] or [*CASES, "map"])
