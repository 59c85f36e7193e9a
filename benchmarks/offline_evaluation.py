"""How often the interval of `evaluate(dataset, policy)` holds the true return.

    python benchmarks/offline_evaluation.py [--cases garnet Pendulum-v1] [--seeds 0 1] [--verbose]

A tabular model's true return is exact, and a Gymnasium task's is the mean of fresh episodes. Each
case has logs with much, some and little exploration, and policies that are fixed or are learnt from
the same log. A width is the median, as a share of the gap between a random and a good policy.
"""

import argparse
import time
from functools import partial
from itertools import product

import gymnasium
import numpy as np

import bellmark as bm
from bellmark.core.policy import Policy

EXPLORATIONS = (1.0, 0.4, 0.1)
TABULAR_SEEDS = 10  # for each seed of a Gymnasium task


def garnet(rng):
    """30 states and 4 actions, each with 3 successors. Rewards are nearly tied, and noisy."""
    moves = np.zeros((30, 4, 30))
    for row in moves.reshape(-1, 30):
        row[rng.choice(30, 3, replace=False)] = rng.dirichlet(np.ones(3))
    return moves, np.repeat(rng.random((30, 4, 1)), 30, axis=2), 1.0, np.zeros(30, bool), 0.9, 40


def toy_text(name, limit, _):
    env = gymnasium.make(name).unwrapped
    count, actions = env.observation_space.n, env.action_space.n
    moves, rewards = np.zeros((2, count, actions, count))
    ends = np.zeros(count, bool)
    for state, action in np.ndindex(count, actions):
        for probability, after, reward, done in env.P[state][action]:
            moves[state, action, after] += probability
            rewards[state, action, after], ends[after] = reward, ends[after] or done
    return moves, rewards, 0.0, ends, 0.97, limit


def river(_):
    """Swimming upstream often fails, and only the far end pays much."""
    moves, rewards, states = np.zeros((6, 2, 6)), np.zeros((6, 2, 6)), np.arange(6)
    moves[states, 0, np.maximum(states - 1, 0)] = 1
    for move, probability in [(1, 0.35), (0, 0.6), (-1, 0.05)]:
        moves[states, 1, np.clip(states + move, 0, 5)] += probability
    rewards[0, 0], rewards[5, 1] = 0.05, 1
    return moves, rewards, 0.0, np.zeros(6, bool), 0.95, 60


def repair(rng):
    """A machine wears at random. Running it worn risks a large loss, and repair costs a little."""
    moves, rewards, states = np.zeros((8, 2, 8)), np.zeros((8, 2, 8)), np.arange(8)
    wear, failure = rng.uniform(0.2, 0.5), 0.004 * states**2
    moves[states, 0, states] = (1 - failure) * (1 - wear)
    moves[states, 0, np.minimum(states + 1, 7)] += (1 - failure) * wear
    moves[:, 0, 0] += failure
    moves[:, 1, 0], rewards[:, 0], rewards[:, 1], rewards[1:, 0, 0] = 1, 1, -2, -25
    return moves, rewards, 0.3, np.zeros(8, bool), 0.95, 30


def heavy_tails(rng):
    """12 states and 3 actions, each with 6 successors. Some are rare, and some rewards are huge."""
    moves = np.zeros((12, 3, 12))
    for row in moves.reshape(-1, 12):
        row[rng.choice(12, 6, replace=False)] = rng.dirichlet(np.full(6, 0.4))
    return moves, rng.standard_t(2, moves.shape), 0.0, np.zeros(12, bool), 0.9, 40


MODELS = {
    "garnet": garnet,
    "river": river,
    "FrozenLake-v1": partial(toy_text, "FrozenLake-v1", 100),
    "FrozenLake8x8-v1": partial(toy_text, "FrozenLake8x8-v1", 200),
    "repair": repair,
    "heavy_tails": heavy_tails,
}


def greedy(moves, rewards, discount, allowed=True):
    values = np.zeros(len(moves))
    for _ in range(200):
        q = np.where(allowed, rewards + discount * moves @ values, -1e-9)
        values = q.max(axis=1)
    return q.argmax(axis=1)


