"""Solving and proving the components in turn, a pass at a time so that the work can be paused."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.graphs.components import UNLIMITED, Components, ComponentSearch
from bellmark.exact.topological.evaluation import Factor, evaluate
from bellmark.exact.topological.first_policy import (
    Analysis,
    find_first_policy,
    find_staying_states,
    list_predecessors,
    list_staying_candidates,
    staying_pair,
)
from bellmark.exact.topological.single_states import (
    LARGEST,
    Totals,
    prefetch_rows,
    solve_state,
)
from bellmark.exact.topological.submodel import Numbering, Submodel, copy_component
from bellmark.exact.topological.sweeps import (
    find_first_ties,
    improve,
    list_pairs,
    order_states,
    raise_bound,
)
from bellmark.jit.decorators import inlined, lean

# The phases of a component. UNSOLVED leaves a submodel for another solver, and FAILED does not.
START, COPY, ANALYSE, EVALUATE, BREAK_TIES, KEEP_POLICY, IMPROVE, BOUND, FINISH = range(9)
UNSOLVED, FAILED = 9, 10

_FIELDS = [
    ("component", np.int64),
    ("phase", np.int64),
    ("passes", np.int64),  # in this phase
    ("rounds", np.int64),  # of analysis and of policy iteration
    ("begin", np.int64),  # where the component's states of finite value start in the order
    ("count", np.int64),  # of those states and their exits
    ("raised", np.int64),  # by the last sweep towards a bound, or 0 if the next is to be lifted
    ("can_any_stay", np.bool_),
    # A first attempt ignores gains that are too small to matter unless a cycle repeats them.
    ("is_first_attempt", np.bool_),
    ("outcomes", np.int64),
    ("inherited", np.float64),  # the largest error of an exit
    ("policy_error", np.float64),  # the largest error of the policy's values
    ("largest", np.float64),  # of those values, in magnitude
    ("best_sum", np.float64),  # of a policy's values
    ("margin", np.float64),
    ("error", np.float64),  # the largest of all solved states
    ("allowance", np.float64),  # for that error
    ("has_policy", np.bool_),  # whether `Totals.pairs` holds a proper policy to start from
]
PROGRESS = np.dtype((np.record, np.dtype(_FIELDS, align=True)))

_MAX_OUTCOMES = 12_000_000  # One pass over a larger component would delay Ctrl-C.
_MAX_PASSES = 200
_TRIAL_PASSES = 8
_FILL = 100  # Elimination is given up after this many operations for each outcome of the policy.
_MIN_OPERATIONS, _MAX_OPERATIONS = 200_000, 50_000_000
_SWEEPS, _BACKWARD_SWEEP = 4, 2  # of those that follow an evaluation, one goes upstream
_MARGIN = 64.0  # Rounding can make tied pairs swap for ever, so a gain must be this many errors.
_ROUNDING = 2.0**-37  # The allowance grows to this part of a value. Refinement does the rest.
_SMALL = 64  # A component of this size first tries for a bound that is close to rounding.


class Workspace(NamedTuple):
    model: Submodel
    numbering: Numbering
    analysis: Analysis
    search: ComponentSearch  # for the components of a policy
    factor: Factor
    errors: Floats  # [states]: of the policy's values
    saved: Floats  # [states]: those values, while others take their place
    other_pairs: Indices  # [states]: a policy that ties with the current one
    listed: Indices  # [pairs, 2]: the order of a sweep

    @classmethod
    def of(cls, rows: Rows) -> "Workspace":
        """Reserve memory for the largest possible component. Only what is written is used."""
        states, outcomes = rows.state_count, min(len(rows.next_state), _MAX_OUTCOMES) + 1
        pairs = min(len(rows.reward), outcomes)
        return cls(
            Submodel.empty(states, pairs, outcomes),
            Numbering.empty(states, pairs),
            Analysis.empty(states, outcomes),
            ComponentSearch.empty(states),
            Factor.empty(states, min(states**2, _MIN_OPERATIONS + 4 * outcomes) + states),
            np.empty(states),
            np.empty(states),
            np.empty(states, np.uint32),
            np.empty((pairs, 2), np.uint32),
        )


@lean
def solve_components(
    totals: Totals, components: Components, space: Workspace, records: Any, budget: int
) -> None:
    """Go on for about `budget` operations, or until a component or the allowed error is too much.

    `records` is an array of one PROGRESS record, which says where to resume.
    """
    progress, rows = records[0], totals.rows
    while budget > 0 and progress.component < len(components.first) - 1:
        begin, end = components.first[progress.component], components.first[progress.component + 1]
        if end - begin == 1:
            prefetch_rows(rows, components.order, int(begin))
            state = components.order[begin]
            progress.error = max(progress.error, solve_state(totals, state))
            if totals.results[state, 0] > -math.inf:
                _allow_rounding(progress, totals.results[state, 0])
            phase, budget = START, budget - 1 - _outcome_count(rows, state)
        else:
            if progress.phase == START:
                progress.phase, progress.begin = COPY, begin
                progress.outcomes = progress.rounds = 0
                for state in components.order[begin:end]:
                    progress.outcomes += _outcome_count(rows, state)
            members = components.order[progress.begin : end]
            # A path can cross every component, so each has its share of the allowance.
            share = progress.allowance * len(members) / len(totals.pairs)
            if progress.phase == COPY:
                phase = _copy(totals, members, space, progress)
            elif progress.phase == ANALYSE:
                phase = _analyse(totals, members, space, progress)
            elif progress.phase < IMPROVE:
                phase = _evaluate(space, len(members), progress)
            elif progress.phase == IMPROVE:
                phase = _improve(space, len(members), progress, share)
            elif progress.phase == BOUND:
                phase = _bound(space, len(members), progress, share)
            else:
                phase = _finish(totals, members, space, progress)
            progress.passes = progress.passes + 1 if phase == progress.phase else 0
            budget -= 4 * progress.outcomes
        progress.phase = phase if progress.error <= progress.allowance else FAILED
        if progress.phase >= UNSOLVED:
            return
        progress.component += phase == START


@inlined
def _allow_rounding(progress: Any, value: float) -> None:
    progress.allowance = max(progress.allowance, _ROUNDING * abs(value))


@inlined
def _outcome_count(rows: Rows, state: np.uint32) -> int:
    first = rows.first_outcome[rows.first_pair[state]]
    return int(rows.first_outcome[rows.first_pair[state + 1]] - first)


@inlined
def _copy(totals: Totals, members: Indices, space: Workspace, progress: Any) -> int:
    progress.rounds += 1
    if progress.outcomes > _MAX_OUTCOMES or progress.rounds > _MAX_PASSES:
        return FAILED
    count, inherited = copy_component(totals, members, space.model, space.numbering)
    progress.count, progress.inherited = count, inherited
    return ANALYSE if inherited < math.inf else FAILED


@inlined
def _analyse(totals: Totals, members: Indices, space: Workspace, progress: Any) -> int:
    """Find a first policy, or else remove the states that lose for ever and start again."""
    model, analysis, size = space.model, space.analysis, len(members)
    candidates = list_staying_candidates(model, analysis, size, progress.count)
    has_policy = progress.has_policy and not candidates
    if not has_policy:
        list_predecessors(model, analysis, size, progress.count)
        if not find_staying_states(model, analysis, size, candidates):
            return FAILED
    if has_policy or find_first_policy(model, analysis, size, progress.count):
        for own in range(size, progress.count):
            space.errors[own] = 0.0
        progress.best_sum, progress.margin, progress.is_first_attempt = -math.inf, _MARGIN, True
        if model.rows.first_pair[size] > size:
            order_states(model, size, space.search, analysis.source)
            list_pairs(model, space.search.order[:size], space.listed)
        return EVALUATE
    removed = size
    for own in range(size - 1, -1, -1):
        state = members[own]
        if not analysis.is_open[own]:
            removed -= 1
            members[removed] = state
            continue
        for pair in range(model.rows.first_pair[own], model.rows.first_pair[own + 1]):
            reward = model.rows.reward[pair]
            if reward != 0 and reward >= -model.reward_errors[pair]:
                return FAILED  # It may gain for ever.
        totals.results[state, 0], totals.pairs[state] = -math.inf, totals.rows.first_pair[state]
    progress.begin += removed
    return COPY if removed < size else START


@inlined
def _evaluate(space: Workspace, size: int, progress: Any) -> int:
    """Evaluate the policy. If it was changed only to break ties, undo that if it does harm."""
    model, errors, saved = space.model, space.errors, space.saved
    pairs = np.int64(model.rows.first_pair[size])
    operations = _MIN_OPERATIONS + _FILL * progress.outcomes * size // max(pairs, size)
    budget = min(operations, _MAX_OPERATIONS)
    is_evaluated = evaluate(model, size, space.search, space.factor, errors, budget)
    if progress.phase == BREAK_TIES:
        # Pairs that tie to within rounding can still lose much, by putting off the end.
        limit = min(_MARGIN * progress.policy_error, progress.allowance / 4)
        for own in range(size):
            is_evaluated &= saved[own] - model.values[own] + errors[own] <= limit
        if not is_evaluated:
            _swap_policies(space, size)
            return KEEP_POLICY
    if not is_evaluated:
        return UNSOLVED
    total = policy_error = largest = 0.0
    for own in range(size):
        saved[own], total = model.values[own], total + model.values[own]
        policy_error, largest = max(policy_error, errors[own]), max(largest, abs(saved[own]))
    progress.policy_error, progress.largest = policy_error, largest
    if progress.phase != EVALUATE:
        return BOUND
    if pairs == size:  # There is no other policy.
        _allow_rounding(progress, largest)
        return FINISH if policy_error <= progress.allowance else UNSOLVED

    if total <= progress.best_sum:
        progress.margin *= 8
    progress.best_sum = max(total, progress.best_sum)
    progress.rounds += 1
    return IMPROVE if progress.rounds <= _MAX_PASSES else UNSOLVED


@inlined
def _improve(space: Workspace, size: int, progress: Any, share: float) -> int:
    """Do one sweep. If the policy is optimal, go on with the first of each state's tied pairs."""
    backward = progress.passes == _BACKWARD_SWEEP
    floor = _lift(progress, share) / 16 if progress.is_first_attempt else 0.0
    if improve(space.model, size, space.listed, backward, progress.margin, floor):
        return IMPROVE if progress.passes + 1 < _SWEEPS else EVALUATE
    if progress.passes:
        return EVALUATE
    _allow_rounding(progress, progress.largest)
    if not find_first_ties(space.model, size, progress.margin, space.other_pairs):
        return BOUND
    _swap_policies(space, size)
    return BREAK_TIES


