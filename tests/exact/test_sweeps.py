"""Visits by Gauss-Seidel sweeps, against dense linear algebra."""

import numpy as np
import pytest
from scipy import sparse

import bellmark as bm
from bellmark.exact.chains.long_run import LongRun
from bellmark.exact.chains.sweeps import visits_by_sweeps


def rows_of(moves):
    """Return the chain in which the states with no moves are terminal."""
    acting, terminal = np.flatnonzero(moves.any(axis=1)), np.flatnonzero(~moves.any(axis=1))
    pairs = acting, 0 * acting, sparse.csr_array(moves[acting]), np.zeros(len(acting))
    return bm.from_pairs(*pairs, terminal=terminal.tolist()).rows


@pytest.mark.parametrize("discount", [0, 0.9, 1])
@pytest.mark.parametrize("has_guess", [False, True])
def test_the_visits_of_an_episode(discount, has_guess):
    rng = np.random.default_rng(0)
    moves, start = rng.dirichlet(np.full(30, 0.3), 30), rng.dirichlet(np.ones(30))
    moves[[4, 29]] = 0
    guess = rng.random(30) if has_guess else None
    found = visits_by_sweeps(rows_of(moves), start, discount, 1e-14, guess)
    assert found == pytest.approx(np.linalg.solve(np.eye(30) - discount * moves.T, start), 1e-11)


def test_each_recurrent_class_keeps_its_own_probability():
    moves = np.zeros((5, 5))
    moves[0, [1, 3]], moves[1, 2], moves[2, 1] = (0.25, 0.75), 1, 1
    moves[3, [3, 4]], moves[4, 3] = (0.5, 0.5), 1
    long_run = LongRun(rows := rows_of(moves), np.eye(5)[0])
    visits = visits_by_sweeps(rows, long_run.recurrent.astype(float), 1.0, 1e-14)
    assert visits is not None
    assert long_run.shares(visits) == pytest.approx([0, 0.125, 0.125, 0.5, 0.25])


def test_sweeps_give_up_on_a_long_random_walk():
    moves = (np.eye(200, k=1) + np.eye(200, k=-1)) / 2
    moves[0, 0] = moves[-1, -1] = 0.5
    assert visits_by_sweeps(rows_of(moves), np.eye(200)[0], 1.0, 1e-14) is None