def sample_log(model, policy, episodes, limit, rng):
    moves, rewards, noise, ends, *_ = model
    state, episode, rows = np.zeros(episodes, int), np.arange(episodes), []

    def draw(probabilities):
        return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(state), 1))).sum(axis=1)

    for step in range(limit):
        after = draw(moves[state, action := draw(policy[state])])
        reward = rewards[state, action, after] + noise * rng.standard_normal(len(state))
        rows.append((episode, state, action, reward, after, ends[after], state * 0 + step))
        state, episode = after[~ends[after]], episode[~ends[after]]
    episode, *columns = map(np.concatenate, zip(*rows, strict=True))
    state, action, reward, after, ended, step = (it[episode.argsort(stable=True)] for it in columns)
    return bm.Dataset(
        observations=state, actions=action, rewards=reward, next_observations=after,
        terminated=ended, truncated=step == limit - 1,
        observation_space=gymnasium.spaces.Discrete(len(moves)),
    )  # fmt: skip


def best_in_log(log, shape, discount):
    """The optimal policy of the log's own frequencies, which makes the most of its luck."""
    counts, moves, rewards = np.zeros(shape[:2]), np.zeros(shape), np.zeros(shape[:2])
    np.add.at(counts, pairs := (log.observations, log.actions), 1)
    np.add.at(moves, (*pairs, log.next_observations), ~log.terminated / counts[pairs])
    np.add.at(rewards, pairs, log.rewards / counts[pairs])
    return greedy(moves, rewards, discount, counts > 0)


def tabular_trials(name, seeds):
    for seed in product(seeds, range(TABULAR_SEEDS)):
        rng = np.random.default_rng(seed)
        moves, rewards, _, ends, discount, limit = model = MODELS[name](rng)
        means, onward = (moves * rewards).sum(axis=2), moves * ~ends
        one_hot = np.eye(moves.shape[1])
        sizes = [(50, limit), (500, limit)] + [(1, 3_000)] * (not ends.any())

        def exact(policy, means=means, onward=onward, discount=discount):
            system = np.eye(len(means)) - discount * np.einsum("sa,sat->st", policy, onward)
            return np.linalg.solve(system, (policy * means).sum(axis=1))[0]

        best, uniform = greedy(onward, means, discount), np.full(means.shape, 1 / len(one_hot))
        gap = exact(one_hot[best]) - exact(uniform)
        for share in EXPLORATIONS:
            for size in sizes:
                log = sample_log(model, (1 - share) * one_hot[best] + share * uniform, *size, rng)
                learnt = best_in_log(log, moves.shape, discount)
                for kind, policy in [("fixed", best), ("learnt", learnt)]:
                    found = bm.evaluate(log, policy, discount=discount)
                    yield (
                        kind + ", one episode" * (size[0] == 1),
                        found,
                        exact(one_hot[policy]),
                        gap,
                    )


class Controller(Policy):
    """A function of an observation's parts, which takes batches too."""

    def __init__(self, function, *settings):
        self.function = partial(function, *settings)

    def act(self, observations, carry, **_):
        return self.function(*np.asarray(observations).T), carry


def balance(gains, *state):
    return (np.dot(gains, state) > 0).astype(int)


def swing_up(pumping, holding, cosine, sine, speed):
    energy = speed**2 / 2 + 15 * (cosine - 1)
    hold = -holding * (np.arctan2(sine, cosine) + speed / 5)
    return np.clip(np.where(cosine > 0.85, hold, -pumping * energy * speed), -2, 2)[:, None]


def push(threshold, _, speed):
    return np.where(speed > threshold, 2, 0)


def throttle(force, _, speed):
    return force * np.tanh(200 * speed - 0.5)[:, None]


def pump(share, *state):
    return np.where(state[5] - share * state[4] > 0, 2, 0)


def steer(gain, position, *_):
    return np.clip(np.rint(-gain * position), -1, 1).astype(int) + 1


class Drift(gymnasium.Env):
    """Keep a position near 0. Moves and rewards are noisy, and four numbers do not matter."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6,), np.float64)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.np_random.normal(size=6), 0
        return self.state, {}

    def step(self, action):
        noise, (position, wind, *_) = self.np_random.normal(size=7), self.state
        self.state, self.time = 0.8 * self.state + 0.6 * noise[:6], self.time + 1
        self.state[0] = 0.95 * position + 0.2 * wind + 0.5 * (action - 1) + 0.3 * noise[0]
        reward = noise[6] - position**2 - 0.3 * abs(action - 1)
        return self.state, reward, False, self.time == 50, {}


def restock(level, stock, demand):
    return np.clip(level * demand - stock, 0, 10)[:, None]


class Stock(gymnasium.Env):
    """Order an amount each day. Demand follows its last value, and sales stop at the stock."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.np_random.uniform(2, 6, 2), 0
        return self.state, {}

    def step(self, action):
        shelf, demand = self.state[0] + action[0], 2 * self.state[1] ** 0.5
        sold = min(shelf, demand := demand * self.np_random.lognormal(0, 0.3))
        self.state, self.time = np.array([0.8 * (shelf - sold), demand]), self.time + 1
        return self.state, 3 * sold - action[0] - 0.3 * shelf, False, self.time == 30, {}


