"""The one step by which every builder's numbers become an `MDP`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bellmark.core.arrays import Bools, Floats, Indices, frozen
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.rows import MAX_OUTCOMES, Rows
from bellmark.models.draft import Draft
from bellmark.models.options import (
    SUM_TOLERANCE,
    Options,
    check_options,
    start_distribution,
    terminal_mask,
    with_final_reward,
)
from bellmark.models.tidying import (
    NO_FAULT,
    drop_impossible,
    first_repeat,
    gather_rows,
    mean_rewards,
    normalise,
    number_pairs,
    sort_keys,
)


def assemble(draft: Draft, options: Options, notes: Mapping[str, Any] | None = None) -> MDP:
    """Check a draft and put it in order. A terminal state's rows are dropped unread."""
    objective = check_options(options)
    minimize = bool(options.get("minimize"))
    if not len(draft.states):
        raise ModelError("The model has no states.")
    if len(draft.next_state) > MAX_OUTCOMES:
        raise ModelError(f"A model may have at most {MAX_OUTCOMES:,} transitions.")
    first_pair, order = _order_pairs(draft, options.get("terminal"))

    def in_draft(pair: int) -> int:
        return pair if order is None else int(order[pair])

    def per_pair(array: NDArray[Any], dtype: type) -> NDArray[Any]:
        if order is not None:
            return np.asarray(array[order], dtype)
        return _owned(array, dtype, draft.borrowed)

    def per_outcome(array: NDArray[Any], dtype: type) -> NDArray[Any]:
        if order is None:
            return _owned(array, dtype, draft.borrowed)
        gathered: NDArray[Any] = np.empty(first_outcome[-1], dtype)
        gather_rows(order, draft_first, np.ascontiguousarray(array), gathered)
        return gathered

    action = per_pair(draft.action, np.uint32)
    repeat = first_repeat(first_pair, action, np.zeros(len(draft.actions), np.uint32))
    if repeat != NO_FAULT:
        raise draft.refuse_repeat(in_draft(repeat))

    first_outcome = draft_first = _owned(draft.first_outcome, np.uint32, draft.borrowed)
    if order is not None:
        first_outcome = np.zeros(len(order) + 1, np.uint32)
        np.cumsum(np.diff(draft_first)[order], out=first_outcome[1:])
    next_state = per_outcome(draft.next_state, np.uint32)
    probability = per_outcome(draft.probability, np.float64)
    if isinstance(draft.allowance, np.ndarray):
        allowance = per_pair(draft.allowance, np.float64)
    else:
        allowance = np.array([draft.allowance])
    fault, has_zeros = normalise(
        first_outcome, next_state, probability, allowance, len(draft.states)
    )
    if fault != NO_FAULT:
        raise draft.refuse_row(in_draft(fault))

    outcome_reward, reward_error = None, 0.0
    if draft.reward is not None:
        reward = per_pair(draft.reward, np.float64)
    else:
        assert draft.outcome_reward is not None
        outcome_reward = per_outcome(draft.outcome_reward, np.float64)
        reward = np.empty(len(action))
        reward_error, varies = mean_rewards(first_outcome, probability, outcome_reward, reward)
        outcome_reward = outcome_reward if varies else None
    finite = np.isfinite(reward)
    if not finite.all():
        raise draft.refuse_row(in_draft(int(finite.argmin())))

    if has_zeros:
        spare = np.empty(0) if outcome_reward is None else outcome_reward
        drop_impossible(first_outcome, next_state, probability, spare)
    kept = slice(first_outcome[-1])
    if minimize:
        for rewards in (reward, outcome_reward):
            if rewards is not None:
                np.subtract(0.0, rewards, out=rewards)  # Plain negation would make -0.0.
    mdp = MDP(
        states=draft.states,
        actions=draft.actions,
        rows=Rows.of(first_pair, first_outcome, next_state[kept], probability[kept], reward),
        pair_action=frozen(action),
        outcome_reward=None if outcome_reward is None else frozen(outcome_reward[kept]),
        reward_error=float(reward_error),
        start=start_distribution(draft.states, options.get("start")),
        minimize=minimize,
        objective=objective,
        notes=notes or {},
    )
    return with_final_reward(mdp, options.get("final_reward"), objective)


def assemble_outcomes(
    states: Labels,
    actions: Labels,
    state: ArrayLike,
    action: ArrayLike,
    next_state: ArrayLike,
    probability: ArrayLike,
    reward: ArrayLike,
    options: Options,
    *,
    ends: Bools | None = None,
    rounding: Callable[[Floats, Indices], Floats] | None = None,
    locate: Callable[[int], str] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> MDP:
    """Build a model from columns with one row per outcome, in any order. None is changed.

    `state`, `action` and `next_state` are positions among the labels. `rounding` is given the
    probabilities grouped by pair and where each pair begins, and says how far from 1 each pair may
    sum. `locate` turns a row into a place: "a.csv:12".
    """
    state, action = (np.require(column, np.uint32, "CW") for column in (state, action))
    order, first_outcome = _group_outcomes(state, action, len(states), len(actions))
    heads = first_outcome[:-1] if order is None else order[first_outcome[:-1]]

    def grouped(column: ArrayLike) -> NDArray[Any]:
        return np.asarray(column) if order is None else np.asarray(column)[order]

    draft = Draft(
        states=states,
        actions=actions,
        state=state[heads],
        action=action[heads],
        first_outcome=first_outcome,
        next_state=grouped(next_state),
        probability=grouped(probability),
        outcome_reward=grouped(reward),
        ends=ends,
        borrowed=order is None,
        locate=locate if order is None or locate is None else lambda row: locate(int(order[row])),
    )
    if rounding is not None and len(heads):
        draft.allowance = SUM_TOLERANCE + rounding(draft.probability, first_outcome)
    return assemble(draft, options, notes)


def _group_outcomes(
    state: Indices, action: Indices, state_count: int, action_count: int
) -> tuple[Indices | None, Indices]:
    """Return the order that brings each pair's rows together, and where each pair then begins."""
    first_row, by_state = sort_keys(state, state_count)
    pair = np.empty(len(state), np.uint32)
    listed = action if by_state is None else action[by_state]
    pair_count = number_pairs(first_row, listed, np.full(action_count, -1), pair)
    first_outcome, by_pair = sort_keys(pair, pair_count)
    if by_state is None or by_pair is None:
        return by_pair if by_state is None else by_state, first_outcome
    return by_state[by_pair], first_outcome


def _order_pairs(draft: Draft, terminal: Any) -> tuple[Indices, Indices | None]:
    """Return each state's first pair, and the draft's pairs to keep: None for all, as listed."""
    state = np.require(draft.state, np.uint32, "CW")
    ends = terminal_mask(draft.states, terminal)
    offered = draft.offered
    if terminal is not None or draft.ends is not None:
        ends = ends if draft.ends is None else ends | draft.ends
        offered = ~ends[state] if offered is None else offered & ~ends[state]
    if offered is None or offered.all():
        first_pair, order = sort_keys(state, len(ends))
    else:
        kept = np.flatnonzero(offered).astype(np.uint32)
        first_pair, order = sort_keys(state[kept], len(ends))
        order = kept if order is None else kept[order]
    dead = (first_pair[1:] == first_pair[:-1]) != ends
    if dead.any():
        raise draft.refuse_dead_ends(dead)
    return first_pair, order


def _owned(array: NDArray[Any], dtype: type, borrowed: bool) -> NDArray[Any]:
    return np.array(array, dtype, order="C", copy=borrowed or not array.flags.writeable or None)
