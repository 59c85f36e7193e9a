"""A tree as a list of cases in the user's own labels, and those cases as sentences."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.number_text import rounded_text
from bellmark.core.trees.features import Features
from bellmark.core.trees.nodes import Leaf, Path, Test, Tree, leaves_of, with_node

_MAX_NUMBER_LENGTH = 10  # A longer one was computed, not typed, so a sentence rounds it.


class Condition(NamedTuple):
    part: int
    operator: str  # "<=", ">" or "=" for a number, and "in" or "not in" for text
    operand: Any  # a number, or a tuple of labels


class Amount(NamedTuple):
    """`sign * (level - part)`, kept between `low` and `high`."""

    part: int
    sign: int
    level: float
    low: float
    high: float
    is_capped: bool  # Whether `high` binds in some state.


class Case(NamedTuple):
    """The first case whose conditions all hold gives the action."""

    conditions: tuple[Condition, ...]
    terms: tuple[Any, ...]  # For each part of the action, its value or an `Amount`.
    action: int | None  # Its position in the model's actions, unless it has an `Amount`.
    path: tuple[Condition, ...]  # The conditions, with those that earlier cases imply.


class _Branch(NamedTuple):
    leaf: Leaf
    path: Path
    stated: Path  # the tests that earlier branches do not settle


def plain(number: float) -> float:
    """Return a whole number as an int."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else float(number)


def threshold(features: Features, test: Test) -> float:
    """Return the bound to state. Between real numbers, it is a round one near the middle."""
    assert not isinstance(test.bound, frozenset)
    column, below = features.parts[test.part].column, test.bound
    above = float(column[column > below].min(initial=np.inf))
    axes = () if features.mdp.grid is None else features.mdp.grid.axes
    if np.isinf(above) or (below % 1 == 0 and all(axis.part != test.part for axis in axes)):
        return plain(below)
    rounded = (float(f"{(below + above) / 2:.{digits}g}") for digits in range(1, 17))
    return plain(next((it for it in rounded if below <= it < above), below))


def without_idle_levels(features: Features, tree: Tree) -> Tree:
    """Replace each level that always gives the same action, as "up to 0" does, by that action."""
    if features.mdp.grid is not None:  # Between the nodes it may give others.
        return tree
    for leaf, path, _ in _branches(tree):
        if leaf.levels and all(level.part != features.time_part for level in leaf.levels):
            wanted = np.unique(features.wanted(leaf, _rows(features, path)), axis=0)
            if len(wanted) == 1 and (same := (features.action_rows == wanted).all(axis=1)).any():
                tree = with_node(tree, path, Leaf(int(same.argmax())))
    return tree


def cases_of(features: Features, tree: Tree) -> list[Case]:
    """Return a case for each leaf."""
    cases = []
    for leaf, path, stated in _branches(tree):
        rows = _rows(features, path)
        terms = list(_terms(features, leaf.action))
        for slot, part, sign, level in leaf.levels:
            low, high = features.ranges[slot]
            is_capped = bool((sign * (level - rows[part]) > high).any())
            terms[slot] = Amount(part, sign, plain(level), plain(low), plain(high), is_capped)
        short, full = _conditions(features, stated), _conditions(features, path)
        # A set must not list a value that an earlier case has taken.
        sets = {it.part: it for it in full if isinstance(it.operand, tuple)}
        short = tuple(sets.get(it.part, it) for it in short)
        cases.append(Case(short, tuple(terms), None if leaf.levels else leaf.action, full))
    return cases


def exceptions_of(features: Features, tree: Tree) -> Iterator[Case]:
    """Yield a case for each state in which a leaf's action is not legal."""
    for leaf, path, _ in _branches(tree):
        times = _conditions(features, tuple(it for it in path if it[0].part == features.time_part))
        for states, time in _reached(features, path):
            pairs, is_illegal = features.pairs(leaf, states, time or 0)
            actions = features.mdp.at(time or 0).pair_action[pairs[is_illegal]].tolist()
            rows = features.rows(states[is_illegal], time or 0)[: features.time_part]
            when = times if time is None else (Condition(features.time_part, "=", time),)
            for row, action in zip(rows.T, actions, strict=True):
                conditions = (*_equalities(features, row), *when)
                yield Case(conditions, _terms(features, action), action, conditions)


