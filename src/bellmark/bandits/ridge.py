"""A ridge regression for each arm, updated one observation at a time.

An arm's own columns hold the triangle [R | z] row by row, where R'R is the regularised Gram
matrix and R'z the sum of context times reward. Rotating each observation into R stays accurate
for features of any size, where updating an inverse would come to give negative variances.
"""

import math

import numpy as np

from bellmark.bandits.memory import OWN, Memory
from bellmark.core.arrays import Floats
from bellmark.core.jit import inlined


def blank_triangle(features: int, penalty: float) -> Floats:
    size = features + 1  # The last is the constant feature.
    triangle: Floats = (
        math.sqrt(penalty) * np.eye(size, size + 1)[np.triu_indices(size, m=size + 1)]
    )
    return triangle


@inlined
def predict_all(memory: Memory, intercept: float, scale: float) -> None:
    """Score each arm by its prediction, with a margin of `scale` standard errors at unit noise."""
    for arm, row in enumerate(memory.arms):
        _load(memory, intercept, 0.0)
        rest, start, variance = memory.scratch, OWN, 0.0
        while len(rest) > 1:
            line = row[start : start + len(rest)]
            solved = rest[0] / line[0]
            variance += solved * solved
            for column in range(len(rest)):
                rest[column] -= solved * line[column]
            start += len(rest)
            rest = rest[1:]
        # Elimination leaves the error of predicting the reward, which was given as 0.
        memory.scores[arm], memory.margins[arm] = 0.0 - rest[0], scale * math.sqrt(variance)


@inlined
def add_observation(memory: Memory, arm: int, intercept: float, reward: float) -> None:
    _load(memory, intercept, reward)
    rest, start = memory.scratch, OWN
    while len(rest) > 1:
        line = memory.arms[arm, start : start + len(rest)]
        length = math.hypot(line[0], rest[0])
        cosine, sine = line[0] / length, rest[0] / length
        for column in range(len(rest)):
            old, new = line[column], rest[column]
            line[column], rest[column] = cosine * old + sine * new, cosine * new - sine * old
        start += len(rest)
        rest = rest[1:]


@inlined
def _load(memory: Memory, intercept: float, reward: float) -> None:
    for feature, value in enumerate(memory.context):
        memory.scratch[feature] = value
    memory.scratch[-2], memory.scratch[-1] = intercept, reward
