"""What counts as a reward, wherever one is read."""

import math
import reprlib
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError

_RULE = "A reward must be one finite number, alone or in an array of size 1."
_SCALARS = (float, int, np.floating, np.integer, np.bool_, Real, Decimal)


class RewardError(BellmarkError):
    """A reward is not a finite number. The caller may know at which step."""


def reward_or_nan(reward: Any) -> float:
    """Return a number, a Boolean or an array that holds one as a float, and all else as NaN."""
    try:
        if isinstance(reward, _SCALARS):
            return float(reward)
        number = np.asarray(reward).item()
        return float(number) if isinstance(number, _SCALARS) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def checked_reward(reward: Any) -> float:
    """Return a reward as a finite float, or refuse it."""
    number = reward_or_nan(reward)
    if not math.isfinite(number):
        raise RewardError(f"The reward is {reward!r}. {_RULE}")
    return number


def checked_rewards(rewards: Any, count: int) -> Any:
    """Return the rewards of `count` environments as a vector, or refuse one of them."""
    is_ready = isinstance(rewards, np.ndarray) and rewards.dtype.kind == "f"
    if is_ready and rewards.size == count and np.isfinite(rewards).all():
        return rewards.reshape(count)
    if not (isinstance(rewards, list | tuple) or np.ndim(rewards)) or len(rewards) != count:
        raise BellmarkError(
            f"{count} environments gave the rewards {reprlib.repr(rewards)}. Give one for each."
        )
    return np.array([checked_reward(reward) for reward in rewards])


def check_reward_shape(reward: Any) -> None:
    """Apply the rule to a reward that is being traced, and so has a shape but no value yet."""
    if not hasattr(reward, "shape") or math.prod(reward.shape) != 1:
        checked_reward(reward)


def bad_reward(reward: object, source: str, where: str) -> BellmarkError:
    return BellmarkError(f"{source} gave the reward {reward!r}{where}. {_RULE}")
