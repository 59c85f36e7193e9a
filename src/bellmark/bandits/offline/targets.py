"""A target policy's probabilities for the rows of a bandit's log."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from bellmark.bandits.live.bandit import Bandit
from bellmark.bandits.offline.logs import BanditLog
from bellmark.bandits.requests.policy import FeaturePolicy
from bellmark.core.arrays import SUM_TOLERANCE
from bellmark.core.errors import BellmarkError, ModelError, suggestion
from bellmark.core.labels import Label, Labels
from bellmark.core.results.run import Run
from bellmark.io.reading.spellings import spelling_key

_MISSING = object()


def target_probabilities(policy: Any, log: BanditLog) -> tuple[BanditLog, csc_array]:
    """Return the policy's probability of each logged arm: [contexts, arms], or one row for all.

    A row sums to less than 1 where the policy also plays arms that the log never shows. The log is
    returned with a context for each offer and position that the policy tells apart.
    """
    _refuse_ambiguous(policy, log)
    log, choices = _choices(policy, log)
    spellings, rows, columns, values = _ArmLookup(log.arms), [], [], []
    for row, choice in enumerate(choices):
        for arm, probability in _distribution(choice):
            if (position := spellings.find(arm)) is not None and probability:
                rows.append(row)
                columns.append(position)
                values.append(probability)
    if not values:
        hint = suggestion(arm, log.arms) or f" Its arms are {log.arms!r}."
        raise BellmarkError(f"The policy plays {arm!r}, which the log never shows.{hint}")
    if not log.are_arms_exact:
        spellings.refuse_split_arms()
    return log, csc_array((values, (rows, columns)), (row + 1, len(log.arms)), np.float64)


def takes_arms(policy: Any) -> bool:
    """Tell whether a function has a second parameter for the arms on offer."""
    with suppress(TypeError, ValueError):
        _, second, *_ = inspect.signature(policy).parameters.values()
        is_optional = second.name == "arms" and second.default is None
        return second.kind < second.VAR_POSITIONAL and (
            is_optional or second.default is second.empty
        )
    return False


def _choices(policy: Any, log: BanditLog) -> tuple[BanditLog, Iterable[Any]]:
    """Return an arm or `{arm: probability}` for each context, or one for all."""
    if isinstance(policy, Bandit | FeaturePolicy):
        log = log.by_offer()
        return _ranked(log, _learnt_rankings(policy, log))
    policy = plain_policy(policy, log.arms)
    if not callable(policy):
        return _ranked(log, [policy]) if isinstance(policy, list) else (log, [policy])
    if not takes_arms(policy):
        return _ranked(log, list(map(policy, log.contexts)))
    log, every = log.by_offer(), {arm: {} for arm in log.arms}  # type: ignore[var-annotated]
    return _ranked(log, list(map(policy, log.contexts, (it or every for it in log.offers))))


def _learnt_rankings(policy: Bandit | FeaturePolicy, log: BanditLog) -> list[Any]:
    """Return for each context the policy's choice at each of the log's positions."""
    positions = log.by_position().positions
    choose = policy.probabilities if isinstance(policy, Bandit) else policy
    count = None if positions[0] is None else max(filter(None, positions))
    has_fixed_arms = isinstance(policy, Bandit) and not policy.is_open and not any(log.offers)
    if has_fixed_arms and "expired" not in log.table:  # Only a Bandit's log is surely of rankings.
        count = None
    has_features = any(any(offer.values()) for offer in log.offers if offer)
    config = policy.algorithm if isinstance(policy, Bandit) else policy.config
    contexts = log.contexts_for(policy.context_names) if config.contextual else [None]
    if not config.contextual and any(it is not log.catalogue for it in log.offers):
        contexts *= len(log.offers)
    rankings = []
    for at, (context, offer) in enumerate(zip(contexts, log.offers, strict=False)):
        arms = offer if offer is None or has_features else list(offer)
        size = count and min(count, len(offer) if offer else count)
        try:
            rankings.append(choose(context, arms, size))
        except BellmarkError as error:
            if not (context or offer):
                raise
            where = log.where(int((log.context == at).argmax()))
            raise BellmarkError(f"{where}: {error}") from None
    return rankings


def _ranked(log: BanditLog, choices: list[Any]) -> tuple[BanditLog, Iterable[Any]]:
    """Where a choice is a list, take from it the choice for each row's position."""
    if not any(isinstance(choice, list) for choice in choices):
        return log, choices
    for choice in choices:
        shown = [it for it in choice if isinstance(it, Hashable)] if type(choice) is list else []
        if len(set(shown)) < len(shown):
            raise BellmarkError(f"The policy ranks an arm twice, in {choice!r:.200}. Show it once.")
    ranked = log.by_position()
    source = np.zeros(len(ranked.contexts), int)
    source[ranked.context] = log.context if len(choices) > 1 else 0

    def at_position(choice: Any, position: int | None) -> Any:
        if isinstance(choice, list) and len(choice) < (position or 1):
            raise BellmarkError(
                f"The policy gave {choice!r:.200}, but the log has position {position or 1}. "
                "Rank an arm for each position."
            )
        return choice[(position or 1) - 1] if isinstance(choice, list) else choice

    return ranked, map(at_position, (choices[at] for at in source), ranked.positions)


