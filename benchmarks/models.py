"""The benchmark models, as plain arrays that any solver can take."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

import bellmark as bm


class Pairs(NamedTuple):
    """One row per legal (state, action), sorted by state."""

    state: np.ndarray
    action: np.ndarray
    transition: sparse.csr_matrix
    reward: np.ndarray
    discount: float

    def build(self) -> "bm.MDP":
        return bm.from_pairs(*self[:4], discount=self.discount)

    def shuffled(self, seed: int = 0) -> "Pairs":
        """Return the same model with its states numbered at random."""
        return self.renumbered(np.random.default_rng(seed).permutation(self.transition.shape[1]))

    def mirrored(self) -> "Pairs":
        return self.renumbered(np.arange(self.transition.shape[1])[::-1])

    def renumbered(self, number: np.ndarray) -> "Pairs":
        order = np.argsort(number[self.state], kind="stable")
        transition = self.transition[order][:, np.argsort(number)].sorted_indices()
        state = number[self.state][order]
        return Pairs(state, self.action[order], transition, self.reward[order], self.discount)


def _matrix(targets, chances, states):
    """Return the sparse rows for [..., outcome] arrays of next states and their chances."""
    width = targets.shape[-1]
    entries = np.array(np.broadcast_to(chances, targets.shape), dtype=float).ravel()
    edges = np.arange(0, targets.size + 1, width)
    matrix = sparse.csr_matrix((entries, targets.flatten(), edges), (len(edges) - 1, states))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _all_legal(targets, chances, reward, discount):
    """Pack [state, action, outcome] arrays."""
    state, action = np.indices(targets.shape[:2]).reshape(2, -1)
    reward = np.broadcast_to(reward, targets.shape[:2]).astype(float).ravel()
    return Pairs(state, action, _matrix(targets, chances, len(targets)), reward, discount)


def garnet(states, actions, branching, discount, seed=0):
    """Successors drawn at random, so the chain mixes at once and memory is read out of order."""
    rng = np.random.default_rng(seed)
    targets = rng.integers(states, size=(states, actions, branching))
    chances = rng.dirichlet(np.ones(branching), size=(states, actions))
    return _all_legal(targets, chances, rng.random((states, actions)), discount)


def _neighbours(side):
    """Return [cell, direction]: up, right, down and left on a square, stopping at its edges."""
    cells = np.pad(np.arange(side * side).reshape(side, side), 1, mode="edge")
    views = cells[:-2, 1:-1], cells[1:-1, 2:], cells[2:, 1:-1], cells[1:-1, :-2]
    return np.stack(views, axis=-1).reshape(-1, 4)


def _walk(moved, cost, goal, slip, discount):
    targets = np.stack([moved, np.roll(moved, -1, axis=1), np.roll(moved, 1, axis=1)], axis=-1)
    targets[goal], cost[goal] = goal, 0.0
    return _all_legal(targets, [1 - 2 * slip, slip, slip], -cost[:, None], discount)


def grid(side, discount, seed=0, slip=0.1):
    """Slippery moves over ground of uneven cost to one absorbing goal."""
    cost = 0.01 + 0.04 * np.random.default_rng(seed).random(side * side)
    return _walk(_neighbours(side), cost, side // 3 * side + 2 * side // 3, slip, discount)


def maze(side, discount, seed=0, slip=0.05):
    """The same moves at unit cost, with a quarter of the cells blocked."""
    goal = side // 2 * side + side // 5
    moved = _neighbours(side)
    blocked = np.random.default_rng(seed).random(side * side) < 0.25
    blocked[[goal, *moved[goal]]] = False
    moved = np.where(blocked[moved], np.arange(side * side)[:, None], moved)
    return _walk(moved, np.ones(side * side), goal, slip, discount)


def tandem(capacity, discount, arrival=0.25):
    """Two queues in series, each with a slow server and a dearer fast one."""
    shape = (capacity + 1, capacity + 1)
    first, second = np.indices(shape).reshape(2, -1)
    joins, moves, leaves = first < capacity, (first > 0) & (second < capacity), second > 0
    events = (first + joins, second), (first - moves, second + moves), (first, second - leaves)
    after = np.stack([np.ravel_multi_index(e, shape) for e in (*events, (first, second))], axis=1)
    fast = np.indices((2, 2)).reshape(2, -1).T
    rates = np.where(fast, 0.35, 0.2)
    chances = np.c_[np.full(4, arrival), rates, 1 - arrival - rates.sum(axis=1)]
    cost = 0.01 * (first + 2 * second)[:, None] + 0.3 * fast.sum(axis=1)
    return _all_legal(np.stack([after] * 4, axis=1), chances, -cost, discount)


def inventory(limit, mean_demand, discount):
    """Lost sales, with stock on hand and one order on its way. Rows are long and actions many."""
    units = np.arange(limit + 1)
    held = units[:, None] + units
    number = np.cumsum(held <= limit).reshape(held.shape) - 1
    stock, coming, order = np.nonzero(held[:, :, None] + units <= limit)
    demand = np.arange(int(stats.poisson.ppf(1 - 1e-6, mean_demand)) + 1)
    chances = stats.poisson.pmf(demand, mean_demand)
    chances /= chances.sum()
    surplus = stock[:, None] - demand
    targets = number[surplus.clip(0) + coming[:, None], order[:, None]]
    cost = np.maximum(surplus, -9.0 * surplus) @ chances + 20.0 * (order > 0)
    transition = _matrix(targets, chances, number.max() + 1)
    return Pairs(number[stock, coming], order, transition, -0.01 * cost, discount)


def savings(wealth_levels, discount, incomes=7):
    """A household with a Markov income chooses how much to carry over, from hundreds of levels."""
    wealth = np.linspace(0, 20, wealth_levels)
    log_income = np.linspace(-0.6, 0.6, incomes)
    density = stats.norm.pdf(log_income, loc=0.9 * log_income[:, None], scale=0.2)
    means = (1.02 * wealth[:, None] + np.exp(log_income)).ravel()
    state, kept = np.nonzero(means[:, None] - wealth > 1e-3)
    chances = (density / density.sum(axis=1, keepdims=True))[state % incomes]
    transition = _matrix(incomes * kept[:, None] + np.arange(incomes), chances, len(means))
    return Pairs(state, kept, transition, np.log(means[state] - wealth[kept]), discount)


def replacement(levels, discount):
    """A machine wears by up to two levels a step, until it is replaced at a price."""
    wear = np.arange(levels)
    targets = (np.c_[wear, 0 * wear][:, :, None] + np.arange(3)).clip(max=levels - 1)
    cost = np.c_[wear / levels, np.full(levels, 10.0)]
    return _all_legal(targets, [0.35, 0.6, 0.05], -cost, discount)


def dense(states, actions, discount, seed=0):
    """Every state can follow every pair."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(states, 0.5), size=(states, actions))
    targets = np.broadcast_to(np.arange(states), chances.shape)
    return _all_legal(targets, chances, rng.normal(size=(states, actions)), discount)


