"""The solvers for slow Markov chains, against dense linear algebra and closed forms."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import bellmark as bm
from bellmark.exact.graphs.dijkstra import distances_from
from bellmark.exact.linalg.multilevel import Multilevel
from bellmark.exact.linalg.sparse_elimination import factorise, without_diagonal


def blocks(size, links, rng):
    """Random blocks, in each of which every state is equally often entered, and rare moves on."""
    count = size * len(links)
    state = np.arange(count)
    link = np.repeat(links, size)
    targets = [np.argsort(state // size + rng.random(count)) for _ in range(4)]
    weights = np.r_[np.tile((1 - link) / 4, 4), link]
    places = np.tile(state, 5), np.concatenate([*targets, (state + size) % count])
    return sparse.csr_array((weights, places))


@pytest.mark.parametrize("seed", range(8))
def test_elimination_solves_both_systems(seed):
    rng = np.random.default_rng(seed)
    moves = without_diagonal(sparse.random_array((150, 150), density=seed / 200, rng=rng).tocsr())
    leak, rhs = rng.random(150) / 100, rng.normal(size=150)
    matrix = np.diag(moves.sum(axis=1) + leak) - moves.toarray()
    factors = factorise(moves, leak)
    assert factors.solve(rhs) == pytest.approx(np.linalg.solve(matrix, rhs))
    assert factors.solve_transposed(rhs) == pytest.approx(np.linalg.solve(matrix.T, rhs))


def test_elimination_is_cheap_on_a_plane_and_refused_on_a_random_graph():
    line = sparse.eye_array(100, k=1) + sparse.eye_array(100, k=-1)
    assert factorise(sparse.kronsum(line, line).tocsr(), np.ones(10_000), max_work=2e7)
    moves = without_diagonal(blocks(10_000, [0.1], np.random.default_rng(0)))
    assert factorise(moves, np.ones(10_000), max_work=1e9) is None


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("size", "links"), [(150, [1e-3, 1e-7] * 4), (5, [1e-6] * 240)])
def test_aggregation_solves_blocks_that_are_seldom_left(size, links, transposed):
    rng = np.random.default_rng(0)
    moves = without_diagonal(blocks(size, links, rng))
    leaving, rhs = moves.sum(axis=1) + 1e-8, rng.random(1200)
    jumps = sparse.diags_array(1 / leaving) @ moves
    matrix = np.eye(1200) - jumps.toarray()
    found = Multilevel(jumps, 1e-8 / leaving, transposed=transposed).solve(rhs, 1e-7)
    assert found == pytest.approx(
        np.linalg.solve(matrix.T if transposed else matrix, rhs), rel=1e-5
    )


def test_the_time_in_each_block_is_inverse_to_the_probability_of_leaving_it():
    rng = np.random.default_rng(0)
    links, state = 10 ** -rng.uniform(5, 8, 20), np.arange(6000)
    rewards = rng.random(6000)
    mdp = bm.from_pairs(state, 0 * state, blocks(300, links, rng), rewards)
    shares = np.repeat(1 / links, 300) / (300 / links).sum()
    found = bm.evaluate(mdp, average=True)
    assert found.values == pytest.approx(shares @ rewards, abs=found.error_bound + 1e-12)
    assert found.long_run_shares().array == pytest.approx(shares, rel=1e-5)


def test_three_independent_queues_have_a_product_of_geometric_shares():
    side, loads = 30, (0.5, 0.9, 1.2)
    lines = [sparse.diags_array([1.0, load], offsets=[-1, 1], shape=(side, side)) for load in loads]
    moves = sparse.kronsum(sparse.kronsum(lines[0], lines[1]), lines[2]) / 6
    state, transition = np.arange(side**3), moves + sparse.diags_array(1 - moves.sum(axis=1))
    mdp = bm.from_pairs(state, 0 * state, transition.tocsr(), np.zeros(side**3), discount=0)
    first, second, third = (load ** np.arange(side) for load in loads)
    expected = np.kron(third, np.kron(second, first))
    assert abs(bm.evaluate(mdp).long_run_shares().array - expected / expected.sum()).sum() < 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_distances_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((300, 300), density=0.004 * (1 + seed), rng=rng).tocsr()
    expected = csgraph.dijkstra(matrix, indices=[0, 1, 2], min_only=True)
    assert distances_from(matrix, np.arange(300) < 3).tolist() == expected.tolist()
