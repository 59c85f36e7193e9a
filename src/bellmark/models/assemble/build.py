"""Turning a builder's arrays into a validated `MDP`. Every builder ends here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices, frozen
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.measure import Measure
from bellmark.core.post_decision import PostDecisionMDP, SharedRows, after_rows, step_rewards
from bellmark.core.rows import MAX_OUTCOMES, Rows
from bellmark.core.system.threads import in_parallel
from bellmark.models.assemble.draft import Draft, PostDecisionDraft
from bellmark.models.assemble.measures import pair_measures, row_measures
from bellmark.models.assemble.normalise import (
    NO_FAULT,
    drop_impossible,
    first_repeat,
    largest_sum_error,
    mark,
    mean_rewards,
    normalise,
    number_pairs,
    sort_keys,
)
from bellmark.models.assemble.selection import Selection, order_pairs
from bellmark.models.options import (
    Options,
    check_options,
    start_distribution,
    with_final_reward,
)


def assemble(draft: Draft, options: Options, notes: Mapping[str, Any] | None = None) -> MDP:
    """Validate and sort a draft. A terminal state's rows are dropped unread."""
    objective = check_options(options)
    minimize = bool(options.get("minimize"))
    if not len(draft.states):
        raise ModelError("The model has no states.")
    if len(draft.next_state) > MAX_OUTCOMES:
        raise ModelError(f"A model may have at most {MAX_OUTCOMES:,} transitions.")
    first_pair, order = order_pairs(draft, options.get("terminal"))
    common: dict[str, Any] = {
        "states": draft.states,
        "actions": draft.actions,
        "minimize": minimize,
        "objective": objective,
        "notes": notes or {},
    }
    if isinstance(draft, PostDecisionDraft):
        mdp: MDP = _post_decision_model(draft, first_pair, order, options, common)
    else:
        mdp = _flat_model(draft, first_pair, order, options, common)
    return with_final_reward(mdp, options.get("final_reward"), objective)


def _flat_model(
    draft: Draft,
    first_pair: Indices,
    order: Indices | None,
    options: Options,
    common: dict[str, Any],
) -> MDP:
    kept = Selection(draft, order)
    action = _checked_actions(draft, first_pair, order, kept.per_pair(draft.action, np.uint32))
    rows = _checked_rows(draft, kept, common["minimize"])
    return MDP(
        rows=Rows.of(first_pair, *rows.columns),
        pair_action=action,
        outcome_reward=rows.outcome_reward,
        reward_error=rows.reward_error,
        measures=pair_measures(draft, order, rows.measures, slice(None)),
        start=start_distribution(draft.states, options.get("start")),
        **common,
    )


def _post_decision_model(
    draft: PostDecisionDraft,
    first_pair: Indices,
    order: Indices | None,
    options: Options,
    common: dict[str, Any],
) -> PostDecisionMDP:
    def per_pair(column: NDArray[Any], dtype: type) -> NDArray[Any]:
        listed = column if order is None else column[order]
        return listed.astype(dtype, order="C", copy=draft.borrowed)

    action = _checked_actions(draft, first_pair, order, per_pair(draft.action, np.uint32))
    row_count = len(draft.first_outcome) - 1
    post_state, used = _renumber_used(per_pair(draft.post_state, np.uint32), row_count)
    rows = _checked_rows(draft, Selection(draft, used), common["minimize"])
    after = after_rows(*rows.columns)
    decided = per_pair(draft.decision_reward, np.float64)
    if common["minimize"]:
        decided = 0.0 - decided
    reward = step_rewards(decided, post_state, after)
    if not np.isfinite(reward).all():
        pair = int(np.isfinite(reward).argmin())
        found = -reward[pair] if common["minimize"] else reward[pair]
        raise draft.decision_error(pair if order is None else int(order[pair]), found)
    error = rows.reward_error
    if reward is not decided:
        error += largest_sum_error(decided, post_state, after.reward)
    return PostDecisionMDP(
        shared=SharedRows.of(first_pair, post_state, reward, after),
        decision_reward=frozen(decided),
        after_reward=rows.outcome_reward,
        pair_action=action,
        reward_error=error * (1 + 2 * EPSILON),
        measures=pair_measures(draft, order, rows.measures, post_state),
        start=start_distribution(draft.states, options.get("start")),
        **common,
    )


def _renumber_used(post_state: Indices, count: int) -> tuple[Indices, Indices | None]:
    """Number only the post-decision states that occur. Also return those, or None for all."""
    is_used = np.zeros(count, bool)
    mark(post_state, is_used)
    if is_used.all():
        return post_state, None
    numbers = np.cumsum(is_used, dtype=np.uint32) - np.uint32(1)
    return numbers[post_state], np.flatnonzero(is_used).astype(np.uint32)


def _checked_actions(
    draft: Draft, first_pair: Indices, order: Indices | None, action: Indices
) -> Indices:
    repeat = first_repeat(first_pair, action, np.zeros(len(draft.actions), np.uint32))
    if repeat != NO_FAULT:
        raise draft.repeat_error(repeat if order is None else int(order[repeat]))
    return frozen(action)


class _CheckedRows(NamedTuple):
    columns: tuple[Indices, Indices, Floats, Floats]  # the fields of `Rows` after `first_pair`
    outcome_reward: Floats | None
    reward_error: float
    measures: dict[str, Measure]


