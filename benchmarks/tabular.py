"""Steps a second of the tabular learners.

    PEER_PYTHON=peers/bin/python python -m benchmarks.tabular [taxi] [environments] [learners] ...

- `taxi`: Q-learning on Taxi's table, beside bettermdptools and MushroomRL with the same discount,
  step size and exploration. They need NumPy 1, so PEER_PYTHON names an interpreter that has the
  packages `bettermdptools` and `mushroom-rl`. bellmark's time is the whole call of `learn`, and
  its policy must have no regret.
- `environments`: `learn` on an opaque Gymnasium environment, beside a bare loop that replays the
  very actions that the learner took, so that both have the same steps and resets.
- `learners`: every control learner on Taxi's table, with its defaults.
- `traces`: SARSA(λ) on corridors of growing length.
- `catalogue`: the exact regret of Q-learning with its defaults, as runs grow longer.
- `noise`: why that regret falls slowly on `queue`.

Each figure is the best of a few runs, on one thread, with compiled code already cached.
"""

import json
import os
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np

import bellmark as bm
from bellmark.core.learning.registry import built_in_algorithms
from bellmark.tabular.algorithms.base import Prediction
from benchmarks.timing import best_seconds, print_table

TABULAR = built_in_algorithms("tabular")
TAXI = "Taxi-v4"
DISCOUNT, STEP_SIZE, EXPLORATION_RATE = 0.99, 0.1, 0.1
TEXTBOOK = bm.QLearning(step_size=STEP_SIZE, exploration_rate=EXPLORATION_RATE)


def rate_of(problem, algorithm, steps, **options):
    job = partial(bm.learn, problem, algorithm, seed=0, discount=DISCOUNT, **options)
    job(steps=10)
    return steps / best_seconds(lambda: job(steps=steps))


def regret_of(mdp, algorithm, steps):
    run = bm.learn(mdp, algorithm, steps=steps, seed=0, discount=DISCOUNT, checkpoints=1)
    return run.curve["regret"][-1]


def taxi_rows():
    command = [os.environ.get("PEER_PYTHON", sys.executable), "-m", "benchmarks.tabular_peers"]
    settings = map(str, [TAXI, DISCOUNT, STEP_SIZE, EXPLORATION_RATE])
    done = subprocess.run([*command, *settings], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"The peers did not run. Set PEER_PYTHON.\n{done.stderr}")
    peers = json.loads(done.stdout.splitlines()[-1])
    mdp, steps = bm.from_gymnasium(TAXI), 10_000_000
    rates = dict(peers)
    for name, algorithm in [("bellmark", TEXTBOOK), ("bellmark, defaults", bm.QLearning())]:
        assert regret_of(mdp, algorithm, steps) == 0
        rates[name] = rate_of(mdp, algorithm, steps)
    fastest = max(peers.values())
    return [[name, f"{rate:,.0f}", f"{rate / fastest:,.1f}"] for name, rate in rates.items()]


def taxi():
    print_table(["Q-learning on Taxi", "steps a second", "ratio to the faster peer"], taxi_rows())


class Recorded(gymnasium.Wrapper):
    """Notes the first seed and every action."""

    def __init__(self, env):
        super().__init__(env)
        self.seeds, self.actions = [], []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return self.env.reset(seed=seed)

    def step(self, action):
        self.actions.append(action)
        return self.env.step(action)


def replay(env, seed, actions):
    env.reset(seed=seed)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def environment_row(env_id, steps):
    job = partial(bm.learn, algorithm=bm.QLearning(), steps=steps, seed=0, discount=DISCOUNT)
    env, recorded = gymnasium.make(env_id), Recorded(gymnasium.make(env_id))
    job(recorded)
    jobs = partial(replay, env, recorded.seeds[0], recorded.actions), partial(job, env)
    bare, learning = np.min([[best_seconds(job, 1) for job in jobs] for _ in range(3)], axis=0)
    return env_id, f"{steps / bare:,.0f}", f"{steps / learning:,.0f}", f"{bare / learning:.0%}"


def environments():
    cases = {
        TAXI: 50_000,
        "FrozenLake-v1": 50_000,
        "CliffWalking-v1": 50_000,
        "Blackjack-v1": 10_000,
        "MountainCar-v0": 50_000,
        "CartPole-v1": 50_000,
    }
    print_table(
        ["Environment", "bare steps a second", "with Q-learning", "share"],
        map(environment_row, cases, cases.values()),
    )


