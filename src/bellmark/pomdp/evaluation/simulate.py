"""Simulating many episodes of a partially observed model side by side."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bellmark.core.arrays import Floats, Indices, Integers, offsets, spans
from bellmark.core.objective import Objective
from bellmark.core.outcomes import Outcomes
from bellmark.core.pomdp import POMDP, BeliefBatch
from bellmark.core.system.progress import Progress

_NEGLIGIBLE_WEIGHT = 1e-6  # The rest of an episode is left out once it counts this little.
_ENTRIES_AT_ONCE = 200_000  # episodes times states


class Step(NamedTuple):
    """What is known in each of the episodes that have not ended."""

    time: int
    episodes: Integers  # their numbers within the batch
    observations: Integers | None  # None at time 0
    beliefs: BeliefBatch | None  # None unless they are tracked


class Agent(NamedTuple):
    """A policy as the simulation calls it. At time 0 it forgets the episodes before."""

    choose: Callable[[Step, np.random.Generator], Integers]
    needs_beliefs: bool
    # Each reward is replaced by its mean under the belief. The mean return is then the same, with
    # less noise, but the returns are not those of real episodes.
    averages_rewards: bool = False


def simulate(
    pomdp: POMDP, agent: Agent, objective: Objective, episodes: int, max_steps: int, seed: int
) -> tuple[Floats, Integers, int]:
    """Return each episode's discounted reward and its length, and how many were truncated."""
    rng, batches = np.random.default_rng(seed), []
    size = max(_ENTRIES_AT_ONCE // (len(pomdp.states) if agent.needs_beliefs else 1), 100)
    # A network's products are small, and BLAS's threads would spin while another core is busy.
    with Progress("Simulating") as progress, threadpool_limits(1, "blas"):
        for done in range(0, episodes, size):
            count = min(size, episodes - done)

            def report(share: float, done: int = done, count: int = count) -> None:
                progress.update((done + share * count) / episodes, f"{episodes:,} episodes")

            batches.append(_run_batch(pomdp, agent, objective, count, max_steps, rng, report))
    sums, lengths, capped = zip(*batches, strict=True)
    return np.concatenate(sums), np.concatenate(lengths), sum(capped)


def _run_batch(
    pomdp: POMDP,
    agent: Agent,
    objective: Objective,
    count: int,
    max_steps: int,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> tuple[Floats, Integers, int]:
    mdp, seen, outcomes = pomdp.mdp, pomdp.observation_rows, Outcomes.of(pomdp.mdp)
    rows, enough = outcomes.stored, objective.horizon or math.inf
    if objective.discount < 1 and not objective.horizon:
        enough = math.log(_NEGLIGIBLE_WEIGHT) / math.log(
            max(objective.discount, _NEGLIGIBLE_WEIGHT)
        )
    sums, lengths = np.zeros(count), np.zeros(count, np.int64)
    state = rng.choice(len(mdp.states), count, p=mdp.start)
    live = np.flatnonzero(pomdp.is_live[state])
    beliefs = pomdp.live_start.repeated(len(live)) if agent.needs_beliefs else None
    step, state = Step(0, live, None, beliefs), state[live]
    while len(live) and step.time < min(enough, max_steps):
        action = agent.choose(step, rng)
        pairs = pomdp.pairs_for(state, action)
        drawn = _draw(rows.first_outcome, rows.probability, outcomes.rows_of(pairs), rng)
        rewards = outcomes.rewards_of(pairs, drawn)
        if beliefs is not None:
            possible = pomdp.pairs_for(beliefs.state, action[beliefs.owner])
            if agent.averages_rewards:
                weighted = beliefs.probability * mdp.pair_reward[possible]
                rewards = np.bincount(beliefs.owner, weighted)
        sums[live] += objective.discount**step.time * rewards
        lengths[live] += 1
        kept = pomdp.is_live[rows.next_state[drawn]]
        live, state = live[kept], rows.next_state[drawn[kept]].astype(np.int64)
        entries = _draw(seen.first, seen.probability, action[kept] * len(mdp.states) + state, rng)
        observations = seen.observation[entries].astype(np.int64)
        if beliefs is not None:
            beliefs = pomdp.update_batch(beliefs.select(kept), action[kept], observations)
        step = Step(step.time + 1, live, observations, beliefs)
        report(step.time / min(enough, max_steps))
    if step.time == objective.horizon and mdp.final_reward is not None:
        sums[live] += objective.discount**step.time * mdp.final_reward[state]
    return sums, lengths, len(live) * (step.time < enough)


def _draw(first: Indices, probability: Floats, rows: Any, rng: np.random.Generator) -> Integers:
    """Draw one entry from each of these rows."""
    starts = first[rows].astype(np.int64)
    lengths = first[1:][rows] - starts
    edges, sums = offsets(lengths), np.append(0.0, probability[spans(starts, lengths)].cumsum())
    place = np.searchsorted(sums, sums[edges[:-1]] + rng.random(len(rows)), "right") - 1
    drawn: Integers = starts + np.minimum(place - edges[:-1], lengths - 1)
    return drawn