def forest(ages, discount, fire=0.01):
    """Let a forest grow, at the risk of fire, or fell it for a price that rises with its age."""
    age = np.arange(ages)
    targets = np.zeros((ages, 2, 2), int)
    targets[:, 0, 0] = (age + 1).clip(max=ages - 1)
    return _all_legal(targets, [1 - fire, fire], np.c_[0 * age, age**1.5 / ages], discount)


def admission(capacity, discount):
    """One nearly saturated queue that sets a price, and with it the rate of arrivals."""
    length = np.arange(capacity + 1)
    after = (length[:, None] + [1, -1, 0]).clip(0, capacity)
    arrival = np.linspace(0.3, 0.5, 6)
    chances = np.c_[arrival, np.full(6, 0.4), 0.6 - arrival]
    reward = arrival * (1.2 - arrival) * 10 - length[:, None] / capacity
    return _all_legal(np.stack([after] * 6, axis=1), chances, reward, discount)


def mountain_car(side, discount):
    """Position and speed on a lattice, with each step spread over the four nearest points."""
    position, speed = np.meshgrid(
        np.linspace(-1.2, 0.6, side), np.linspace(-0.07, 0.07, side), indexing="ij"
    )
    position, speed = position.reshape(-1, 1), speed.reshape(-1, 1)
    speed = (speed + 0.001 * np.arange(-1, 2) - 0.0025 * np.cos(3 * position)).clip(-0.07, 0.07)
    point = np.stack([(position + speed + 1.2) / 1.8, (speed + 0.07) / 0.14]).clip(0, 1)
    corner = np.minimum(point * (side - 1), side - 2).astype(int)
    x, y = point * (side - 1) - corner
    targets = (corner[0] * side + corner[1])[..., None] + [0, 1, side, side + 1]
    chances = np.stack([(1 - x) * (1 - y), (1 - x) * y, x * (1 - y), x * y], axis=-1)
    arrived = position >= 0.5
    targets = np.where(arrived[..., None], np.arange(side * side)[:, None, None], targets)
    return _all_legal(targets, chances, arrived - 1.0, discount)