def learners():
    mdp, steps = bm.from_gymnasium(TAXI), 1_000_000
    print_table(
        ["Learner on Taxi", "steps a second", f"regret after {steps:,} steps"],
        (
            [config.name, f"{rate_of(mdp, config(), steps):,.0f}", regret_of(mdp, config(), steps)]
            for config in TABULAR
            if not issubclass(config, Prediction)
        ),
    )


def corridor(length):
    from scipy import sparse

    state, action = np.divmod(np.arange(2 * length), 2)
    reached = np.clip(state + 2 * action - 1, 0, length - 1)
    transition = sparse.csr_array((np.ones(len(state)), reached, np.arange(len(state) + 1)))
    return bm.from_pairs(state, action, transition, -np.ones(len(state)), start=0)


def traces():
    algorithm = bm.SarsaLambda(trace_decay=0.9, step_size=STEP_SIZE, exploration_rate=1)
    print_table(
        ["SARSA(λ): states", "steps a second"],
        (
            [f"{length:,}", f"{rate_of(corridor(length), algorithm, 4_000_000):,.0f}"]
            for length in (100, 10_000, 1_000_000)
        ),
    )


def catalogue_row(name, lengths):
    mdp, run, done, regrets = bm.problem(name), "q-learning", 0, []
    for steps in lengths:
        run, done = bm.learn(mdp, run, steps=steps - done, seed=0, checkpoints=1), steps
        regrets.append(run.curve["regret"][-1])
    return name, f"{len(mdp.pair_action):,}", bm.evaluate(mdp, bm.solve(mdp)).mean, *regrets


def catalogue():
    names = "gridworld", "treasure", "cliff", "robot", "inventory", "replacement", "queue"
    lengths = 10**5, 10**6, 10**7, 10**8
    print_table(
        ["Problem", "pairs", "optimum", *(f"regret at {steps:,}" for steps in lengths)],
        (catalogue_row(name, lengths) for name in names),
    )


def fitted_to_samples(mdp, visits):
    """Return the model that is estimated from this many fresh samples of each pair."""
    from scipy import sparse

    rows, rng = mdp.rows, np.random.default_rng(0)
    outcomes = np.split(rows.probability, rows.first_outcome[1:-1])
    shares = [rng.multinomial(n, p / p.sum()) / n for n, p in zip(visits, outcomes, strict=True)]
    transition = sparse.csr_array((np.concatenate(shares), rows.next_state, rows.first_outcome))
    state = np.repeat(np.arange(len(mdp.states)), np.diff(mdp.first_pair))
    return bm.from_pairs(state, mdp.pair_action, transition, mdp.pair_reward, average=True)


def noise_row(mdp, run):
    """The medians are over the 25 states with at most four jobs in each queue."""
    solution = bm.solve(mdp)
    states = [state for state in mdp.states if max(state) <= 4]
    exact, learnt = (
        np.array([[*it.q(state).values()] for state in states]) for it in (solution, run)
    )
    errors = learnt - exact
    errors -= np.median(errors, axis=1, keepdims=True)
    visits = run.state.arrays()["table.visits"][: len(mdp.pair_action)].astype(int)
    tries = np.median([visits[mdp.pairs_of(mdp.states.index(state))] for state in states])
    fitted = bm.solve(fitted_to_samples(mdp, visits)).policy
    policy = {state: mdp.actions[fitted(at)] for at, state in enumerate(mdp.states)}
    gap = np.median(np.diff(np.sort(exact, axis=1))[:, 0])
    figures = gap, np.median(np.abs(errors)), run.curve["regret"][-1]
    return f"{run.steps:,}", f"{tries:,.0f}", *figures, bm.evaluate(mdp, policy).regret


def noise():
    mdp = bm.problem("queue")
    short = bm.learn(mdp, "q-learning", steps=10**7, seed=0, checkpoints=1)
    long = bm.learn(mdp, short, steps=9 * 10**7, seed=0, checkpoints=1)
    print_table(
        ["Steps", "tries", "gap", "error", "regret", "regret of a model from as many tries"],
        (noise_row(mdp, run) for run in (short, long)),
    )


CASES = {case.__name__: case for case in (taxi, environments, learners, traces, catalogue, noise)}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        CASES[name]()