def thermostat(target, degrees, *_):
    return np.digitize(target - degrees, [-1, 1])


class Sensors(gymnasium.Env):
    """Hold a temperature at 0. One more sensor is a noisy copy of it, and two are only noise."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.degrees, self.time = self.np_random.uniform(-6, 6), 0
        return self.read(), {}

    def read(self):
        return self.degrees * np.array([1, 1, 0, 0]) + self.np_random.normal(0, [0, 2, 1, 1])

    def step(self, action):
        reward, self.time = -abs(self.degrees) - 0.2 * action, self.time + 1
        self.degrees = 0.9 * self.degrees + 1.5 * action - 1.2 + self.np_random.normal(0, 0.3)
        return self.read(), reward, False, self.time == 30, {}


OWN_TASKS = {"drift": Drift, "stock": Stock, "sensors": Sensors}
# The time limit, a good policy, which the logs follow when they do not explore, and a worse one.
TASKS = {
    "CartPole-v1": (500, (balance, [0.1, 0.5, 10, 2]), (balance, [0, 0, 1, 0.02])),
    "Pendulum-v1": (200, (swing_up, 0.1, 10), (swing_up, 0.03, 6)),
    "MountainCar-v0": (200, (push, 0), (push, 0.004)),
    "drift": (50, (steer, 1.5), (steer, 0.5)),
    "Acrobot-v1": (500, (pump, 1.0), (pump, 0.3)),
    "MountainCarContinuous-v0": (999, (throttle, 0.9), (throttle, 0.6)),
    "stock": (30, (restock, 1.2), (restock, 0.7)),
    "sensors": (30, (thermostat, 0), (thermostat, 1.5)),
}


def gymnasium_trials(name, seeds):
    env, (limit, *settings) = OWN_TASKS.get(name, name), TASKS[name]
    policies = [Controller(*it) for it in settings]

    def true_return(policy, steps=30_000):
        return bm.Dataset.record(env, policy, steps=steps, seed=0).returns()[:-1].mean()

    truths = list(map(true_return, policies))
    gap = truths[0] - true_return(None, 4_000)
    for seed, share in product(seeds, EXPLORATIONS):
        log = bm.Dataset.record(env, policies[0], steps=15_000, exploration=share, seed=seed)
        for policy, truth in zip(policies, truths, strict=True):
            yield "fixed", bm.evaluate(log, policy, horizon=limit), truth, gap
        policy = bm.learn(log, steps=3_000, seed=seed, discount=0.99).policy
        found = bm.evaluate(log, policy, horizon=limit)
        yield "learnt", found, np.nan if found.doubt else true_return(policy, 15_000), gap


def print_row(name, trials):
    given = [(found.interval, truth, gap) for _, found, truth, gap in trials if not found.doubt]
    held = sum(low <= truth <= high for (low, high), truth, _ in given)
    width = np.median([(high - low) / gap for (low, high), _, gap in given] or [np.nan])
    print(
        f"{name:<42}{len(trials):>7}{1 - len(given) / len(trials):>9.0%}"
        f"{f'{held}/{len(given)}':>10}{held / max(len(given), 1):>10.1%}{width:>8.0%}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=[*MODELS, *TASKS], default=[*MODELS, *TASKS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001])
    parser.add_argument("--verbose", action="store_true", help="Print every trial on a task.")
    options, began = parser.parse_args(), time.process_time()
    print(f"{'':<42}{'trials':>7}{'refused':>9}{'held':>10}{'coverage':>10}{'width':>8}")
    for title, cases, run in [
        ("All tabular", MODELS, tabular_trials),
        ("All Gymnasium", TASKS, gymnasium_trials),
    ]:
        everything = []
        for name in (it for it in cases if it in options.cases):
            everything += (trials := list(run(name, options.seeds)))
            print_row(name, trials)
            for kind, found, truth, _ in trials if options.verbose and name in TASKS else ():
                figures = truth, found.mean, *found.interval, found.logged_return, found.uncovered
                print("   ", kind, *(f"{it:.4g}" for it in figures), (found.doubt or "")[:30])
        for kind in dict.fromkeys(it[0] for it in everything):
            print_row(f"{title}, {kind}", [it for it in everything if it[0] == kind])
    print(f"{time.process_time() - began:.0f} s of CPU")


if __name__ == "__main__":
    main()