def river_swim(length, discount, upstream=(0.05, 0.6, 0.35)):
    """Drift down to a small reward, or swim against the current to a large one at the far end."""
    targets = (np.arange(length)[:, None] + [-1, 0, 1]).clip(0, length - 1)
    reward = np.zeros((length, 2))
    reward[0, 0], reward[-1, 1] = 0.005, 1.0
    return _all_legal(np.stack([targets] * 2, axis=1), [(1, 0, 0), upstream], reward, discount)


def car_rental(cars, discount, moves=5):
    """Two sites with Poisson hires and returns, and cars moved between them overnight."""
    count = np.arange(cars + 1)

    def site(hires, returns):
        kept = stats.poisson.pmf(count[:, None] - count, hires)
        kept[:, 0] += 1 - kept.sum(axis=1)
        back = stats.poisson.pmf(count - count[:, None], returns)
        back[:, -1] += 1 - back.sum(axis=1)
        day = kept.clip(0) @ back.clip(0)
        day[day < 1e-4] = 0
        return sparse.csr_matrix(day / day.sum(axis=1, keepdims=True)), count - kept @ count

    (left, left_hired), (right, right_hired) = site(3, 3), site(4, 2)
    moved = np.arange(-moves, moves + 1)
    here, there, action = np.nonzero((moved <= count[:, None, None]) & (-moved <= count[:, None]))
    a, b = (here - moved[action]).clip(max=cars), (there + moved[action]).clip(max=cars)
    reward = left_hired[a] + right_hired[b] - 0.2 * abs(moved[action])
    transition = sparse.kron(left, right, "csr")[a * (cars + 1) + b]
    return Pairs(here * (cars + 1) + there, action, transition, reward, discount)