@inlined
def _swap_policies(space: Workspace, size: int) -> None:
    pairs, others = space.model.pairs, space.other_pairs
    for own in range(size):
        pairs[own], others[own] = others[own], pairs[own]


@inlined
def _bound(space: Workspace, size: int, progress: Any, share: float) -> int:
    """Do one sweep towards an upper bound, starting from the policy's values."""
    model = space.model
    if progress.policy_error > progress.allowance:
        return _start_again(progress) if progress.is_first_attempt else UNSOLVED
    if not progress.passes:
        can_any_stay = False
        for own in range(size):
            can_any_stay |= model.can_stay[own]
        for own in range(size):  # The bound must be level in a free cycle, and the errors are not.
            start = space.saved[own] + (0.0 if can_any_stay else 2 * space.errors[own])
            model.values[own] = max(start, 0.0) if model.can_stay[own] else start
        progress.can_any_stay, progress.raised = can_any_stay, UNLIMITED if size <= _SMALL else 0
        if not progress.is_first_attempt:  # Follow the policy, from its exits back.
            list_pairs(model, space.search.order[:size], space.listed)
    lift, passes = 0.0 if progress.raised else _lift(progress, share), progress.passes
    if lift and passes < 3 and not progress.is_first_attempt:
        lift = share / 6  # A cycle that is seldom left takes back only a tiny part of a lift.
    raised = raise_bound(model, size, space.listed, lift)
    # A free cycle takes no lift back, so only sweeps without one can settle its last digits.
    is_settling = (
        progress.can_any_stay and passes % 4 == 3 if lift else raised < progress.raised // 2
    )
    progress.raised = raised if is_settling else 0
    if not raised:
        return FINISH
    if progress.is_first_attempt and passes >= _TRIAL_PASSES * (1 if progress.can_any_stay else 5):
        return _start_again(progress)
    return BOUND if passes < _MAX_PASSES else UNSOLVED


