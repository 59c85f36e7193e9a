"""A model on a grid as a Gymnasium environment that steps the user's own functions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete

from bellmark.core.arrays import Bools, Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.grid.dynamics import Dynamics
from bellmark.core.grid.nodes import GridStates
from bellmark.core.grid_actions import action_kinds, nearest_action
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.records import parts_of
from bellmark.envs.masks import mask_info


class GridEnvironment(gymnasium.Env[Any, int]):
    """An observation has a number for each part of the state, and `state` holds the state itself.

    A label that is not a number is observed as its position among that part's labels. An action is
    a position in `mdp.actions`, or in the state's own list if real actions differ from node to
    node. Illegal actions and masks are as in `ModelEnvironment`.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, mdp: MDP, max_steps: int | None, render_mode: str | None = None) -> None:
        self.mdp, self.render_mode = mdp, render_mode
        self.state: Label = None
        self._is_listed = action_kinds(mdp).is_fixed_list
        count = len(mdp.actions) if self._is_listed else int(np.diff(mdp.first_pair).max())
        self.action_space: Discrete[Any] = Discrete(count)
        labels = iter(zip(*self._states.blocks, strict=True))
        parts = self._states.grid.parts
        self._codes = [_codes(next(labels)) if it is None else None for it in parts]
        self.observation_space: Box = self._observation_space()
        self.spec = EnvSpec("bellmark/Grid-v0", partial(GridEnvironment, mdp, max_steps))
        self._horizon = mdp.objective.horizon if mdp.objective else None
        self._max_episode_steps = min(filter(None, (max_steps, self._horizon)), default=None)
        self._time = 0
        self._legal: dict[int, Label] | None = None  # by position

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Begin an episode: in `options["state"]`, or else in a state drawn from the start."""
        super().reset(seed=seed)
        self._time = 0
        self._enter(self._dynamics.draw_start(self.np_random, (options or {}).get("state")))
        return self._observation(), self._info(illegal=False)

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        mdp, legal = self.mdp, self._current_actions()
        if action not in range(self.action_space.n):
            raise BellmarkError(
                f"The action is {action!r}. It must be a position among the actions, "
                f"from 0 to {self.action_space.n - 1}."
            )
        if not legal:  # The episode began in a terminal state.
            return self._observation(), 0.0, True, False, self._info(illegal=False)
        label = legal.get(int(action), next(iter(legal.values())))
        state, reward = self._dynamics.draw_step(self.state, label, self._time, self.np_random)
        self._time += 1
        self._enter(state)
        reward, terminated = mdp.sign * reward, not self._legal
        if self._time == self._horizon and mdp.final_reward is not None and not terminated:
            assert mdp.objective is not None
            final = self._states.interpolate(mdp.final_reward, self._states.nearest_within(state))
            reward += mdp.objective.discount * final
        truncated = self._max_episode_steps is not None and self._time >= self._max_episode_steps
        return (
            self._observation(),
            reward,
            terminated,
            truncated,
            self._info(action not in [*legal]),
        )

    def action_masks(self) -> Bools:
        """Return which actions are legal. In a terminal state all are, and none has an effect."""
        legal = self._current_actions()
        mask = np.full(self.action_space.n, not legal)
        mask[list(legal)] = True
        return mask

    def position_of(self, action: Label) -> int:
        """Return the position of the legal action that is nearest to one of the user's own."""
        legal = self._current_actions()
        labels = list(legal.values())
        return list(legal)[labels.index(nearest_action(labels, action, self.state))] if legal else 0

    def render(self) -> Any:
        return str(self.state) if self.render_mode else None

    # These two are not attributes, since a checkpoint would then hold a copy of each.
    @property
    def _dynamics(self) -> Dynamics:
        assert self.mdp.dynamics is not None
        return self.mdp.dynamics

    @property
    def _states(self) -> GridStates:
        assert isinstance(self.mdp.states, GridStates)
        return self.mdp.states

    def _enter(self, state: Label) -> None:
        actions = self._dynamics.actions(state, min(self._time, (self._horizon or 2**62) - 1))
        self.state, self._legal = state, dict(enumerate(actions[: self.action_space.n]))
        if self._is_listed:
            places = map(self.mdp.actions.find, actions)
            self._legal = {at: it for at, it in zip(places, actions, strict=True) if at is not None}
            if len(actions) and not self._legal:
                self._legal = {0: actions[0]}

    def _current_actions(self) -> dict[int, Label]:
        if self._legal is None:
            raise gymnasium.error.ResetNeeded("Call reset() to begin an episode.")
        return self._legal

    def _observation_space(self) -> Box:
        grid = self._states.grid
        bounds = np.zeros((2, len(grid.parts)))
        for part, codes in enumerate(self._codes):
            if codes is not None:
                bounds[:, part] = min(codes.values()), max(codes.values())
        for end in grid.ends:
            axis, unbounded = grid.axes[end.axis], np.inf if end.is_upper else -np.inf
            is_open = end in self.mdp.overshoots
            bounds[int(end.is_upper), axis.part] = unbounded if is_open else axis.nodes[end.node]
        return Box(bounds[0], bounds[1], dtype=np.float64)

    def _observation(self) -> Floats:
        space, grid = self.observation_space, self._states.grid
        numbers = np.zeros(len(self._codes))  # For a terminal state of another form.
        if grid.point(self.state) is not None:
            parts = zip(self._codes, parts_of(self.state) or [self.state], strict=True)
            numbers[:] = [part if codes is None else codes.get(part, 0) for codes, part in parts]
        return numbers.clip(space.low, space.high)

    def _info(self, illegal: bool) -> dict[str, Any]:
        return mask_info(self.action_masks(), illegal)


def _codes(labels: Sequence[Label]) -> dict[Label, float]:
    distinct = dict.fromkeys(labels)
    is_numeric = all(isinstance(label, int | float) for label in distinct)
    return {label: float(label if is_numeric else at) for at, label in enumerate(distinct)}
