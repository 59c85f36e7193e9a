"""A bandit's state under the user's names for its arms."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.checked_rule import CheckedRule, checked_rule
from bellmark.bandits.checks import MAX_FEATURES, checked_arms, checked_context
from bellmark.bandits.state import LARGEST, BanditState, choose_once, reward_once
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.rewards import reward_or_nan
from bellmark.core.learning.settings import checked_count
from bellmark.core.learning.snapshot import Arrays, restore_arrays
from bellmark.core.seeds import Stream, uniform
from bellmark.jit.records import specialised

_SAMPLES = 1_000


class BanditLearner:
    """A bandit's learning, without locks. The methods that change it take checked input."""

    def __init__(
        self, arms: Iterable[Label] | int | None, algorithm: BanditAlgorithm, rng: Stream
    ) -> None:
        self.is_open = arms is None  # Requests give the arms.
        self.features: int | None = None  # fixed by the first context
        self.known: list[Label] = []  # every arm there has ever been; its position is its key
        self.keys: dict[Label, int] = {}
        self.retired: dict[Label, Floats] = {}
        self.changed: set[Label] = set()  # since the last write to a store
        self.edits = 0  # a count of changes
        self._low, self._high = algorithm.reward_range
        self.reset(algorithm, rng)
        self.set_arms(
            dict.fromkeys([] if arms is None else checked_arms(arms), algorithm.new_arm(0))
        )

    @property
    def row_features(self) -> int:
        """The length of context that the arms' rows are made for."""
        return self.features or 0

    @property
    def updates_all_arms(self) -> bool:
        """Whether a reward may change more rows than `changed` lists."""
        return self.algorithm.updates_all_arms or type(self._rule) is CheckedRule

    def reset(self, algorithm: BanditAlgorithm, rng: Stream) -> None:
        """Start again with this config and an empty state, for `set_arms` to fill."""
        self.algorithm = algorithm
        self._rule: Any = checked_rule(algorithm.update_rule()) if algorithm.has_rule else None
        self.state = BanditState.of(np.zeros((0, 0)), algorithm.new_overall(), rng, 0)
        for kernel in "_choose_once", "_reward_once":
            vars(self).pop(kernel, None)

    def load_kernels(self) -> None:
        """Compile or load every kernel that a later call needs. Compiling takes seconds."""
        state = deepcopy(self.state.with_rows(self.algorithm.new_arm(self.row_features)[None]))
        self.probabilities(state)
        self._reward_once(self._rule, state, 0, 0.0)
        checked_context([0.0], None, self.algorithm)

    def set_arms(self, rows: Mapping[Label, Floats]) -> None:
        """Make these arms, with these rows, the active ones."""
        for arm in rows:
            self.register(arm)
        self.arms = sorted(rows, key=self.keys.__getitem__)
        self.positions = {arm: position for position, arm in enumerate(self.arms)}
        width = len(self.algorithm.new_arm(self.row_features))
        table = np.array([rows[arm] for arm in self.arms]).reshape(len(rows), width)
        self.state = BanditState.of(table, self.state.overall, self.state.rng, self.row_features)
        self._room = self.state  # `state` is the start of this, which `append` grows.
        self.edits += 1

    def append(self, arm: Label, row: Floats) -> None:
        """Add an arm that is not yet known, in a time that does not grow with the others."""
        self.register(arm)
        size, room = len(self.arms), self._room
        if size == len(room.arms):
            room = self._room = room.with_rows(np.resize(room.arms, (2 * size + 1, len(row))))
        room.arms[size], self.positions[arm] = row, size
        self.arms.append(arm)
        self.state = room._replace(
            arms=room.arms[: size + 1],
            scores=room.scores[: size + 1],
            margins=room.margins[: size + 1],
            probabilities=room.probabilities[: size + 1],
        )
        self.edits += 1

    def register(self, arm: Label) -> None:
        if arm not in self.keys:
            self.keys[arm] = len(self.known)
            self.known.append(arm)

    def clear_arms(self) -> None:
        """Remove all arms. `set_arms` must be called before the learner is used again."""
        self.known, self.keys, self.retired, self.changed, self.arms = [], {}, {}, set(), []

    def rows(self) -> dict[Label, Floats]:
        return dict(zip(self.arms, self.state.arms, strict=False))

    def rows_of(self, arms: list[Label]) -> Floats:
        """Return copies of the rows of active arms, and the row of an untried arm for any other."""
        find = self.positions.get
        positions = np.array([find(arm, -1) for arm in arms])
        rows, is_known = np.empty((len(arms), self.state.arms.shape[1])), positions >= 0
        rows[is_known] = known = self.state.arms[positions[is_known]]
        if len(known) < len(arms):
            rows[~is_known] = self.algorithm.new_arm(self.row_features, list(known))
        return rows

    def state_for(self, arms: list[Label] | None, context: Floats | None) -> BanditState:
        """Return the state for choosing among these arms, or for None among all active ones."""
        if context is not None:
            self._set_context(context)
        return self.state if arms is None else self.state.with_rows(self.rows_of(arms))

    def arrays(self) -> dict[str, Any]:
        """Return copies of its arrays, with a row for every arm that there has ever been."""
        rows, state = self.rows() | self.retired, self.state
        return {
            "arms": np.reshape([rows[arm] for arm in self.known], (len(rows), state.arms.shape[1])),
            "retired": np.array([arm in self.retired for arm in self.known], bool),
            "overall": state.overall.copy(),
            "stream": state.rng.copy(),
        }

    def load_arrays(self, features: int | None, arrays: Arrays) -> None:
        """Load the `arrays` of a learner that had the same arms."""
        if features is not None:
            self._set_context(np.zeros(checked_count("features", features, at_most=MAX_FEATURES)))
        saved = restore_arrays(self.arrays(), arrays, exact=True)
        self.state.overall[:], self.state.rng[:] = saved["overall"], saved["stream"]
        self.set_arms(dict(zip(self.known, saved["arms"], strict=True)))
        for arm in compress(self.known, saved["retired"]):
            self.retire(arm)

    def add(self, arm: Label) -> None:
        if arm in self.retired:
            self.set_arms(self.rows() | {arm: self.retired.pop(arm)})
        elif arm not in self.positions:
            others: Any = self.state.arms
            self.append(arm, self.algorithm.new_arm(self.row_features, others))
        self.changed.add(arm)

    def retire(self, arm: Label) -> None:
        if self.arms == [arm] and not self.is_open:
            raise BellmarkError(f"{arm!r} is the only arm left. Add another before retiring it.")
        if arm in self.positions:
            rows = self.rows()
            self.retired[arm] = rows.pop(arm).copy()
            self.set_arms(rows)
            self.changed.add(arm)

    def choose(self, context: Floats | None) -> Label:
        if context is not None:
            self._set_context(context)
        return self.arms[self._choose_once(self._rule, self.state)]

    def probabilities(self, state: BanditState) -> Floats:
        """Return each arm's probability, and leave its score and margin in `state`."""
        rng = state.rng.copy()
        self._choose_once(self._rule, state)
        found = self._custom_probabilities(state, rng) if type(self._rule) is CheckedRule else None
        state.rng[:] = rng
        return self.algorithm.probabilities(state) if found is None else found

    def _custom_probabilities(self, state: BanditState, rng_before: Stream) -> Floats:
        """Return a user's rule's probabilities, averaged over its own random draws, if any."""
        uniform(after_choice := rng_before.copy())
        if np.array_equal(after_choice, state.rng):
            return state.probabilities
        total = np.zeros(len(state.arms))
        for _ in range(_SAMPLES):
            self._choose_once(self._rule, state)
            total += state.probabilities
        return total / _SAMPLES

    def update(self, arm: Label, reward: float, context: Floats | None) -> None:
        if arm in self.retired:  # A delayed reward still counts, as the arm may return.
            self.add(arm)
            self.update(arm, reward, context)
            self.retire(arm)
            return
        if context is not None:
            self._set_context(context)
        self.edits += 1
        self.changed.add(arm)
        self._reward_once(self._rule, self.state, self.positions[arm], reward)

    def checked_arm(self, arm: Label) -> Label:
        try:
            return self.known[self.keys[arm]]
        except (KeyError, TypeError):
            hint = suggestion(arm, self.known) or f" The arms are {Labels('arm', self.arms)!r}."
            raise BellmarkError(f"There is no arm {arm!r}.{hint}") from None

    def checked_reward(self, reward: Any, name: str = "reward") -> float:
        number = reward_or_nan(reward)
        if self._low <= number <= self._high:
            return number
        if abs(number) <= LARGEST:
            other = "linear" if self.algorithm.contextual else "gaussian"
            raise BellmarkError(
                f"The {name} is {reward!r}, but {self.algorithm.name} needs one from "
                f"{self._low:g} to {self._high:g}. For other rewards use {other}-thompson."
            )
        raise BellmarkError(
            f"The {name} is {reward!r}. It must be a number, no larger in size than {LARGEST:g}."
        )

    def checked_context(self, context: ArrayLike | None) -> Floats | None:
        if context is None and not self.algorithm.contextual:
            return None
        return checked_context(context, self.features, self.algorithm)

    def _set_context(self, context: Floats) -> None:
        if self.features is None:
            self.features = len(context)
            rows = self.rows()
            if self.algorithm.contextual:  # Without a context it cannot have learnt anything yet.
                rows = {arm: self.algorithm.new_arm(len(context)) for arm in rows}
                self.retired = {arm: self.algorithm.new_arm(len(context)) for arm in self.retired}
                self.changed.update(self.known)
            self.set_arms(rows)
        self.state.context[:] = context

    @cached_property
    def _choose_once(self) -> Callable[[Any, BanditState], int]:
        return specialised(choose_once, self._rule, self.state)

    @cached_property
    def _reward_once(self) -> Callable[[Any, BanditState, int, float], None]:
        return specialised(reward_once, self._rule, self.state, 0, 0.0)
