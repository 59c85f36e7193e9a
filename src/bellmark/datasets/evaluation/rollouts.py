"""Episodes in the local regression, whose states are not confined to those that were logged.

Fitted Q evaluation moves each state to logged ones nearby, which blurs precise control. These
episodes do not, so they measure that bias, and they show where the policy leaves the log.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.datasets.evaluation.fitted_q import MAX_UNCOVERED, Findings, fit_q
from bellmark.datasets.evaluation.neighbours import LocalModel
from bellmark.datasets.evaluation.points import Choices, Points, Steps

_MAX_ROWS = 50_000  # for the search for neighbours; fewer in over 10 dimensions
_SIMULATED_STEPS = 30_000


def fit_measurements(
    log: Steps,
    choose: Callable[[Points], Choices],
    discount: float,
    steps: int,
    longest: int,
    rng: np.random.Generator,
) -> Findings:
    """Simulate episodes, and if the log covers them, fit Q. `longest` is of the log's episodes."""

    def act(states: Points) -> Points:
        return choose(states).sample(rng)

    rows = _MAX_ROWS * 10 // max(log.state.numbers.shape[1] + log.action.numbers.shape[1], 10)
    if len(log.reward) > rows:
        log = log.take(np.sort(rng.choice(len(log.reward), rows, replace=False)))
    model, fit = LocalModel(log, rng), None
    returns, uncovered, alive = _roll_out(model, act, discount, steps, longest, rng)
    if uncovered <= MAX_UNCOVERED and not _outlasts_log(alive[:-1], longest):
        # After an ending the observation may be anything, and no action is needed.
        arrivals = Points._make(
            map(partial(np.where, log.terminated[:, None]), log.state, log.next_state)
        )
        fit = fit_q(model.regression(act(arrivals.then(log.start))), discount, steps)
    mean, error = float(returns.mean()), float(returns.std(ddof=1) / np.sqrt(len(returns)))
    alternative = mean if fit is None else fit.mean
    return Findings(mean, alternative, error, uncovered, alive[-1], log.episode[-1] + 1, fit)


def _outlasts_log(alive: Floats, longest: int) -> bool:
    """Say whether most of the return comes later in an episode than the log ever got."""
    return bool(alive[longest:].sum() > alive[:longest].sum())


def _roll_out(
    model: LocalModel,
    act: Callable[[Points], Points],
    discount: float,
    steps: int,
    longest: int,
    rng: np.random.Generator,
) -> tuple[Floats, float, Floats]:
    """Return the returns, the share of steps far from the log, and the weight of each step.

    The last weight is that of the step after `steps`. All are discounted.
    """
    log, episodes = model.steps, int(np.clip(_SIMULATED_STEPS // min(steps, longest), 64, 2_000))
    seen = np.vstack([log.state.numbers, log.next_state.numbers])
    low, high, is_whole = seen.min(axis=0), seen.max(axis=0), (seen == np.rint(seen)).all(axis=0)
    usual_change = np.abs(log.next_state.numbers - log.state.numbers).mean(axis=0)
    state = log.start.take(np.resize(rng.permutation(len(log.start.codes)), episodes))
    running, returns = np.arange(episodes), np.zeros(episodes)
    alive, uncovered = np.zeros(steps + 1), 0.0
    alive[0] = 1
    for time in range(steps):
        weight = discount**time
        row, outcome, is_covered = model.sample(model.embed(state, act(state)), rng)
        returns[running] += weight * outcome[:, -1]  # Clipping would bias rare rewards.
        predicted, goes_on = state.numbers + outcome[:, :-1], ~log.terminated[row]
        numbers = np.clip(predicted, low, high)
        # At a physical limit the model overshoots a little. A state that keeps growing does more.
        escapes = goes_on & (np.abs(predicted - numbers) > usual_change / 2 + 1e-9).any(axis=1)
        uncovered += weight * np.count_nonzero(~is_covered | escapes) / episodes
        numbers[:, is_whole] = np.rint(numbers[:, is_whole])
        state, running = Points(numbers, log.next_state.codes[row]).take(goes_on), running[goes_on]
        alive[time + 1] = weight * discount * len(running) / episodes
        if not len(running) or _outlasts_log(alive[: time + 1], longest):
            break
    return returns, float(uncovered / alive[: time + 1].sum()), alive
