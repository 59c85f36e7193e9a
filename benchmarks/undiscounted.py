"""Total and average reward against Storm and mdpsolver, and routing against SciPy's Dijkstra.

    pip install stormpy mdpsolver
    python -m benchmarks.undiscounted [CASE ...]

A time is the solve alone, on a model already built, at an absolute tolerance of 1e-6. Storm runs
each of its sound methods for totals, and its sound default for averages, whose precision stormpy
fixes at a relative 1e-6. mdpsolver solves only averages. Each peer method runs in its own process
and is stopped at eight times bellmark's time, so a ratio marked > is a lower bound.
"""

import resource
import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

import bellmark as bm
from benchmarks.models import Pairs, garnet, grid, inventory, tandem
from benchmarks.peers import TOLERANCE, Peer, fastest_peer, mdpsolver
from benchmarks.timing import best_seconds, print_table

PATIENCE = 8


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
    stays = model.transition.indices[model.transition.indptr[:-1]] == model.state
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


def storm(question: str, method: str | None, model: Pairs):
    import stormpy
    from stormpy import datastructures, environments, models

    entries, (pairs, states) = model.transition.tocoo(), model.transition.shape
    builder = datastructures.SparseMatrixBuilder[float](
        rows=pairs, columns=states, has_custom_row_grouping=True, row_groups=states
    )
    groups = np.searchsorted(model.state, np.arange(states))
    builder.add_next_values(*(part.tolist() for part in (*entries.coords, entries.data, groups)))
    labels = models.StateLabeling(states)
    for label, state in (("init", 0), ("goal", goal_of(model) if "goal" in question else 0)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    costs = models.SparseRewardModel[float](
        optional_state_action_reward_vector=np.abs(model.reward).tolist()
    )
    mdp = models.SparseMdp[float](
        models.SparseModelComponents[float](builder.build(), labels, {"cost": costs})
    )
    environment, formula = environments.sound(), stormpy.parse_property(question)
    settings = environment.solver().min_max()
    settings.precision, settings.relative_termination_criterion = stormpy.Rational(TOLERANCE), False
    if method:
        settings.method = getattr(environments.MinMaxMethod, method.upper().replace(" ", "_"))
    check = partial(stormpy.model_checking, mdp, formula, environment=environment)
    return lambda: -check().get_value(states // 2)


def mdpsolver_gain(model: Pairs, **settings):
    solve = mdpsolver(model._replace(discount=0.5), criterion="average", **settings)
    first = model.state == 0
    rewards, transition = model.reward[first], model.transition[first]

    def gain() -> float:
        values = np.array(solve())  # These are relative values, so one backup gives the gain.
        return np.max(rewards + transition @ values) - values[0]

    return gain


SOUND = "optimistic value iteration", "sound value iteration", "interval iteration", "topological"
PEERS: dict[str, dict[str, Peer]] = {
    "total": {f"Storm {method}": partial(storm, 'Rmin=? [F "goal"]', method) for method in SOUND},
    "average": {
        "mdpsolver mpi": mdpsolver_gain,
        "mdpsolver mpi, 10 steps": partial(mdpsolver_gain, parIterLim=10),
        "Storm": partial(storm, "Rmin=? [LRA]", None),
    },
}


def race(objective: str, names: list[str], ratios: list[float]) -> Iterator[list[object]]:
    keywords = {"average": True} if objective == "average" else {"discount": 1}
    for name in names:
        model = CASES[name]()
        solve = partial(bm.solve, model.build(), tolerance=TOLERANCE, **keywords)
        solution, ours = solve(), best_seconds(solve)
        peer = fastest_peer(model, PEERS[objective], grid(5, 1.0), PATIENCE * ours)
        middle = solution.values[len(solution.values) // 2]  # Peers report this state.
        assert solution.converged
        assert peer.values is None or np.isclose(peer.values, middle, 2e-6, 1e-5)
        ratios.append(peer.seconds / ours)
        mark = "> " if peer.values is None else ""
        theirs = [peer.method, f"{mark}{peer.seconds:.3g}", f"{mark}{ratios[-1]:.1f}"]
        yield [name, f"{len(solution.values):,}", ours, *theirs]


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


def slip() -> None:
    """Print the process's peak memory, as Linux counts it, for a million free cells with slip."""
    mdp = bm.from_map(np.zeros((1000, 1000)), goal=(300, 300), moves=8, slip=0.2, bump_cost=2)
    assert bm.solve(mdp).converged
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"A million cells with slip: {peak / 1e9:.2f} GB at the peak\n")


def main(names: list[str]) -> None:
    if "slip" in names:  # First, so that the peak is its own.
        slip()
    for objective in ("total", "average"):
        ratios: list[float] = []
        if cases := [name for name in names if name.startswith(objective)]:
            header = ["Model", "States", "bellmark, s", "Fastest peer", "Peer, s", "Ratio"]
            print_table(header, race(objective, cases, ratios))
            print(f"Geometric mean for the {objective}: at least {geometric_mean(ratios):.1f}\n")
    if "map" in names:
        header = ["Moves", "States", "bellmark, s", "Dijkstra, s", "Times Dijkstra's"]
        print_table(header, map(route, (4, 8)))


if __name__ == "__main__":
    main(sys.argv[1:] or ["slip", *CASES, "map"])