def job_search(wages, discount):
    """Accept a wage until the job is lost, or wait for an offer near the last one."""
    level, steps = np.arange(wages), np.arange(-20, 21)
    offers = (level[:, None] + steps * (wages // 200)).clip(0, wages - 1)
    search = _matrix(offers, stats.binom.pmf(steps + 20, 40, 0.5), 2 * wages)
    work = _matrix(np.c_[wages + level, level], [0.97, 0.03], 2 * wages)
    pay = np.log(1 + 4 * level / wages)
    state, action = np.r_[level, level, wages + level], np.repeat([0, 1, 1], wages)
    order = np.argsort(state, kind="stable")
    transition, reward = sparse.vstack([search, work, work], "csr"), np.r_[0 * pay + 0.6, pay, pay]
    return Pairs(state[order], action[order], transition[order], reward[order], discount)


def fishery(levels, discount, quotas=20):
    """Harvest a share of a stock that then grows logistically, with noise."""
    stock, share = np.linspace(0.01, 1, levels)[:, None], np.linspace(0, 0.8, quotas)
    left = stock * (1 - share)
    grown = (left + 0.6 * left * (1 - left))[..., None] * np.linspace(0.8, 1.2, 9)
    targets = np.rint((grown.clip(0.01, 1) - 0.01) / 0.99 * (levels - 1)).astype(int)
    chances = stats.binom.pmf(np.arange(9), 8, 0.5)
    return _all_legal(targets, chances, np.sqrt(stock * share), discount)


def scheduling(capacity, discount):
    """One server chooses among three queues with their own rates and holding costs."""
    shape, unit = (capacity + 1,) * 3, np.eye(3, dtype=int)[..., None]
    queues = np.indices(shape).reshape(3, -1)
    joined, served = (
        [np.ravel_multi_index(queues + sign * one, shape, mode="clip") for one in unit]
        for sign in (1, -1)
    )
    targets = np.array([[*joined, after, np.arange(len(after))] for after in served])
    chances = [[0.1, 0.12, 0.14, rate, 0.64 - rate] for rate in (0.6, 0.45, 0.35)]
    cost = 0.01 * (np.array([1, 1.5, 2.5]) @ queues)[:, None]
    return _all_legal(targets.transpose(2, 0, 1), chances, -cost, discount)


def maintenance(levels, discount):
    """Four parts wear at random, and any of them can be renewed with one shared set-up cost."""
    shape, subsets = (levels,) * 4, np.indices((2,) * 4).reshape(4, -1)
    wear = np.indices(shape).reshape(4, -1, 1) * (1 - subsets[:, None])
    worn = wear[..., None] + np.eye(4, 5, dtype=int)[:, None, None]
    cost = ((wear / levels) ** 3).sum(axis=0) + subsets.sum(axis=0) + 2 * subsets.any(axis=0)
    targets = np.ravel_multi_index(worn, shape, mode="clip")
    return _all_legal(targets, [0.1, 0.15, 0.2, 0.25, 0.3], -cost, discount)


def ticket_pricing(seats, days, discount):
    """Set a price each day for the seats that are left. No state recurs, except the last."""
    day, left = np.indices((days, seats + 1)).reshape(2, -1, 1, 1)
    price, sold = np.linspace(0.5, 2, 6)[:, None], np.arange(4)
    chances = stats.binom.pmf(sold, 3, np.exp(-price))
    targets = np.where(day > 0, (day - 1) * (seats + 1) + (left - sold).clip(0), 0 * price)
    reward = (price * np.minimum(sold, left) * (day > 0) * chances).sum(axis=-1)
    return _all_legal(targets.astype(int), chances, reward, discount)


def battery(levels, prices, discount):
    """Charge or discharge a store, at a price that reverts to its mean."""
    charge, price = np.indices((levels, prices)).reshape(2, -1, 1)
    after = (charge + np.arange(-3, 4)).clip(0, levels - 1)
    targets = (after * prices)[..., None] + (price[..., None] + [-1, 0, 1]).clip(0, prices - 1)
    down = 0.2 + 0.3 * price / prices
    chances = np.stack([down, 0 * down + 0.3, 0.7 - down], axis=-1)
    reward = (charge - after) * (1 + price / prices) - 0.02 * abs(charge - after)
    return _all_legal(targets, chances, reward, discount)


SUITE: dict[str, Callable[[], Pairs]] = {
    "garnet-small": lambda: garnet(200, 5, 5, 0.95),
    "garnet": lambda: garnet(100_000, 10, 10, 0.99),
    "grid": lambda: grid(400, 0.999),
    "tandem": lambda: tandem(250, 0.999),
    "inventory": lambda: inventory(120, 20.0, 0.99),
    "savings": lambda: savings(600, 0.96),
    "replacement": lambda: replacement(100_000, 0.9999),
}

# Other families, sizes and discounts.
VARIED: dict[str, Callable[[], Pairs]] = {
    "garnet-tiny": lambda: garnet(20, 3, 3, 0.9),
    "grid-tiny": lambda: grid(10, 0.99),
    "replacement-tiny": lambda: replacement(90, 0.9999),
    "garnet-thin": lambda: garnet(50_000, 4, 2, 0.999),
    "garnet-myopic": lambda: garnet(50_000, 5, 5, 0.5),
    "deterministic": lambda: garnet(50_000, 4, 1, 0.999),
    "dense": lambda: dense(700, 10, 0.99),
    "grid-small": lambda: grid(60, 0.99),
    "grid-myopic": lambda: grid(300, 0.95),
    "maze": lambda: maze(250, 0.999),
    "mountain-car": lambda: mountain_car(250, 0.999),
    "tandem-busy": lambda: tandem(120, 0.9999, arrival=0.3),
    "admission": lambda: admission(20_000, 0.9999),
    "forest": lambda: forest(100_000, 0.99),
    "inventory-small": lambda: inventory(40, 6.0, 0.999),
    "savings-patient": lambda: savings(300, 0.995, incomes=3),
}

# Families that were written after the solver's methods had been chosen.
HELD_OUT: dict[str, Callable[[], Pairs]] = {
    "car-rental": lambda: car_rental(40, 0.95),
    "job-search": lambda: job_search(20_000, 0.99),
    "fishery": lambda: fishery(20_000, 0.97),
    "scheduling": lambda: scheduling(35, 0.995),
    "maintenance": lambda: maintenance(14, 0.99),
    "ticket-pricing": lambda: ticket_pricing(200, 365, 0.999),
    "battery": lambda: battery(300, 150, 0.999),
}