class _ArmLookup:
    """Finds a policy's arms in a log, and refuses those that the two may spell differently."""

    def __init__(self, arms: Labels) -> None:
        self._arms = arms
        self._found: set[int] = set()
        self._alike: dict[object, list[int]] = defaultdict(list)
        for position, arm in enumerate(arms):
            self._alike[spelling_key(arm)].append(position)

    def find(self, arm: Label) -> int | None:
        position = self._arms.find(arm)
        if position is None and (alike := self._alike.get(meant := spelling_key(arm))):
            if isinstance(meant, str) or len(alike) > 1:
                raise BellmarkError(
                    f"The policy plays {arm!r}, and the log has {self._arms[alike[0]]!r}. "
                    "Spell them alike, or if they really differ, rename one."
                )
            position = alike[0]  # The policy's 1 matches the log's "1.0".
        if position is not None:
            self._found.add(position)
        return position

    def refuse_split_arms(self) -> None:
        """Refuse `red` beside `Red` in a DataFrame, unless the policy names both."""
        for alike in self._alike.values():
            if 0 < len(self._found.intersection(alike)) < len(alike):
                names = " and ".join(repr(self._arms[position]) for position in alike)
                raise ModelError(
                    f"The log has the arms {names}. Spell them alike, or if they really differ, "
                    "give each a probability in the policy, if only 0."
                )


def _refuse_ambiguous(policy: Any, log: BanditLog) -> None:
    """Where contexts and arms are both numbered, `{0: 1, 1: 0}` has two meanings."""
    if (
        isinstance(policy, Mapping)
        and _MISSING not in map(_context_lookup(policy), log.contexts)
        and all(
            isinstance(it, Integral) and log.arms.find(it) is not None for it in policy.values()
        )
        and _names_an_arm(policy, log.arms)
    ):
        raise BellmarkError(
            f"The policy {policy!r:.200} may give each context an arm, or each arm a probability. "
            "For the first pass policy.get, and for the second write 1.0 and 0.0."
        )


def plain_policy(policy: Any, arms: Labels) -> Any:
    """Return an arm or `{arm: probability}`, or a function from a context to either."""
    if isinstance(policy, Bandit):
        return policy.probabilities if policy.algorithm.contextual else policy.probabilities()
    if isinstance(policy, Run):
        return policy.policy
    if not isinstance(policy, Mapping) or (
        all(isinstance(probability, Real) for probability in policy.values())
        and _names_an_arm(policy, arms)
    ):
        return policy

    find = _context_lookup(policy)

    def look_up(context: Any) -> Any:
        if (choice := find(context)) is _MISSING:
            raise BellmarkError(
                f"The policy {policy!r:.200} is neither the probabilities of the arms {arms!r} "
                f"nor a mapping that holds the context {context!r}."
            )
        return choice

    return look_up


def _context_lookup(policy: Mapping[Any, Any]) -> Callable[[Any], Any]:
    """Return a lookup in which the keys "1" and "True" also find the contexts 1.0 and True."""
    keys = defaultdict(list)
    for key in policy:
        keys[tuple(map(spelling_key, _parts(key)))].append(key)

    def find(context: Any) -> Any:
        if context in policy:
            return policy[context]
        parts = _parts(context)
        found = [
            key
            for key in keys.get(tuple(map(spelling_key, parts)), [])
            # Two texts must match exactly: "007" is not "7".
            if all(
                a == b or type(a) is not type(b) for a, b in zip(_parts(key), parts, strict=True)
            )
        ]
        return policy[found[0]] if len(found) == 1 else _MISSING

    return find


def _parts(context: Any) -> tuple[Any, ...]:
    return context if isinstance(context, tuple) else (context,)


def _names_an_arm(policy: Mapping[Any, Any], arms: Labels) -> bool:
    return not set(map(spelling_key, policy)).isdisjoint(map(spelling_key, arms))


def _distribution(choice: Any) -> list[tuple[Label, float]]:
    if not isinstance(choice, Mapping):
        return [(choice, 1.0)]
    valid = all(
        isinstance(probability, float | Real) and not probability < 0
        for probability in choice.values()
    )
    if not valid or not abs(sum(choice.values()) - 1) <= SUM_TOLERANCE:
        raise BellmarkError(
            f"The policy gave {choice!r:.200}. Its probabilities must be at least 0 and sum to 1."
        )
    return list(choice.items())