def condition_text(features: Features, conditions: Sequence[Condition]) -> str:
    texts = []
    for part, operator, operand in conditions:
        if isinstance(operand, tuple):
            operator = "is" + " not" * (operator == "not in") + " one of" * (len(operand) > 1)
            operand = ", ".join(map(_word, operand))
        texts.append(f"{features.parts[part].name} {operator} {operand}")
    return " and ".join(texts)


def action_text(features: Features, case: Case, in_full: bool = False) -> str:
    slots = features.slots
    if len(slots) == 1 and slots[0].categories is not None:
        return _word(case.terms[0])
    texts = []
    for slot, term in zip(slots, case.terms, strict=True):
        if not isinstance(term, Amount):
            is_long = isinstance(term, float) and len(str(term)) > _MAX_NUMBER_LENGTH
            shown = rounded_text(term) if is_long and not in_full else term
            texts.append(f"{slot.name} {_word(shown)}")
            continue
        part = f"to bring {features.parts[term.part].name} " * (features.time_part > 1)
        limits = [f"at least {term.low}"] * bool(term.low) + [
            f"at most {term.high}"
        ] * term.is_capped
        direction = "up" if term.sign > 0 else "down"
        limit = f" ({', '.join(limits)})" * bool(limits)
        texts.append(f"{slot.name} {part}{direction} to {term.level}{limit}")
    return ", ".join(texts)


def _word(label: Any) -> str:
    """Return a label as it is, or in quotes if it could be taken for a part of the sentence."""
    text = str(label)
    return (
        text if re.fullmatch(r"[\w.+-]+( [\w.+-]+)*", text) and " and " not in text else repr(text)
    )


def _branches(tree: Tree, path: Path = (), stated: Path = ()) -> Iterator[_Branch]:
    """List the leaves, smaller subtrees first, so that few conditions have to be stated."""
    if isinstance(tree, Leaf):
        yield _Branch(tree, path, stated)
        return
    first = len(leaves_of(tree.yes)) <= len(leaves_of(tree.no))
    one, other = (tree.yes, tree.no) if first else (tree.no, tree.yes)
    yield from _branches(one, (*path, (tree.test, first)), (*stated, (tree.test, first)))
    yield from _branches(other, (*path, (tree.test, not first)), stated)


def _reached(features: Features, path: Path) -> Iterator[tuple[Integers, int | None]]:
    """Yield the states that follow a path: at each time if the model changes, or else once."""
    for time in [None] if features.mdp.stages is None else range(features.horizon or 1):
        states = features.acting(time or 0)
        rows = features.rows(states, time or 0)
        follows: Bools = np.ones(len(states), bool)
        for test, answer in path:
            if time is not None or test.part != features.time_part:
                follows &= test.passes(rows[test.part]) == answer
        yield states[follows], time


def _rows(features: Features, path: Path) -> Floats:
    return np.hstack([features.rows(it, time or 0) for it, time in _reached(features, path)])


def _conditions(features: Features, path: Path) -> tuple[Condition, ...]:
    """Return at most two conditions on each number, and one on each text."""
    conditions = []
    for part in dict.fromkeys(test.part for test, _ in path):
        tests = [(test, answer) for test, answer in path if test.part == part]
        categories = features.parts[part].categories
        if categories is None:
            for operator, side, tightest in ((">", False, max), ("<=", True, min)):
                if bounds := [threshold(features, it) for it, answer in tests if answer == side]:
                    conditions.append(Condition(part, operator, tightest(bounds)))
            continue
        codes = np.arange(len(categories))
        inside = np.all([test.passes(codes) == answer for test, answer in tests], axis=0)
        is_listed = 2 * inside.sum() <= len(codes)
        members = tuple(categories[code] for code in codes[inside == is_listed])
        conditions.append(Condition(part, "in" if is_listed else "not in", members))
    return tuple(conditions)


def _equalities(features: Features, row: Floats) -> Iterator[Condition]:
    for part, number in enumerate(row.tolist()):
        if (categories := features.parts[part].categories) is None:
            yield Condition(part, "=", plain(number))
        else:
            yield Condition(part, "in", (categories[int(number)],))


def _terms(features: Features, action: int) -> tuple[Any, ...]:
    return tuple(part.values[action : action + 1].tolist()[0] for part in features.action_parts)
