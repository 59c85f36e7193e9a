"""The leaves that the search tries."""

from random import Random
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, owners
from bellmark.core.outcomes import expectations
from bellmark.core.trees.features import Features
from bellmark.core.trees.nodes import Leaf, Level

_MIN_CORRELATION, _MIN_CARRIED = 0.7, 0.05
_MANY_AMOUNTS = 8


class Leaves:
    """Draws leaves that take a given action in a given state, or that are near a given leaf."""

    def __init__(self, features: Features, rng: Random) -> None:
        self._features, self._rng = features, rng
        self._amounts = [np.unique(slot.column) for slot in features.slots]
        self._positions = {row.tobytes(): at for at, row in enumerate(features.action_rows)}
        self._effects = {
            slot: effects
            for slot in range(len(features.slots))
            if (effects := _effects(features, slot, self._amounts[slot]))
        }
        self.has_levels = bool(self._effects)

    def taking(self, action: int, state: Floats) -> list[Leaf]:
        """Return the action as a leaf, and if it is an amount, as the levels that it reaches."""
        if not self._effects:
            return [Leaf(action)]
        amounts = self._features.action_rows[action]
        levels = []
        for slot, effects in self._effects.items():
            part, sign = self._rng.choice(effects)
            levels.append(Level(slot, part, sign, float(state[part] + sign * amounts[slot])))
        some = [level for level in levels if amounts[level.slot] or self._rng.random() < 0.5]
        return [Leaf(action), self._leaf(action, levels), self._leaf(action, some)]

    def near(self, leaf: Leaf) -> Leaf:
        """Return a leaf with one number moved a little, or with one text changed."""
        slot = self._rng.randrange(len(self._amounts))
        amounts, step = self._amounts[slot], small_step(self._rng, len(self._amounts[slot]))
        if any(level.slot == slot for level in leaf.levels):
            shift = step * float(amounts[1] - amounts[0])
            levels = [it._replace(level=it.level + shift * (it.slot == slot)) for it in leaf.levels]
            return Leaf(leaf.action, tuple(levels))
        row = self._features.action_rows[leaf.action].copy()
        row[slot] = amounts[(amounts.searchsorted(row[slot]) + step) % len(amounts)]
        return Leaf(self._positions.get(row.tobytes(), leaf.action), leaf.levels)

    def _leaf(self, action: int, levels: list[Level]) -> Leaf:
        return Leaf(0 if len(levels) == len(self._amounts) else action, tuple(levels))


def small_step(rng: Random, count: int) -> int:
    """Draw a move among `count` ordered values. It is usually to a neighbour."""
    return rng.choice((-1, 1)) * int(max(count / 4, 3) ** (rng.random() ** 2))


def _effects(features: Features, slot: int, amounts: Floats) -> list[tuple[int, int]]:
    """Return each (part of the state, sign) for which a part of the action may have a level.

    "Up to" makes sense only for an amount. Numbers that stand for directions or machines are told
    from amounts by being few, and by not moving any part of the next state in proportion.
    """
    mdp, steps = features.mdp, np.diff(amounts)
    if features.slots[slot].categories or len(amounts) < 3 or "state_shape" in mdp.notes:
        return []
    if (amounts % 1).any() and not np.allclose(steps, steps[0]):
        return []
    counts, owner = np.diff(mdp.first_pair), owners(mdp.first_pair)

    def within_states(values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(owner, values)[owner] / counts[owner]))

    amount = features.slots[slot].column[mdp.pair_action]
    varied = within_states(amount)
    effects, direct = [], []
    for at, part in enumerate(features.parts[: features.time_part]):
        # The two must be in one unit: a rate of 0.5 does not add to a count.
        if part.categories is None and not (
            (amounts % 1).any() and not (part.column % 1 > 0).any()
        ):
            later, now = expectations(mdp, np.nan_to_num(part.column)), part.column[owner]
            moved, now = within_states(later), now - now.mean()
            slope = _ratio(moved @ varied, varied @ varied)
            correlation = _ratio(moved @ varied, np.linalg.norm(moved) * np.linalg.norm(varied))
            effect = at, -1 if correlation < -_MIN_CORRELATION / 2 else 1
            if abs(correlation) > _MIN_CORRELATION:
                direct.append(effect)
            # A part that each step overwrites, such as the latest order, has no level to reach.
            carried = _ratio((later - slope * amount) @ now, now @ now)
            if carried > _MIN_CARRIED or features.time_part == 1:
                effects.append(effect)
    if not (direct or len(amounts) >= _MANY_AMOUNTS):
        return []
    # An order may also arrive later, through other parts.
    return [effect for effect in effects if effect in direct] or effects


def _ratio(top: Any, bottom: Any) -> float:
    return float(top / bottom) if bottom else 0.0
