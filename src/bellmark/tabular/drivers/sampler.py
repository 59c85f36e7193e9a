"""An MDP as a source of samples, and the compiled training loop that runs any update rule on it."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.outcomes import Outcomes, draw_step
from bellmark.core.seeds import Stream, below, new_stream, uniform
from bellmark.jit.decorators import inlined
from bellmark.jit.records import compiled_for
from bellmark.tabular.algorithms.base import TabularRule
from bellmark.tabular.learner import TabularLearner, take_step
from bellmark.tabular.table import NONE, Step, Table, pair_range

# The shortest automatic time limits, for problems with and without terminal states.
_EPISODIC_LIMIT = 256
_CONTINUING_LIMIT = 32
_EXPLORING_STEPS = 4


class SamplerState(NamedTuple):
    """The position of a run in the MDP, and its totals."""

    rng: Stream  # Separate from the learner's, whose draws then do not depend on the MDP.
    position: (
        Integers  # [4]: state, pair (NONE between episodes), steps left, 1 after an exploring start
    )
    counts: Integers  # [2]: episodes finished, and steps taken in episodes
    earned: Floats  # [2]: in finished episodes, and in this one

    @classmethod
    def start(cls, seed: int) -> "SamplerState":
        position = np.array([0, NONE, 0, 0])
        return cls(new_stream(seed, 1), position, np.zeros(2, np.int64), np.zeros(2))


class Sampler(NamedTuple):
    outcomes: Outcomes
    starts: Integers  # the states in which an episode may begin
    start_cdf: Floats  # their cumulative probabilities
    nonterminal: Integers
    limit: int  # an episode's time limit
    grows_limit: bool  # The limit is multiplied by 1, 2, 1, 4, 1, 2, 1, 8 ... in turn.

    @classmethod
    def of(cls, mdp: MDP, episode_steps: int | None) -> "Sampler":
        terminal = mdp.is_terminal
        probabilities = ~terminal * (1.0 if mdp.start is None else mdp.start)
        starts = np.flatnonzero(probabilities)
        if not len(starts):
            raise BellmarkError(
                "Every episode would start in a terminal state, so there is nothing to learn. "
                "Give the problem another start."
            )
        edges = np.cumsum(probabilities[starts])
        return cls(
            outcomes=Outcomes.of(mdp),
            starts=starts,
            start_cdf=edges / edges[-1],
            nonterminal=np.flatnonzero(~terminal),
            limit=episode_steps or (_EPISODIC_LIMIT if terminal.any() else _CONTINUING_LIMIT),
            grows_limit=episode_steps is None,
        )


@compiled_for(TabularRule)
def run_steps(
    sampler: Sampler,
    progress: SamplerState,
    learner: TabularLearner,
    exploring_starts: bool,
    steps: int,
) -> None:
    """Take this many more steps. Short episodes from exploring starts, if used, get half."""
    table, rng = learner.table, progress.rng
    state, pair, steps_left, exploring = progress.position
    episodes, counted = progress.counts
    finished, current = progress.earned
    while steps > 0:
        if pair == NONE:
            exploring = exploring_starts and table.steps[0] < 2 * counted
            next_state, next_pair, steps_left = _start_episode(
                sampler, table, rng, exploring, episodes
            )
            reward = 0.0
        else:
            next_state, reward = draw_step(sampler.outcomes, pair, uniform(rng))
            steps, steps_left, next_pair = steps - 1, steps_left - 1, NONE
            if not exploring:
                counted, current = counted + 1, current + reward
        pair = take_step(learner, Step(state, pair, reward, next_state, next_pair, steps_left == 0))
        state = next_state
        if pair == NONE and not exploring:
            episodes, finished, current = episodes + 1, finished + current, 0.0
    progress.position[0], progress.position[1] = state, pair
    progress.position[2], progress.position[3] = steps_left, exploring
    progress.counts[0], progress.counts[1] = episodes, counted
    progress.earned[0], progress.earned[1] = finished, current


@inlined
def _start_episode(
    sampler: Sampler, table: Table, rng: Stream, exploring: bool, episodes: int
) -> tuple[int, int, int]:
    """Return the first state, the first pair or NONE to let the learner pick, and the limit."""
    if exploring:
        state = sampler.nonterminal[below(rng, len(sampler.nonterminal))]
        first, stop = pair_range(table, state)
        return state, first + below(rng, stop - first), _EXPLORING_STEPS
    drawn, low, high = uniform(rng), 0, len(sampler.starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sampler.start_cdf[middle] <= drawn else (low, middle)
    # Equal time at every episode length reaches distant goals, and still escapes from traps.
    multiplier = (episodes + 1) & -(episodes + 1) if sampler.grows_limit else 1
    return sampler.starts[low], NONE, sampler.limit * multiplier
