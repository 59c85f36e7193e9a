"""Ways to turn the arms' scores into the probabilities that an arm is drawn from."""

import math

from bellmark.bandits.sampling import normal
from bellmark.bandits.state import (
    BanditState,
)
from bellmark.core.arrays import Floats
from bellmark.jit.decorators import inlined

_NEGLIGIBLE = -40.0  # A log probability below this is too small for a random float to select.


@inlined
def copy_scores(state: BanditState, column: int) -> None:
    """Set each arm's score to a column of its row."""
    for arm in range(len(state.scores)):
        state.scores[arm] = state.arms[arm, column]


@inlined
def epsilon_greedy(values: Floats, probabilities: Floats, exploration_rate: float) -> None:
    """Share `exploration_rate` among all arms, and the rest among those tied for the best value."""
    best, ties = maximum(values), 0
    for arm in range(len(values)):
        ties += values[arm] == best
    exploring, exploiting = exploration_rate / len(values), 1 - exploration_rate
    if ties > 1:
        exploiting /= ties
    for arm in range(len(values)):
        probabilities[arm] = exploring + (exploiting if values[arm] == best else 0.0)


@inlined
def softmax(state: BanditState, temperature: float) -> None:
    """Make the probabilities proportional to exp(score / temperature)."""
    best, total = maximum(state.scores), 0.0
    for arm, score in enumerate(state.scores):
        exponent = (score - best) / temperature
        state.probabilities[arm] = math.exp(exponent) if exponent > _NEGLIGIBLE else 0.0
        total += state.probabilities[arm]
    for arm in range(len(state.probabilities)):
        state.probabilities[arm] /= total


@inlined
def choose_highest_bound(state: BanditState) -> None:
    """Choose the arm with the highest score plus margin."""
    for arm in range(len(state.probabilities)):
        state.probabilities[arm] = state.scores[arm] + state.margins[arm]
    epsilon_greedy(state.probabilities, state.probabilities, 0.0)


@inlined
def choose_highest_sample(state: BanditState) -> None:
    """Choose the arm with the highest draw from Normal(score, margin)."""
    for arm in range(len(state.probabilities)):
        state.probabilities[arm] = state.scores[arm] + state.margins[arm] * normal(state.rng)
    epsilon_greedy(state.probabilities, state.probabilities, 0.0)


@inlined
def maximum(values: Floats) -> float:
    best = -math.inf
    for arm in range(len(values)):
        best = max(best, values[arm])
    return best