@inlined
def _start_again(progress: Any) -> int:
    progress.is_first_attempt, progress.best_sum = False, -math.inf
    return EVALUATE


@inlined
def _lift(progress: Any, share: float) -> float:
    """Return what a sweep may add to the upper bound."""
    return float(max(share / _MAX_PASSES, min(progress.policy_error, share / 32)))


@inlined
def _finish(totals: Totals, members: Indices, space: Workspace, progress: Any) -> int:
    """Copy the component's results into the model's."""
    model, errors, saved, gap = space.model, space.errors, space.saved, 0.0
    for own in range(np.uint32(len(members))):
        gap = max(gap, max(model.values[own] - saved[own], errors[own]))
        if not abs(model.values[own]) + errors[own] < LARGEST:
            return FAILED
        if model.pairs[own] == NO_PAIR:
            # Staying is worth 0 only if the policy loses nothing from the states that it leads to.
            pair = model.pairs[own] = staying_pair(model, own)
            for outcome in range(
                model.rows.first_outcome[pair], model.rows.first_outcome[pair + 1]
            ):
                target = model.rows.next_state[outcome]
                if saved[target] < errors[target]:
                    return UNSOLVED
    error = (progress.inherited + gap) * (1 + 4 * EPSILON)
    progress.error = max(progress.error, error)
    for own in range(np.uint32(len(members))):
        totals.results[members[own], 0], totals.results[members[own], 1] = saved[own], error
        totals.pairs[members[own]] = space.numbering.pairs[model.pairs[own]]
    return START