def _checked_rows(draft: Draft, kept: Selection, minimize: bool) -> _CheckedRows:
    next_state, probability, has_zeros = _checked_outcomes(draft, kept)
    reward, outcome_reward, reward_error = _checked_rewards(draft, kept, probability)
    measures = row_measures(draft, kept, probability)
    if has_zeros:
        spare = np.empty(0) if outcome_reward is None else outcome_reward
        drop_impossible(kept.first_outcome, next_state, probability, spare)
    if minimize:
        for rewards in (reward, outcome_reward):
            if rewards is not None:
                np.subtract(0.0, rewards, out=rewards)  # Plain negation would make -0.0.
    used = slice(kept.first_outcome[-1])
    return _CheckedRows(
        (kept.first_outcome, frozen(next_state)[used], frozen(probability)[used], reward),
        None if outcome_reward is None else frozen(outcome_reward)[used],
        reward_error,
        measures,
    )


def _checked_outcomes(draft: Draft, kept: Selection) -> tuple[Indices, Floats, bool]:
    """Return the next states and their normalised probabilities, and whether any of those is 0."""
    next_state = kept.per_outcome(draft.next_state, np.uint32)
    probability = kept.per_outcome(draft.probability, np.float64)
    columns = kept.first_outcome, next_state, probability
    allowance = np.array([draft.allowance])
    fault, has_zeros = _normalise(kept.chunks, *columns, allowance, len(draft.states))
    if fault != NO_FAULT and draft.rounding is not None:
        allowance = draft.allowance + draft.rounding(probability, kept.first_outcome)
        fault, has_zeros = normalise(*columns, allowance, len(draft.states))
    if fault != NO_FAULT:
        raise draft.row_error(kept.in_draft(fault))
    return next_state, probability, has_zeros


def _normalise(chunks: list[slice], first_outcome: Indices, *others: Any) -> tuple[int, bool]:
    """Run `normalise` on all cores, with one allowance for all rows."""
    if len(chunks) == 1:
        return normalise(first_outcome, *others)
    parts = [first_outcome[chunk.start : chunk.stop + 1] for chunk in chunks]
    found = in_parallel(lambda part: normalise(part, *others), parts)
    for chunk, (fault, _) in zip(chunks, found, strict=True):
        if fault != NO_FAULT:
            return chunk.start + fault, False
    return NO_FAULT, any(has_zeros for _, has_zeros in found)


def _checked_rewards(
    draft: Draft, kept: Selection, probability: Floats
) -> tuple[Floats, Floats | None, float]:
    """Return the rewards by pair, those by outcome if they differ, and the rounding error."""
    outcome_reward, error = None, 0.0
    if draft.reward is not None:
        reward = kept.per_pair(draft.reward, np.float64)
    else:
        assert draft.outcome_reward is not None
        listed = kept.per_outcome(draft.outcome_reward, np.float64)
        reward = np.empty(len(kept.first_outcome) - 1)
        error, varies = mean_rewards(kept.first_outcome, probability, listed, reward)
        outcome_reward = listed if varies else None
    finite = np.isfinite(reward)
    if np.count_nonzero(finite) < len(finite):
        raise draft.row_error(kept.in_draft(int(finite.argmin())))
    return reward, outcome_reward, float(error)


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
    measures: Mapping[str, Floats] | None = None,
    ends: Bools | None = None,
    rounding: Callable[[Floats, Indices], Floats] | None = None,
    locate: Callable[[int], str] | None = None,
    notes: Mapping[str, Any] | None = None,
    borrowed: bool = True,
    finish: Callable[[Draft, Options, Mapping[str, Any] | None], MDP] = assemble,
) -> MDP:
    """Build a model from columns with one row per outcome, in any order.

    `state`, `action` and `next_state` are positions among the labels. `rounding` is given the
    probabilities grouped by pair and where each pair begins, and says how much further from 1 each
    may sum. `locate` turns a row into a place: "a.csv:12". Unless `borrowed`, the model may take
    over the columns and edit them. `finish` turns the grouped rows into the model.
    """
    state, action = (np.require(column, np.uint32, ["C", "W"]) for column in (state, action))
    order, first_outcome = _group_outcomes(state, action, len(states), len(actions))
    heads = first_outcome[:-1] if order is None else order[first_outcome[:-1]]
    measures = measures or {}
    columns = [np.asarray(it) for it in (next_state, probability, reward, *measures.values())]
    if order is not None:
        places = order.astype(np.intp)
        columns = in_parallel(lambda column: column.take(places), columns)
    draft = Draft(
        states=states,
        actions=actions,
        state=state[heads],
        action=action[heads],
        first_outcome=first_outcome,
        next_state=columns[0],
        probability=columns[1],
        outcome_reward=columns[2],
        outcome_measures=dict(zip(measures, columns[3:], strict=True)),
        ends=ends,
        rounding=rounding,
        borrowed=borrowed and order is None,
        locate=locate if order is None or locate is None else lambda row: locate(int(order[row])),
    )
    return finish(draft, options, notes)


def unused_terminal_label(states: Labels) -> str:
    """Return an unused label for the added terminal state that steps marked done lead to."""
    ending = "done"
    while ending in states:
        ending += "*"
    return ending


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
