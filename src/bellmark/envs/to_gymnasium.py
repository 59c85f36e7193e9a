"""A model as a Gymnasium environment."""

from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete

from bellmark.core.arrays import Bools, Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count
from bellmark.core.mdp import MDP
from bellmark.core.outcomes import Outcomes
from bellmark.core.pomdp import POMDP
from bellmark.core.rows import draw_outcome
from bellmark.core.simulator import Simulator
from bellmark.envs.grid_env import GridEnvironment
from bellmark.envs.masks import mask_info
from bellmark.envs.opening import Environment
from bellmark.envs.pomdp_env import POMDPEnvironment
from bellmark.envs.simulator_env import SimulatorEnvironment
from bellmark.models.uniformisation import tick_rate, uniformised


def to_gymnasium(
    mdp: MDP | POMDP | Simulator, *, max_steps: int | None = None, render_mode: str | None = None
) -> Environment:
    """Return an environment that samples a model or runs a simulator.

    Args:
        mdp: The model. Observations are positions in `mdp.states`, actions are positions in
            `mdp.actions`, and costs become negative rewards. A model on a grid steps its own
            functions, off the grid, and an observation is then an array of the state's parts.
            In continuous time a step is one tick of a uniform clock, and `info["duration"]` is
            its mean length. For a `POMDP`, observations are positions in its `observations`, and
            the position after them stands for none, at the start and the end of an episode.
        max_steps: Truncate an episode after this many steps. By default that is the model's
            horizon, or the time limit of the environment that it came from, or never.
        render_mode: "ansi" for `render()` to return the state's label.
    """
    if max_steps is not None:
        max_steps = checked_count("max_steps", max_steps, at_least=1)
    if isinstance(mdp, Simulator):
        if render_mode is not None:
            raise BellmarkError("A simulator has nothing to render. Leave render_mode out.")
        return SimulatorEnvironment(mdp, max_steps)
    if render_mode not in (None, "ansi"):
        raise BellmarkError(f"The render mode is {render_mode!r}. It must be 'ansi' or None.")
    if isinstance(mdp, POMDP):
        return POMDPEnvironment(mdp, partial(ModelEnvironment, mdp.mdp, max_steps), render_mode)
    if not isinstance(mdp, MDP):
        raise BellmarkError(
            f"to_gymnasium takes an MDP or a Simulator, or a POMDP, not {type(mdp).__name__}. "
            "Give one from a builder or from problem(name). learn takes any problem as it is."
        )
    if mdp.changes_with_time:
        raise BellmarkError(
            "The model changes with time, which an observation of the state would not show. "
            "Make the time a part of the state."
        )
    if mdp.is_terminal.all():
        raise BellmarkError("Every state of the model is terminal, so it has no step to take.")
    kind = ModelEnvironment if mdp.dynamics is None else GridEnvironment
    return kind(mdp, max_steps, render_mode)


class ModelEnvironment(gymnasium.Env[int, int]):
    """Gymnasium requires that every action can be taken in every state. So an illegal one does
    what the state's first legal action does, which leaves the optimum as it is, and sets
    `info["illegal_action"]`. `action_masks()` and `info["action_mask"]` say which are legal.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, mdp: MDP, max_steps: int | None, render_mode: str | None = None) -> None:
        self.spec = EnvSpec("bellmark/Model-v0", partial(ModelEnvironment, mdp, max_steps))
        self._timing = {} if mdp.rates is None else {"duration": 1 / tick_rate(mdp)}
        self.mdp = mdp = mdp if mdp.rates is None else uniformised(mdp)
        self.render_mode = render_mode
        self.observation_space: Discrete[Any] = Discrete(len(mdp.states))
        self.action_space: Discrete[Any] = Discrete(len(mdp.actions))
        self._terminal = mdp.is_terminal if mdp.stages is None else mdp.stages.terminal
        live = ~mdp.is_terminal
        self.initial_state_distrib: Floats = live / live.sum() if mdp.start is None else mdp.start
        self._start_sums = np.cumsum(self.initial_state_distrib)
        self._horizon = mdp.objective and mdp.objective.horizon
        limits = [limit for limit in (max_steps, self._horizon) if limit]
        self._max_episode_steps = min(limits, default=mdp.notes.get("time_limit"))
        self._state: int | None = None
        self._time = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Begin an episode: in the state labelled `options["state"]`, or else in a random one."""
        super().reset(seed=seed)
        if options and "state" in options:
            self._state = self.mdp.states.index(options["state"])
        else:
            drawn = self.np_random.random() * self._start_sums[-1]
            self._state = int(self._start_sums.searchsorted(drawn, "right"))
        self._time = 0
        return self._state, self._info(illegal=False)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        state, mdp = self._current(), self.mdp
        legal = self._legal(state).tolist()
        illegal = action not in legal
        if illegal and action not in range(len(mdp.actions)):
            raise BellmarkError(
                f"The action is {action!r}. It must be a position in mdp.actions, "
                f"from 0 to {len(mdp.actions) - 1}."
            )
        if not legal:  # The episode began in a terminal state.
            return state, 0.0, True, False, self._info(illegal=False)
        pair = int(mdp.first_pair[state]) + (0 if illegal else legal.index(action))
        outcomes = Outcomes.of(mdp)
        outcome = draw_outcome(
            outcomes.stored, int(outcomes.rows_of(pair)), self.np_random.random()
        )
        self._state, reward, terminated = self._result(outcomes, pair, outcome)
        self._time += 1
        if self._time == self._horizon and mdp.final_reward is not None and not terminated:
            assert mdp.objective is not None
            reward += mdp.objective.discount * float(mdp.final_reward[self._state])
        truncated = self._max_episode_steps is not None and self._time >= self._max_episode_steps
        return self._state, reward, terminated, truncated, self._info(illegal)

    def action_masks(self) -> Bools:
        """Return which actions are legal. In a terminal state all are, and none has an effect."""
        legal = self._legal(self._current())
        mask = np.full(len(self.mdp.actions), not len(legal))
        mask[legal] = True
        return mask

    def render(self) -> Any:
        return str(self.mdp.states[self._current()]) if self.render_mode else None

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:  # noqa: N802
        """The table in Gymnasium's form, for the legal actions."""
        outcomes = Outcomes.of(self.mdp)
        rows = outcomes.stored
        ending = range(len(self.mdp.actions))
        return {
            state: {
                int(self.mdp.pair_action[pair]): [
                    (float(rows.probability[outcome]), *self._result(outcomes, pair, outcome))
                    for outcome in range(*rows.first_outcome[outcomes.rows_of(pair) :][:2])
                ]
                for pair in self.mdp.pairs_of(state)
            }
            or {action: [(1.0, state, 0.0, True)] for action in ending}
            for state in range(len(self.mdp.states))
        }

    def _current(self) -> int:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset() to begin an episode.")
        return self._state

    def _legal(self, state: int) -> Any:
        first_pair = self.mdp.first_pair
        return self.mdp.pair_action[first_pair[state] : first_pair[state + 1]]

    def _result(self, outcomes: Outcomes, pair: int, outcome: int) -> tuple[int, float, bool]:
        """Return an outcome's next state, its reward and whether it ends the episode."""
        state = int(outcomes.stored.next_state[outcome])
        return state, float(outcomes.rewards_of(pair, outcome)), bool(self._terminal[state])

    def _info(self, illegal: bool) -> dict[str, Any]:
        return mask_info(self.action_masks(), illegal) | self._timing
