"""Measurements that each need a process of their own. They end it with `finish`."""

import json
import math
import os
import pkgutil
import sys
import time

from benchmarks.deep.libraries import TRAINERS
from benchmarks.deep.settings import GOALS, SAME_WORK, TUNED, WARM_UP, identical

_EPISODES, _TRIAL_EPISODES = 20, 4
_STEADY_SECONDS = 2


def in_new_process(trial, *arguments, cache=None) -> dict:
    """Return what a trial finds, with empty compile caches unless given a folder for them."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | dict.fromkeys(
            ["BELLMARK_CACHE_DIR", "NUMBA_CACHE_DIR"], cache or empty
        )
        for name in ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"):
            variables.pop(name, None)
        module = sys.modules[trial.__module__].__spec__.name  # even if it was run as __main__
        order = json.dumps([time.time(), f"{module}:{trial.__name__}", arguments])
        command = [sys.executable, "-m", __name__, order]
        child = subprocess.run(command, env=variables, capture_output=True, text=True)
    if child.returncode:
        raise RuntimeError(f"{trial.__name__}{arguments} failed:\n{child.stderr}")
    return json.loads(child.stdout.splitlines()[-1])


def finish(**findings):
    print(json.dumps(findings), flush=True)
    os._exit(0)


def clock() -> float:
    """Return the seconds since the process was started, once JAX has nothing left to compute."""
    if jax := sys.modules.get("jax"):
        jax.block_until_ready(jax.live_arrays())
    return time.time() - json.loads(sys.argv[1])[0]


def time_to_target(library, task, seed, limit, rival):
    """`rival` is the `marks` of another library's run with the same settings, or is empty."""
    algorithm, environment = task.split(":")
    settings, rival = TUNED[library][task], dict(rival)
    scoring, marks = 0.0, []

    def checkpoint(step, policy):
        nonlocal scoring
        paused = clock()
        marks.append((step, seconds := paused - scoring))
        shared = [(own, rival[at]) for at, own in marks if at in rival]
        is_ahead = bool(shared) and shared[-1][0] < shared[-1][1]
        learning = shared[sum(at <= settings.get("learning_starts", 0) for at, _ in marks) :]
        reached = reaches_target(environment, policy, 10**9 * (seed + 1) + _EPISODES * step)
        if reached or seconds > limit or (not is_ahead and loses_ground(learning)):
            finish(reached=reached, seconds=seconds, steps=step, ahead=is_ahead, marks=marks)
        scoring += clock() - paused

    interval = GOALS[environment].interval
    TRAINERS[library](algorithm, environment, settings, seed, interval, checkpoint)
    finish(reached=False, seconds=math.inf, steps=marks[-1][0], ahead=False, marks=marks)


def loses_ground(times: list[tuple[float, float]]) -> bool:
    """Tell from two runs' times at the same steps if the first has the slower pace."""
    if not times:
        return False
    own, rival = (last - first for first, last in zip(times[0], times[-1], strict=True))
    return own > max(rival, _STEADY_SECONDS)


def reaches_target(environment, policy, seed) -> bool:
    goal = GOALS[environment]
    # With no bound on a reward no episode can be cut short, so a few are tried first.
    if goal.best_reward == math.inf and not mean_reaches(
        goal.target / 2, _TRIAL_EPISODES, environment, policy, seed + _EPISODES
    ):
        return False
    return mean_reaches(goal.target, _EPISODES, environment, policy, seed)


def mean_reaches(target, episodes, environment, policy, seed) -> bool:
    """Play fresh episodes side by side, until they end or their mean can no longer be enough."""
    import gymnasium
    import numpy as np

    best_reward, act = GOALS[environment].best_reward, getattr(policy, "batch", policy)
    envs = gymnasium.make_vec(environment, episodes)
    seen, _ = envs.reset(seed=seed)
    playing, total, needed = np.ones(episodes, bool), 0.0, target * episodes
    for steps_left in reversed(range(gymnasium.spec(environment).max_episode_steps)):
        seen, rewards, terminated, truncated, _ = envs.step(np.asarray(act(seen)))
        total += float(rewards[playing].sum())
        playing &= ~(terminated | truncated)
        if not playing.any() or total + best_reward * steps_left * playing.sum() < needed:
            break
    return total >= needed


def steady_speed(library, task):
    """Find steps a second after all compiling, and then the time to answer one observation."""
    algorithm, environment = task.split(":")
    interval, marks = SAME_WORK[task].interval, []
    if library == "bellmark":  # Go straight to the program that a long run ends with.
        getattr(__import__(library), algorithm.upper()).learner.quick_compile_steps = 0

    def checkpoint(step, policy):
        if step > WARM_UP + interval:
            marks.append((step, clock()))
        if marks and (seconds := marks[-1][1] - marks[0][1]) > _STEADY_SECONDS:
            answer = None if library == "rejax" else answer_seconds(environment, policy)
            finish(speed=(step - marks[0][0]) / seconds, answer=answer)

    TRAINERS[library](algorithm, environment, identical(library, task), 0, interval, checkpoint)


def answer_seconds(environment, policy) -> float:
    import gymnasium

    from benchmarks.timing import best_seconds

    seen, _ = gymnasium.make(environment).reset(seed=0)
    return best_seconds(lambda: [policy(seen) for _ in range(200)], repeats=5) / 200


def compilations():
    """Count what XLA compiles while every algorithm learns a little, by either driver."""
    import jax.monitoring

    import bellmark as bm
    from benchmarks.deep.simulators import CartPole

    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    for problem, algorithms in [
        ("CartPole-v1", ["ppo", "trpo", "a2c", "dqn"]),
        ("Pendulum-v1", ["sac", "td3", "ddpg", "d4pg"]),
        (CartPole(), ["ppo"]),
    ]:
        for algorithm in algorithms:
            bm.learn(problem, algorithm, steps=2048, checkpoints=1)
    finish(count=sum(name.endswith("backend_compile_duration") for name in events))


def replay_bytes():
    """Add up every array of a replay for a million steps of Pong. All are made at the start."""
    import jax

    import bellmark as bm

    run = bm.learn("ALE/Pong-v5", bm.DQN(capacity=10**6), steps=64, seed=0, checkpoints=1)
    finish(
        size=sum(
            array.nbytes for array in jax.tree.leaves(run.state.train_state.state.replay_state)
        )
    )


if __name__ == "__main__":
    _, trial, arguments = json.loads(sys.argv[1])
    pkgutil.resolve_name(trial)(*arguments)
