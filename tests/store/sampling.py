"""How the saved samples were made, and what is asked of them.

    python -m tests.store.sampling

adds any that is missing, with what it answers and what resuming it gives. A sample that has been
released is never made again: it stands for the folders that users have, which every later version
must open.
"""

import hashlib
import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import bellmark as bm
from bellmark.core.learning.registry import built_in_algorithms
from bellmark.core.results.comparison_state import ComparisonState
from bellmark.tabular.algorithms.base import Prediction
from tests.store import sample_problems as own
from tests.store.stopping import Crash, crashing_at

BANDITS = built_in_algorithms("bandit")
TABULAR = built_in_algorithms("tabular")
SAMPLES = Path(__file__).parent / "samples" / "format-1"
FORMAT_2 = SAMPLES.with_name("format-2")
EXAMPLES = Path(__file__).parents[2] / "examples"
NETWORKS = {"CartPole-v1": "dqn a2c ppo trpo", "Pendulum-v1": "ddpg td3 d4pg sac"}
SELF_PLAY = "alphazero:simulations=4,channels=4,blocks=1,games=8,batch_size=32"
SMALL = "hidden=4,copies=2"
SMALL_REPLAY = f"{SMALL},capacity=64,warm_up=16,batch_size=8,round_steps=8"
SMALL_ROLLOUT = f"{SMALL},round_steps=16,batch_size=16"
KEEPING = {"seed": 0, "checkpoints": 4, "save_every": 0}
# The samples that are resumed with `problem=`.
PROBLEMS = {
    "run-own-environment": own.Shop,
    "run-replayed-episode": own.Engine,
    "run-model-environment": own.model_environment,
    "run-simulator": own.small_hall,
    "run-dqn-frames": own.stacked_camera,
    "run-a2c-vector": own.vector_of_dials,
    "run-ppo-parts": own.Gearbox,
    "run-dqn-hindsight": own.Slider,
}


def answers(thing):
    """Return what a loaded thing says, in a form that JSON can hold."""
    match thing:
        case bm.Run():
            last = thing.curve.row(-1, named=True)
            return [thing.steps, thing.seed, last, answers(thing.policy), _values(thing)]
        case bm.MDP():
            return [list(thing.states), list(thing.actions), bm.solve(thing).values.tolist()]
        case bm.Dataset(schema=schema):
            return [schema.observation.decode(thing.observations), thing.returns().tolist()]
        case bm.BanditProblem():
            return [list(thing.arms), thing.means.tolist()]
        case bm.Agent():
            return [[thing.q(state), thing.act(state, explore=False)] for state in "ab"]
        case bm.Bandit():
            return [answers(thing.to_frame([1, 2])), thing.log()["reward"].to_list()]
        case bm.Plan():
            return [thing.action, thing.value, thing.line]
        case bm.POMDPSolution():
            return [thing.lower, thing.upper, thing.policy({"left": 0.99, "right": 0.01})]
        case _ if getattr(thing, "has_memory", False):
            return np.array(list(map(thing.episode(), states_for(thing)))).tolist()
        case _ if hasattr(thing, "as_mapping"):
            return [thing.probabilities(seen) for seen in thing.as_mapping()]
        case _ if getattr(thing, "learnt", None):
            return list(map(thing.probabilities, thing.states))
        case _ if hasattr(thing, "encoder") and thing.encoder.images:
            return list(thing.q(own.large_camera().reset(seed=1)[0]).values())
        case _ if hasattr(thing, "improvement"):
            return [thing.improvement, thing.interval, answers(thing.changes)]
        case _ if hasattr(thing, "to_frame"):
            return answers(thing.to_frame())
        case _ if hasattr(thing, "to_dicts"):
            return thing.to_dicts()
    return [np.asarray(action).tolist() for action in thing.batch(states_for(thing))]


def _values(run):
    return list(map(run.value, states_for(run.policy)))


def states_for(policy):
    if hasattr(policy, "schema"):
        return [(0.5, "north"), (1.5, "south")]
    if hasattr(policy, "states"):
        return list(policy.states)
    if hasattr(policy, "game"):
        return [policy.game.start(), policy.game.after(policy.game.moves(policy.game.start())[:1])]
    if hasattr(policy, "context_names"):
        return [{"likes": "pop", "age": 20}, {"likes": "jazz"}]
    if hasattr(policy, "needs_context"):
        return [[1.0, 0.0], [0.0, 1.0]]
    size = 3 if "Box" in repr(policy) else 4
    return np.sin(np.arange(12 * size, dtype=np.float32) ** 2).reshape(-1, size) / 5


