"""Sampling the episodes of a policy from a model's table."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.outcomes import Outcomes, draw_from_pair
from bellmark.core.seeds import Stream, new_stream, uniform
from bellmark.core.sparse_policy import SparsePolicy, draw_pair
from bellmark.core.system.forks import fork_safe
from bellmark.core.system.progress import Progress
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.event_times import EventTimes
from bellmark.jit.decorators import lean

if TYPE_CHECKING:
    import polars as pl

DEFAULT_MAX_STEPS = 10_000
MAX_EPISODES = 10_000_000
_BATCH_STEPS = 2**18
_MAX_DATAFRAME_ROWS = 30_000_000


class Steps(NamedTuple):
    """A batch of steps, with states and actions as positions, in the user's rewards or costs."""

    episode: Integers
    time: Integers  # the steps before this one
    state: Integers
    action: Integers
    reward: Floats
    next_state: Integers
    done: Bools
    duration: Floats  # 1 in discrete time


def sample_steps(
    policy: BoundPolicy, start: Floats, episodes: int, max_steps: int, seed: int
) -> Iterator[Steps]:
    """Run all the episodes in parallel, each until it ends or has taken `max_steps` steps."""
    if policy.mdp.rates is not None:
        yield from _sample_events(policy, start, episodes, max_steps, seed)
        return
    stream = new_stream(seed)
    current_states = (
        np.random.default_rng(seed).choice(len(start), episodes, p=start).astype(np.uint32)
    )
    live = np.flatnonzero(~policy.ends_at(0)[current_states])
    record = np.empty((5, max(episodes, min(_BATCH_STEPS, episodes * max_steps))), np.int64)
    time = 0
    with Progress("Sampling") as progress:
        while len(live) and time < max_steps:
            span = (
                min(record.shape[1] // len(live), max_steps - time) if policy.is_stationary else 1
            )
            mdp = policy.mdp.at(time)
            outcomes = Outcomes.of(mdp)
            count = _advance(
                outcomes, policy.choices(time), live, current_states, span, stream, record
            )
            episode, offset, state, pair, outcome = record[:, :count].copy()
            reward = outcomes.rewards_of(pair, outcome)
            next_state = outcomes.stored.next_state[outcome].astype(np.int64)
            ends = policy.ends_at(time + span)
            action = mdp.pair_action[pair].astype(np.int64)
            reward = mdp.sign * reward + 0.0  # Adding zero turns -0.0 into 0.0.
            done, duration = ends[next_state], np.broadcast_to(1.0, count)
            yield Steps(episode, time + offset, state, action, reward, next_state, done, duration)
            live, time = live[~ends[current_states[live]]], time + span
            progress.update(max(1 - len(live) / episodes, time / max_steps))


def _sample_events(
    policy: BoundPolicy, start: Floats, episodes: int, max_steps: int, seed: int
) -> Iterator[Steps]:
    times = EventTimes(policy, seed)
    for steps in sample_steps(times.jumps, np.append(start, 0.0), episodes, max_steps, seed):
        duration, earned = times.draw(steps.state)
        stays = steps.next_state == len(start)
        yield steps._replace(
            reward=steps.reward + earned,
            next_state=np.where(stays, steps.state, steps.next_state),
            done=steps.done & ~stays,
            duration=duration,
        )


def episode_frame(mdp: MDP, batches: Iterator[Steps]) -> "pl.DataFrame":
    """Return a row for each step, in the user's labels, in the columns that `from_logs` reads."""
    import polars as pl

    from bellmark.core.results.dataframes import label_column, part_columns

    none = np.empty(0, np.int64)
    kept = [Steps(none, none, none, none, np.empty(0), none, np.empty(0, bool), np.empty(0))]
    size = 0
    for batch in batches:
        kept.append(batch)
        size += len(batch.episode)
        if size > _MAX_DATAFRAME_ROWS:
            raise BellmarkError(
                f"The episodes run to more than {_MAX_DATAFRAME_ROWS:,} steps, the most that one "
                "DataFrame may hold. Ask for fewer episodes or a lower max_steps."
            )
    order = np.argsort(np.concatenate([batch.episode for batch in kept]), kind="stable")
    steps = Steps(*(np.concatenate(column)[order] for column in zip(*kept, strict=True)))
    frame = pl.DataFrame(
        {
            "episode": steps.episode,
            "time": steps.time,
            "state": label_column("state", mdp.states, steps.state),
            "action": label_column("action", mdp.actions, steps.action),
            "cost" if mdp.minimize else "reward": steps.reward,
            "next_state": label_column("next_state", mdp.states, steps.next_state),
            "done": steps.done,
        }
    )
    if mdp.rates is not None:
        frame = _with_times(frame, steps.duration)
    taken = {*frame.columns, "reward", "cost"}
    for prefix, states in ("", steps.state), ("next_", steps.next_state):
        for part in part_columns(mdp.states, states):
            name = f"state_{part.name}" if part.name in taken else part.name
            frame = pl.DataFrame([*frame, part.alias(prefix + name)])
    return frame


@fork_safe
def _with_times(frame: "pl.DataFrame", durations: Floats) -> "pl.DataFrame":
    import polars as pl

    begins = pl.col("duration").shift(1, fill_value=0).cum_sum().over("episode")
    return frame.insert_column(2, pl.Series("duration", durations)).with_columns(time=begins)


@lean
def _advance(
    outcomes: Outcomes,
    choices: SparsePolicy,
    live: Integers,
    current_states: Indices,
    span: int,
    stream: Stream,
    record: Integers,
) -> int:
    """Advance each live episode by up to `span` steps. Return how many steps were recorded."""
    count = 0
    for episode in live:
        state = int(current_states[episode])
        for offset in range(span):
            if choices.first[state] == choices.first[state + 1]:
                break
            pair = draw_pair(choices, state, uniform(stream))
            outcome = draw_from_pair(outcomes, pair, uniform(stream))
            record[0, count], record[1, count], record[2, count] = episode, offset, state
            record[3, count], record[4, count] = pair, outcome
            count += 1
            state = int(outcomes.stored.next_state[outcome])
        current_states[episode] = state
    return count
