"""An MDP as a source of samples, and the compiled loop that runs any learner in it."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers, frozen
from bellmark.core.errors import BellmarkError
from bellmark.core.jit import inlined
from bellmark.core.mdp import MDP
from bellmark.core.rows import Rows, draw_outcome
from bellmark.core.rules import compiled_for
from bellmark.core.seeds import Stream, new_stream, uniform
from bellmark.tabular.config import Rule
from bellmark.tabular.learner import Learner, take_step
from bellmark.tabular.table import NONE, Step

# The shortest automatic time limits, for problems with and without terminal states.
_EPISODIC_LIMIT = 256
_ENDLESS_LIMIT = 32


class Journey(NamedTuple):
    """Where a run has got to in its world."""

    stream: Stream  # Apart from the learner's, so that a learner draws alike in any world.
    place: Integers  # [4]: state, pair (NONE between episodes), steps left, episodes finished
    earned: Floats  # [2]: in finished episodes, and in this one

    @classmethod
    def start(cls, seed: int) -> "Journey":
        return cls(new_stream(seed, 1), np.array([0, NONE, 0, 0]), np.zeros(2))

    @property
    def episodes(self) -> int:
        return int(self.place[3])


class World(NamedTuple):
    rows: Rows
    outcome_reward: Floats  # empty where rewards depend on the pair alone
    starts: Integers  # the states in which an episode may begin
    start_edges: Floats  # their cumulative chances
    limit: int  # on an episode's steps
    stretches: bool  # The limit is multiplied by 1, 2, 1, 4, 1, 2, 1, 8 ... in turn.

    @classmethod
    def of(cls, mdp: MDP, episode_steps: int | None, exploring_starts: bool) -> "World":
        terminal = mdp.is_terminal
        chances = ~terminal * (1.0 if mdp.start is None or exploring_starts else mdp.start)
        starts = np.flatnonzero(chances)
        if not len(starts):
            raise BellmarkError(
                "Every episode would start in a terminal state, so there is nothing to learn. "
                "Give the problem another start."
            )
        edges = np.cumsum(chances[starts])
        return cls(
            mdp.rows,
            frozen(np.zeros(0) if mdp.outcome_reward is None else mdp.outcome_reward),
            starts,
            edges / edges[-1],
            episode_steps or (_EPISODIC_LIMIT if terminal.any() else _ENDLESS_LIMIT),
            episode_steps is None,
        )


@compiled_for(Rule)
def wander(world: World, journey: Journey, learner: Learner, steps: int) -> None:
    """Take this many more steps."""
    state, pair, left, episodes = journey.place
    finished, current = journey.earned
    while steps > 0:
        if pair == NONE:
            next_state, reward = _draw_start(world, journey.stream), 0.0
            # Equal time at every length finds far goals and still leaves traps and dead ends.
            left = world.limit * ((episodes + 1) & -(episodes + 1) if world.stretches else 1)
        else:
            outcome = np.uint32(draw_outcome(world.rows, pair, uniform(journey.stream)))
            next_state = np.int64(world.rows.next_state[outcome])
            by_outcome = len(world.outcome_reward) > 0
            reward = world.outcome_reward[outcome] if by_outcome else world.rows.reward[pair]
            steps, left, current = steps - 1, left - 1, current + reward
        pair = take_step(learner, Step(state, pair, reward, next_state, NONE, left == 0))
        state = next_state
        if pair == NONE:
            episodes, finished, current = episodes + 1, finished + current, 0.0
    journey.place[0], journey.place[1] = state, pair
    journey.place[2], journey.place[3] = left, episodes
    journey.earned[0], journey.earned[1] = finished, current


@inlined
def _draw_start(world: World, stream: Stream) -> int:
    drawn, low, high = uniform(stream), 0, len(world.starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if world.start_edges[middle] <= drawn else (low, middle)
    return int(world.starts[low])