def stopped(problem, algorithm, steps, **options):
    def make(path):
        with crashing_at(steps // 2):
            bm.learn(problem, algorithm, steps=steps, **options, **KEEPING, out=path)

    return make


def _makers():
    def saved(make):
        return lambda path: bm.save(make(), path)

    def network(problem, name):
        return saved(lambda: bm.learn(problem, f"{name}:hidden=4", steps=2_500, seed=0).policy)

    def on_a_cluster(path):
        from bellmark.deep.drivers.env_batch import BY_COPY, SyncEnvBatch

        with patch.object(SyncEnvBatch, "saved", lambda self: (BY_COPY, self.saved_each())):
            stopped("Pendulum-v1", f"d4pg:{SMALL_REPLAY}", 96)(path)

    def given(name, algorithm, steps):
        return {name: stopped(PROBLEMS[name], algorithm, steps, discount=0.9)}

    def rule(config):
        follows = {"policy": bm.solve(machine).policy} if issubclass(config, Prediction) else {}
        return stopped(machine, config(), 200, **follows)

    def arm_rule(config):
        return lambda path: bm.learn(arms, config(), steps=100, **KEEPING, out=path)

    machine = bm.from_table(EXAMPLES / "machine.csv", discount=0.95)
    arms = bm.bernoulli_arms({"a": [0.2, 0.6], "b": 0.5}, contexts=[[1, 0], [0, 1]])
    changing = bm.from_function(_seasons, actions=[0, 1], start=0, horizon=3)
    return {
        "model": saved(lambda: bm.from_map(EXAMPLES / "rooms.maze", slip=0.2)),
        "model-of-arms": saved(lambda: arms),
        "solution": saved(lambda: bm.solve(machine)),
        "solution-with-horizon": saved(lambda: bm.solve(changing)),
        "evaluation": saved(lambda: bm.evaluate(changing, lambda _, time: time % 2)),
        "evaluation-simulated": saved(
            lambda: bm.evaluate("CartPole-v1", lambda _: 0, episodes=3, seed=0)
        ),
        "plan": saved(
            lambda: bm.plan(game := bm.problem("tic-tac-toe"), game.start(), "mcts", seed=0)
        ),
        "frame": saved(lambda: bm.solve(machine).to_frame()),
        "policy": saved(lambda: bm.solve(machine).policy),
        **{f"policy-{it}": network(env, it) for env in NETWORKS for it in NETWORKS[env].split()},
        "agent": saved(_agent),
        "bandit": saved(_bandit),
        "comparison": saved(lambda: bm.compare(machine, ["sarsa", "dyna-q"], steps=99, seeds=2)),
        "unfinished-comparison": _unfinished_comparison,
        "run-table": stopped(machine, "prioritised-sweeping", 400),
        "run-tiles": stopped("CartPole-v1", "sarsa-lambda", 400, features=bm.Tiles(2, 2)),
        "run-bandit": lambda path: bm.learn(arms, "linucb", steps=400, **KEEPING, out=path),
        "run-ppo": stopped("CartPole-v1", "ppo:hidden=4,copies=2", 2_000),
        "run-dqn": stopped("CartPole-v1", "dqn:hidden=4,copies=2,capacity=2000", 1_200),
        "run-alphazero": stopped("tic-tac-toe", SELF_PLAY, 200),
        **{f"run-rule-{config.name}": rule(config) for config in TABULAR},
        **{f"run-arms-{config.name}": arm_rule(config) for config in BANDITS if config.has_rule},
        "run-horizon": stopped(machine, "sarsa", 200, horizon=3),
        "run-average": stopped("recycling-robot", "q-learning", 200, average=True),
        "run-toy-text": stopped("FrozenLake-v1", "q-learning", 200, discount=0.9),
        "run-simulator": stopped(own.small_hall, "q-learning", 40, features=bm.Bins(1)),
        "run-elevators": stopped("elevators", "q-learning", 40, features=bm.Bins(1)),
        **given("run-own-environment", "q-learning", 200),
        **given("run-replayed-episode", "q-learning", 200),
        **given("run-model-environment", "q-learning", 200),
        **given("run-dqn-frames", f"dqn:{SMALL_REPLAY}", 96),
        **given("run-a2c-vector", f"a2c:{SMALL_ROLLOUT}", 96),
        "run-trpo-native": stopped("CartPole-v1", "trpo:hidden=4,copies=8,round_steps=32", 128),
        "run-dqn-model": stopped(machine, f"dqn:{SMALL_REPLAY},priority_exponent=0.6", 96),
        "run-ppo-simulator": stopped("cooling", f"ppo:{SMALL_ROLLOUT}", 96),
        "run-sac": stopped("Pendulum-v1", f"sac:{SMALL_REPLAY}", 96),
        "run-td3": stopped("Pendulum-v1", f"td3:{SMALL_REPLAY}", 96),
        "run-d4pg-cluster": on_a_cluster,
    }


def _format_2_results():
    def sales(shelf):
        for demand in (0, 1, 2):
            yield 1 / 3, max(shelf - demand, 0), 3 * min(shelf, demand), {"lost": demand > shelf}

    def events(jobs, speed):
        return [(1, min(jobs + 1, 3), 0), (speed, max(jobs - 1, 0), 2 * (jobs > 0) - speed / 2)]

    def growth(wealth, share):
        return [(1, 0.5 + share * wealth / 2, ((1 - share) * wealth) ** 0.5)]

    shop = bm.from_function(
        sales,
        lambda stock: range(4 - stock),
        post_decision=lambda stock, order: (stock + order, -2 * order - stock),
        start=0,
        discount=0.9,
    )
    briefly = {"steps": 300, "discount": 0.9, "seed": 0}
    steps = {"state": [0] * 200, "action": [0, 1] * 100, "next_state": [0] * 200}
    steps["reward"] = [0, 2, 1, 3] * 50
    log = bm.from_logs(pl.DataFrame(steps), discount=0.9)
    history = {"wear": [0.5, 1.5, 1.0], "site": ["north", "south", "north"], "cost": [1, 9, 2]}
    history |= {"action": ["run", "scrap", "run"], "done": [False, True, True]}
    return {
        "dataset": lambda: bm.Dataset.from_table(pl.DataFrame(history)),
        "policy-bc-labelled": lambda: (
            bm.learn(bm.Dataset.from_table(pl.DataFrame(history)), "bc:hidden=4", steps=200).policy
        ),
        "evaluation-on-dataset": lambda: bm.evaluate(
            bm.Dataset.from_table(pl.DataFrame(steps | {"done": [True] * 200})), {0: 1}
        ),
        "post-decision": lambda: bm.solve(shop),
        "constrained": lambda: bm.solve(shop, at_most={"lost": 1}),
        "rule": lambda: bm.simplify(bm.solve(shop), leaves=2),
        "rates": lambda: bm.solve(bm.from_rates(events, [1, 2], start=0, average=True)),
        "grid": lambda: bm.solve(
            bm.from_function(growth, [0.0, 0.5], grid=np.linspace(0, 2, 5)), discount=0.9
        ),
        "improvement": lambda: bm.improve(log, seed=0),
        "bandit-features": _bandit_with_offers,
        "hidden-state": lambda: bm.solve(bm.problem("tiger")),
        "comparison-discounts": lambda: bm.compare(
            "recycling-robot", "sarsa", steps=99, seeds=2, grid={"discount": [0.5, 0.9]}
        ),
        "policy-softmax": lambda: bm.learn("recycling-robot", "reinforce", **briefly).policy,
        "policy-labelled": lambda: bm.learn("tiger", "reinforce", **briefly).policy,
        "policy-dqn-patches": lambda: (
            bm.learn(own.large_camera, f"dqn:{SMALL_REPLAY}", **briefly).policy
        ),
        "policy-ppo-recurrent": lambda: (
            bm.learn("Pendulum-v1", "ppo:recurrent=true,memory_size=4,hidden=4", steps=2_000).policy
        ),
    }


def _format_2_runs():
    pole, pendulum = (bm.Dataset.record(it, steps=40, seed=0) for it in NETWORKS)
    return {
        "run-catalogue": lambda path: bm.learn(_catalogue(), steps=100, **KEEPING, out=path),
        "run-alphazero-gumbel": stopped(bm.problem("go", size=5), f"{SELF_PLAY},window=50", 600),
        "run-bc": stopped(pole, "bc:hidden=4,batch_size=8", 80),
        "run-iql": stopped(pendulum, "iql:hidden=4,batch_size=8", 80),
        "run-dqn-dataset": stopped("CartPole-v1", f"dqn:{SMALL_REPLAY}", 96, dataset=pole),
        "run-ppo-parts": stopped(own.Gearbox, f"ppo:{SMALL_ROLLOUT}", 96, evaluation_episodes=1),
        "run-ppo-recurrent": stopped(
            "CartPole-v1", f"ppo:{SMALL_ROLLOUT},recurrent=true,memory_size=4,sequence_length=4", 96
        ),
        "run-dqn-hindsight": stopped(own.Slider, f"dqn:{SMALL_REPLAY},hindsight=true", 96),
        "run-sac-initial": stopped(
            "Pendulum-v1", f"sac:{SMALL_REPLAY},critic_warm_up=32", 96, initial=SAMPLES / "run-sac"
        ),
    }


def _seasons(stock, order, time):
    yield 0.5, stock + order, -order * (1 + time)
    yield 0.5, max(stock + order - 1, 0), 5 * (stock + order > 0) - order


def _agent():
    agent = bm.Agent(["left", "right"], "n-step-sarsa:lookahead=2", seed=0)
    for step in range(7):
        agent.observe("ab"[step % 2], agent.act("ab"[step % 2]), step, "ba"[step % 2])
    return agent


def _catalogue():
    return bm.bernoulli_arms(
        lambda visitor, song: 0.8 if visitor["likes"] == song["genre"] else 0.1,
        contexts=[{"likes": "pop", "age": 20}, {"likes": "jazz", "age": 50}],
        features={n: {"genre": ["pop", "jazz"][n % 2], "length": n} for n in range(4)},
        offers=[[0, 1, 2], [1, 2, 3]],
        period=20,
    )


def _bandit_with_offers():
    bandit = bm.Bandit(None, "linucb", seed=0)
    for step in range(5):
        bandit.reward(bandit.decide([1, step], ["a", "b", step], count=2)[step % 2].id, step)
    return bandit


def _bandit():
    bandit = bm.Bandit(["a", "b", "c"], "linucb", seed=0)
    for step in range(5):
        bandit.reward(bandit.decide([1, step]).id, step)
    bandit.decide([1, 2])
    bandit.retire("b")
    return bandit


def _unfinished_comparison(path):
    add = ComparisonState.add

    def add_and_crash(*arguments):
        add(*arguments)
        raise Crash

    with patch.object(ComparisonState, "add", add_and_crash), suppress(Crash):
        bm.compare("maze", "sarsa", steps=99, seeds=2, out=path)


def as_json(value):
    return json.loads(json.dumps(value))


def resumed(name, folder):
    """Return a copy of a sample run, taken to 100 steps beyond its planned total."""
    path = copy_of(name, folder)
    total = json.loads((path / "bellmark.json").read_bytes())["planned_steps"] + 100
    return bm.resume(path, steps=total, problem=PROBLEMS.get(name))


def arrays_of(run):
    """Return a run's state and curve, without the spare rows, whose number depends on timing."""
    arrays = run.state.arrays() | {f"curve.{name}": it for name, it in run.columns.items()}
    return {name: _without_repeated_end(np.atleast_1d(it)) for name, it in arrays.items()}


def _without_repeated_end(array):
    changes = (array[1:] != array[:-1]).any(axis=tuple(range(1, array.ndim)))
    return array[: np.flatnonzero(changes).max(initial=-1) + 2]


def summary(name, run):
    """Return a checksum of each array, or two sums where the bits depend on the processor."""

    def sums(array):
        flat = np.nan_to_num(array.ravel().astype(float), posinf=0, neginf=0)
        return [abs(flat).sum(), abs(flat) @ np.cos(np.arange(flat.size)) ** 2]

    def checksum(array):
        return hashlib.sha256(np.ascontiguousarray(array)).hexdigest()[:8]

    if needs_jax(name):
        arrays = run.state.arrays() | {f"curve.{key}": it for key, it in run.columns.items()}
        return {key: [float(f"{it:.7g}") for it in sums(array)] for key, array in arrays.items()}
    return {key: checksum(array) for key, array in arrays_of(run).items()}


def recorded(file, folder=SAMPLES):
    return json.loads((folder / file).read_text()) if (folder / file).exists() else {}


def _record(file, name, value, folder=SAMPLES):
    known = recorded(file, folder) | {name: value}
    lines = (f"{json.dumps(name)}: {json.dumps(known[name])}" for name in sorted(known))
    (folder / file).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    for name, make in _format_2_results().items():
        if not (path := FORMAT_2 / name).exists():
            bm.save(result := make(), path)
            (path / ".lock").unlink(missing_ok=True)
            _record("answers.json", name, answers(result), FORMAT_2)
    _add_missing(_makers(), SAMPLES)
    _add_missing(_format_2_runs(), FORMAT_2)


def _add_missing(makers, samples):
    for name, make in makers.items():
        if not (path := samples / name).exists():
            make(path)
            for lock in path.rglob(".lock"):
                lock.unlink()
            if not name.startswith(("unfinished", "run")):
                _record("answers.json", name, answers(bm.load(path)), samples)
        if name.startswith("run") and name not in recorded("resumed.json", samples):
            with tempfile.TemporaryDirectory() as folder:
                _record("resumed.json", name, summary(name, resumed(name, Path(folder))), samples)


def needs_jax(name):
    kind, _, rest = name.partition("-")
    networks = " ".join([*NETWORKS.values(), "alphazero bc iql"]).split()
    return kind in ("run", "policy") and rest.partition("-")[0] in networks


def sample_path(name):
    return SAMPLES / name if (SAMPLES / name).exists() else FORMAT_2 / name


def copy_of(name, folder):
    return Path(shutil.copytree(sample_path(name), folder / name))


if __name__ == "__main__":
    main()
