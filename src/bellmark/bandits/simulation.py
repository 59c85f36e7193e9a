"""Many independent runs of one algorithm on one problem, in one compiled loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.bandits.algorithms import BanditAlgorithm
from bellmark.bandits.memory import BanditRule, Memory, blank_overall, choose_arm, reward_arm
from bellmark.bandits.problem import BanditProblem, Machines, pull
from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.jit import inlined
from bellmark.core.progress import Progress
from bellmark.core.rules import compiled_for
from bellmark.core.seeds import Stream, below, uniform
from bellmark.core.threads import in_parallel, thread_count

_WORK_AT_ONCE = 20_000_000  # numbers that a thread touches before Ctrl-C is looked for


class Players(NamedTuple):
    """The state and the tallies of some runs."""

    seeds: NDArray[np.uint64]  # [runs]
    arms: Floats  # [runs, arms, columns]
    overall: Floats  # [runs, 5]
    streams: NDArray[np.uint64]  # [runs, 2, 4]: the learner's and the problem's
    reward: Floats  # [runs, checkpoints]: summed since the checkpoint before
    regret: Floats  # likewise


@dataclass(frozen=True, eq=False)
class Simulation:
    """What each run earned, and what it lost against always playing the best arm."""

    steps: Integers  # [checkpoints]
    players: Players

    @property
    def reward(self) -> Floats:
        """The mean reward a pull since the checkpoint before, as [runs, checkpoints]."""
        return self.players.reward / np.diff(self.steps, prepend=0)

    @property
    def regret(self) -> Floats:
        """Like `reward`, for how far the true mean of the arm played fell short of the best."""
        return self.players.regret / np.diff(self.steps, prepend=0)

    @property
    def total_regret(self) -> Floats:
        return self.players.regret.cumsum(axis=1)

    def memory(self, run: int, features: int) -> Memory:
        _, arms, overall, streams, _, _ = self.players
        return Memory.of(arms[run], overall[run], streams[run, 0], features)


def simulate(
    problem: BanditProblem, algorithm: BanditAlgorithm, seeds: Sequence[int], checkpoints: Integers
) -> Simulation:
    """Play one run for each seed, up to the last of the checkpoints, which are rising steps.

    A run depends on its seed alone, and every algorithm meets the same luck under that seed.
    """
    _check_rewards(problem, algorithm)
    features = problem.machines.contexts.shape[1]
    players = _new_players(problem, algorithm, seeds, len(checkpoints))
    count = min(thread_count(), len(seeds))
    shares = [
        Players(*share) for share in zip(*(np.array_split(a, count) for a in players), strict=True)
    ]
    gaps = problem.means.max(axis=1, keepdims=True) - problem.means
    rule, steps = algorithm.rule(), int(checkpoints[-1])

    def play(first: int, stop: int, share: Players) -> None:
        room = Memory.of(share.arms[0], share.overall[0], share.streams[0, 0], features)
        _play(rule, room, problem.machines, gaps, share, checkpoints, first, stop)

    stride = max(1, _WORK_AT_ONCE // (shares[0].arms.size + features * len(shares[0].arms)))
    with Progress(f"Simulating {algorithm}") as progress:
        for first in range(0, steps, stride):
            in_parallel(partial(play, first, min(first + stride, steps)), shares)
            progress.update(first / steps)
    return Simulation(checkpoints, players)


def _check_rewards(problem: BanditProblem, algorithm: BanditAlgorithm) -> None:
    low, high = algorithm.reward_range
    _, _, payout, noise = problem.machines
    outside = ((payout - 40 * noise < low) | (payout + 40 * noise > high)).any(axis=0)
    if outside.any():
        raise BellmarkError(
            f"{algorithm.name} needs rewards from {low:g} to {high:g}, but arm "
            f"{problem.arms[int(outside.argmax())]!r} can pay outside that. Use gaussian-thompson."
        )


def _new_players(
    problem: BanditProblem, algorithm: BanditAlgorithm, seeds: Sequence[int], checkpoints: int
) -> Players:
    runs = len(seeds)
    return Players(
        np.array([seed % 2**64 for seed in seeds], np.uint64),
        np.tile(
            algorithm.new_arm(problem.machines.contexts.shape[1]), (runs, len(problem.arms), 1)
        ),
        np.tile(blank_overall(), (runs, 1)),
        np.zeros((runs, 2, 4), np.uint64),
        np.zeros((runs, checkpoints)),
        np.zeros((runs, checkpoints)),
    )


@compiled_for(BanditRule)
def _play(
    rule: BanditRule,
    room: Memory,
    machines: Machines,
    gaps: Floats,
    players: Players,
    checkpoints: Integers,
    first: int,
    stop: int,
) -> None:
    """Take every run from step `first` to step `stop`."""
    first_checkpoint = 0
    while checkpoints[first_checkpoint] <= first:
        first_checkpoint += 1
    for run, seed in enumerate(players.seeds):
        own, luck = players.streams[run, 0], players.streams[run, 1]
        if first == 0:
            _start_stream(own, seed, 0)
            _start_stream(luck, seed, 1)
        memory = Memory(players.arms[run], players.overall[run], own, *room[3:])
        checkpoint = first_checkpoint
        for step in range(first, stop):
            checkpoint += step == checkpoints[checkpoint]
            context = below(luck, len(gaps)) if len(gaps) > 1 else 0
            for feature in range(len(memory.context)):
                memory.context[feature] = machines.contexts[context, feature]
            arm = choose_arm(rule, memory)
            reward = pull(machines, context, arm, luck)
            reward_arm(rule, memory, arm, reward)
            players.reward[run, checkpoint] += reward
            players.regret[run, checkpoint] += gaps[context, arm]


@inlined
def _start_stream(stream: Stream, seed: np.uint64, purpose: int) -> None:
    """Seed SFC64 by stirring it. `new_stream` would take longer than a short run does."""
    stream[0], stream[1], stream[2], stream[3] = seed, seed, purpose, 1
    for _ in range(18):
        uniform(stream)
