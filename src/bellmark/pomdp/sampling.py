"""Sampling episodes, to find the beliefs at which the lower bound is worth improving."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.rows import draw_entry, draw_outcome
from bellmark.jit.decorators import lean
from bellmark.pomdp.alpha_vectors import AlphaVectors, best_vector
from bellmark.pomdp.beliefs import (
    Beliefs,
    BlockModel,
    Successors,
    append,
    belief_at,
    branches,
    find_successors,
    largest_block,
    new_beliefs,
    successor,
)

_LONGEST_EPISODE = 200
_SINGLE_BELIEFS = 0.4  # for each step of an episode
_ACTIONS_TRIED = 5  # in a state that does not change, before the episode is cut short
# For each kind of episode, the probability of the action that would be best if the state were
# seen (as in Shani and others, 2007), and that of a random action.
_EXPLORATION = np.array([[0, 0], [0, 0.05], [0, 0.2], [0.1, 0.1], [0.5, 0.1], [0.9, 0.1]])


class Hints(NamedTuple):
    """What the upper bound suggests: the beliefs that its policy visits, and how often."""

    beliefs: Beliefs
    start: int  # in `beliefs`
    cumulative_visits: Floats
    best_if_seen: Integers  # [slots]: an action


class _Episodes(NamedTuple):
    start: Integers  # [episodes]: a belief
    length: Integers  # 0 for only that belief
    exploration: Floats  # [episodes, 2]
    uniforms: Floats  # [episodes + steps, 4]


def sample_beliefs(
    model: BlockModel,
    vectors: AlphaVectors,
    node_action: Integers,
    hints: Hints,
    work: Successors,
    *,
    steps: int,
    weight: float,
    rng: np.random.Generator,
) -> Beliefs:
    """Return the beliefs of about this many steps, and some that the upper bound's policy visits.

    Half of the episodes begin at the start, and half where that policy goes.
    """
    longest = int(min(3 * weight, _LONGEST_EPISODE))
    lengths = (1 + longest * rng.random(1 + 2 * steps // longest) ** 2).astype(np.int64)
    lengths = np.r_[lengths, np.zeros(1 + int(lengths.sum() * _SINGLE_BELIEFS), np.int64)]
    visits = hints.cumulative_visits
    starts = np.searchsorted(visits, rng.random(len(lengths)) * visits[-1])
    starts[lengths == 0] = np.sort(starts[lengths == 0])
    starts[(lengths > 0) & (np.arange(len(starts)) % 2 == 0)] = hints.start
    uniforms = rng.random((len(lengths) + lengths.sum(), 4))
    episodes = _Episodes(starts, lengths, rng.choice(_EXPLORATION, len(lengths)), uniforms)
    sampled = new_beliefs(len(uniforms), len(uniforms) * largest_block(model))
    _run(model, vectors, node_action, hints.beliefs, hints.best_if_seen, episodes, work, sampled)
    return sampled


@lean
def _run(
    model: BlockModel,
    vectors: AlphaVectors,
    node_action: Integers,
    beliefs: Beliefs,
    best_if_seen: Integers,
    episodes: _Episodes,
    work: Successors,
    sampled: Beliefs,
) -> None:
    seen, uniforms, actions = model.seen, episodes.uniforms, model.offered.shape[1]
    for episode in range(len(episodes.start)):
        belief, unchanged = belief_at(beliefs, episodes.start[episode]), 0
        entry = draw_entry(belief.weight, 0, len(belief.weight), uniforms[sampled.size[0], 0])
        slot = model.first_slot[belief.block] + belief.position[entry]
        for step in range(episodes.length[episode] + 1):
            if len(belief.weight) == 0 or unchanged == _ACTIONS_TRIED:
                break
            draws = sampled.size[0]
            append(sampled, belief)
            if step == episodes.length[episode]:
                break
            belief, kind = belief_at(sampled, draws), uniforms[draws, 1]
            action = int(kind * 1e9) % actions
            if kind < episodes.exploration[episode, 0]:
                action = best_if_seen[slot]
            elif (
                1 - kind > episodes.exploration[episode, 1]
                or not model.offered[belief.block, action]
            ):
                action = node_action[vectors.node[best_vector(vectors, belief)[0]]]

            pair = model.pair[model.slot_state[slot], action]
            state = model.rows.next_state[draw_outcome(model.rows, pair, uniforms[draws, 2])]
            row = action * len(model.pair) + state
            first_branch, count = branches(model, belief.block, action)
            if count == 0 or seen.first[row] == seen.first[row + 1]:
                break
            entry = draw_entry(
                seen.probability, seen.first[row], seen.first[row + 1], uniforms[draws, 3]
            )
            find_successors(model, belief, action, work)
            belief = successor(model, work, first_branch, work.branch_of[seen.observation[entry]])
            position, previous = model.position[model.offset[belief.block] + state], slot
            slot = model.first_slot[belief.block] + position
            unchanged = unchanged + 1 if slot == previous and len(belief.weight) == 1 else 0
