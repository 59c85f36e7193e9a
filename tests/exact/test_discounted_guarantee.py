"""Every method's values, policy and bound, against an independent solution."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

import bellmark as bm
from bellmark.exact.linalg.incomplete_lu import factorise_with_fill
from bellmark.exact.solve import METHODS
from benchmarks import models
from tests.exact.enumeration import Chain, chosen_pairs, exact_row


class Reference:
    """Howard's policy iteration by SuperLU, refined in extended precision."""

    def __init__(self, model):
        self.model = model
        rows = model.transition.astype(np.longdouble)
        self.rows = sparse.diags_array(1 / np.asarray(rows.sum(axis=1)).ravel()) @ rows
        self.edges = np.searchsorted(model.state, np.arange(rows.shape[1] + 1))
        self.acting = np.flatnonzero(np.diff(self.edges))
        pairs = self.edges[self.acting]
        while True:
            self.values = self.value_of(pairs)
            q = model.reward + model.discount * (self.rows @ self.values)
            best = np.array([a + q[a:b].argmax() for a, b in pairwise(self.edges) if a < b])
            better = q[best] > q[pairs] + self.error * (1 - model.discount)
            if not better.any():
                break
            pairs = np.where(better, best, pairs)

    @property
    def error(self):
        size = np.abs(self.values).max() / (1 - self.model.discount)
        return 50 * np.finfo(np.longdouble).eps * size

    def value_of(self, pairs):
        chain = self.rows[pairs][:, self.acting]
        system = sparse.eye_array(len(pairs)) - self.model.discount * chain.astype(float)
        factor = splu(system.tocsc())
        found = np.zeros(len(pairs), np.longdouble)
        for _ in range(4):
            left = self.model.reward[pairs] + self.model.discount * (chain @ found) - found
            found += factor.solve(left.astype(float))
        values = np.zeros(self.rows.shape[1], np.longdouble)
        values[self.acting] = found
        return values

    def check(self, solution):
        bound = solution.error_bound + self.error
        assert np.abs(solution.values - self.values).max() <= bound
        assert (self.values - self.value_of(solution.pairs[self.acting])).max() <= bound

    def solve(self, **options):
        terminal = np.flatnonzero(np.diff(self.edges) == 0).tolist()
        mdp = bm.from_pairs(*self.model[:4], terminal=terminal, discount=self.model.discount)
        return bm.solve(mdp, **options)


def random_model(seed):
    """Uneven actions and rows, terminal states, ties, and rewards of any size and sign."""
    rng = np.random.default_rng(seed)
    states = rng.choice([1, 3, 12, 45, 90])
    actions = rng.integers(seed % 2, rng.choice([2, 4, 12, 200]), size=states, endpoint=True)
    actions[0] = max(actions[0], 1)
    state = np.repeat(np.arange(states), actions)
    shape = (len(state), rng.choice([1, 2, 3, 12]))
    reach = rng.choice([2, states])
    targets = (state[:, None] + rng.integers(-reach, reach + 1, shape)) % states
    chances = rng.dirichlet(np.full(shape[1], rng.choice([0.2, 2])), shape[0])
    rows = np.arange(len(state)).repeat(shape[1])
    transition = sparse.csr_matrix((chances.ravel(), (rows, targets.ravel())), (shape[0], states))
    reward = rng.normal(rng.choice([-3, 0, 3]), size=len(state)).round(rng.choice([0, 9]))
    reward *= rng.choice([1e-6, 1, 1, 300])
    action = np.arange(len(state)) - np.searchsorted(state, state)
    return models.Pairs(state, action, transition, reward, rng.choice([0.1, 0.9, 0.97, 0.995]))


def treat_as_large(monkeypatch):
    monkeypatch.setattr("bellmark.exact.discounted.small_models._MAX_OUTCOMES", 0)
    monkeypatch.setattr("bellmark.exact.discounted.methods._MIN_OUTCOMES_TO_DECOMPOSE", 0)


@pytest.mark.parametrize("seed", range(60))
def test_every_method_on_random_models(seed, monkeypatch):
    reference = Reference(random_model(seed))
    for method in ("auto", *METHODS):
        for tolerance in (None, 0.3):
            solution = reference.solve(method=method, tolerance=tolerance)
            assert solution.converged
            reference.check(solution)
        treat_as_large(monkeypatch)


