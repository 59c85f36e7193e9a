"""A partially observed model as a Gymnasium environment."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete

from bellmark.core.arrays import Bools
from bellmark.core.errors import BellmarkError
from bellmark.core.pomdp import POMDP, BeliefBatch
from bellmark.envs.masks import mask_info
from bellmark.envs.opening import Environment, time_limit
from bellmark.models.observing import observation_position, offers_every_action


class POMDPEnvironment(gymnasium.Env[int, int]):
    """Observations are positions in `pomdp.observations`, with one more for "nothing yet".

    The mask shows the actions on offer to one who knows the model, so it gives away nothing about
    the state. Any other action does what the first on offer does, and sets `illegal_action`.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, pomdp: POMDP, make_seen: Any, render_mode: str | None = None) -> None:
        self.spec = EnvSpec("bellmark/Hidden-v0", partial(POMDPEnvironment, pomdp, make_seen))
        self.pomdp, self.mdp, self.render_mode = pomdp, pomdp.mdp, render_mode
        self._seen: Environment = make_seen(render_mode)  # the same, with the state in view
        self._max_episode_steps = time_limit(self._seen)
        self._nothing = observation_position(pomdp, None)
        self.observation_space: Discrete[Any] = Discrete(
            max(len(pomdp.observations), self._nothing + 1)
        )
        self.action_space = self._seen.action_space
        self._tracks_belief = not offers_every_action(pomdp)
        self._remember(pomdp.live_start)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._seen.reset(seed=None if seed is None else int(self.np_random.integers(2**63)))
        self._remember(self.pomdp.live_start)
        return self._nothing, self._info(illegal=False)

    def step(self, action: int) -> tuple[int, Any, bool, bool, dict[str, Any]]:
        pomdp, illegal = self.pomdp, action in range(len(self._mask)) and not self._mask[action]
        action = int(self._mask.argmax()) if illegal else action
        state, reward, terminated, truncated, _ = self._seen.step(action)
        if terminated:
            return self._nothing, reward, True, truncated, self._info(illegal)
        first, observations, probability = pomdp.observation_rows
        row = int(action) * len(pomdp.states) + state
        sums = probability[first[row] : first[row + 1] - 1].cumsum()
        seen = int(observations[first[row] + sums.searchsorted(self.np_random.random(), "right")])
        if self._tracks_belief:
            belief = BeliefBatch(1, np.zeros_like(self._states), self._states, self._probabilities)
            self._remember(pomdp.update_batch(belief, np.array([action]), np.array([seen])))
        return seen, reward, False, truncated, self._info(illegal)

    def action_masks(self) -> Bools:
        return self._mask.copy()

    def render(self) -> Any:
        return self._seen.render()

    def _remember(self, belief: BeliefBatch) -> None:
        self._states, self._probabilities = belief.state.copy(), belief.probability.copy()
        self._mask: Bools = self.pomdp.offered(belief)[0]
        if not self._mask.any():
            raise BellmarkError(
                f"No action is legal in all of the states {self.pomdp.states[self._states[0]]!r}, "
                f"{self.pomdp.states[self._states[-1]]!r}, ..., which look alike. Offer one action "
                "in all of them, or add observations that tell them apart."
            )

    def _info(self, illegal: bool) -> dict[str, Any]:
        return mask_info(self.action_masks(), illegal)