@pytest.mark.filterwarnings("ignore::bellmark.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(100, 140))
def test_the_bound_holds_at_the_limit_of_float64(seed):
    discount = [0.5, 0.999, 1 - 1e-6, 1 - 1e-9][seed % 4]
    reference = Reference(random_model(seed)._replace(discount=discount))
    solution = reference.solve(tolerance=1e-30)
    reference.check(solution)
    size = np.abs(reference.values).max() + np.abs(reference.model.reward).max()
    assert solution.error_bound <= 1e-13 * size / (1 - discount)


STRUCTURED = {
    "grid": lambda: models.grid(40, 0.999),
    "very slippery grid": lambda: models.grid(30, 0.9999, slip=0.33),
    "maze": lambda: models.maze(40, 0.999),
    "mountain car": lambda: models.mountain_car(40, 0.999),
    "tandem": lambda: models.tandem(30, 0.9999),
    "admission": lambda: models.admission(500, 0.99999),
    "replacement": lambda: models.replacement(2000, 0.9999),
    "river": lambda: models.river_swim(200, 0.999),
    "forest": lambda: models.forest(500, 0.99),
    "inventory": lambda: models.inventory(25, 4.0, 0.999),
    "savings": lambda: models.savings(200, 0.99, incomes=3),
    "deterministic": lambda: models.garnet(1500, 3, 1, 0.9999),
    "dense": lambda: models.dense(80, 7, 0.999999),
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", STRUCTURED)
def test_auto_on_each_kind_of_structure(name, shuffled, monkeypatch):
    model = STRUCTURED[name]()
    reference = Reference(model.shuffled() if shuffled else model)
    solutions = [reference.solve()]
    treat_as_large(monkeypatch)
    for solution in (*solutions, reference.solve()):
        assert solution.converged
        reference.check(solution)


@pytest.mark.parametrize(
    "make", [lambda: models.grid(220, 0.999), lambda: models.garnet(40_000, 6, 10, 0.95)]
)
def test_the_number_of_threads_changes_nothing(make, monkeypatch):
    mdp = make().build()
    solutions = []
    for threads in ("1", "3"):
        monkeypatch.setenv("BELLMARK_THREADS", threads)
        solutions.append(bm.solve(mdp))
    assert np.array_equal(solutions[0].values, solutions[1].values)
    assert np.array_equal(solutions[0].pairs, solutions[1].pairs)


@pytest.mark.parametrize("upstream", [(0.05, 0.6, 0.35), (0.3, 0.35, 0.35)])
@pytest.mark.parametrize("order", [lambda it: it, models.Pairs.mirrored, models.Pairs.shuffled])
def test_an_improvement_crosses_a_long_model_in_a_few_iterations(upstream, order):
    solution = bm.solve(order(models.river_swim(3000, 0.9999, upstream)).build())
    assert solution.converged
    assert len(solution.history) < 20


def test_an_improvement_crosses_a_river_of_several_lanes_with_resets():
    river, lanes = models.river_swim(1500, 0.9999), sparse.csr_matrix(np.full((3, 3), 1 / 3))
    reset = sparse.csr_matrix((np.ones(3000), (np.arange(3000), np.zeros(3000))), (3000, 1500))
    transition = sparse.kron(0.9999 * river.transition + 0.0001 * reset, lanes, "csr")
    state = (3 * river.state[:, None] + np.arange(3)).ravel()
    mdp = bm.from_pairs(state, river.action.repeat(3), transition, river.reward.repeat(3))
    solution = bm.solve(mdp, discount=0.9999)
    assert solution.converged
    assert len(solution.history) < 30


def test_an_acyclic_model_takes_one_pass():
    reference = Reference(models.ticket_pricing(20, 40, 0.999).shuffled())
    solution = reference.solve()
    reference.check(solution)
    assert [step.method for step in solution.history[1:]] == ["gauss-seidel"]


def test_a_random_policy_on_a_grid_is_evaluated_with_fill_in(monkeypatch):
    factors = []

    def factorise(*arguments):
        factors.append(factorise_with_fill(*arguments))
        return factors[-1]

    monkeypatch.setattr("bellmark.exact.linalg.krylov.factorise_with_fill", factorise)
    grid = models.grid(150, 0.9999)
    pairs = 4 * np.arange(150**2) + np.random.default_rng(0).integers(4, size=150**2)
    chain = models.Pairs(*(part[pairs] for part in grid[:4]), grid.discount)
    reference = Reference(chain)
    reference.check(reference.solve())
    assert factors[0] is not None


def exact_error(mdp, solution, discount):
    """Return the most that the solution's values or policy can be wrong by, in exact fractions."""
    own = Chain(mdp, chosen_pairs(solution)).discounted(discount)
    gain = 0
    for state, value in enumerate(own):
        for pair in mdp.pairs_of(state):
            row, reward = exact_row(mdp, pair)
            later = sum(probability * own[target] for target, probability in row.items())
            gain = max(gain, reward + Fraction(discount) * later - value)
    error = max(
        abs(Fraction(found) - value) for found, value in zip(solution.values, own, strict=True)
    )
    return error + gain / (1 - Fraction(discount))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (lambda: models.ticket_pricing(4, 9, 0.99), "gauss-seidel"),
        (lambda: models.grid(7, 0.999), "gauss-seidel"),
        (lambda: models.river_swim(66, 0.999).shuffled(), "policy-iteration"),
    ],
    ids=["components", "ordered sweeps", "propagation"],
)
def test_the_methods_for_large_models_against_exact_fractions(model, method, monkeypatch):
    treat_as_large(monkeypatch)
    mdp = model().build()
    solution = bm.solve(mdp)
    assert method in {step.method for step in solution.history}
    assert exact_error(mdp, solution, mdp.objective.discount) <= solution.error_bound <= 1e-6
