"""Action masks, from `info["action_mask"]`, `env.action_masks()` or a Dict observation."""

from collections.abc import Callable, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools

if TYPE_CHECKING:
    from gymnasium import Env

MASK_KEY = "action_mask"
MASK_METHOD = "action_masks"
ILLEGAL_KEY = "illegal_action"  # In `info`: the last action was not legal, and was replaced.


def join_mask(mask: Any, space: Any = None) -> NDArray[Any]:
    """Return a mask as one array, from any of the forms that Gymnasium's `sample` takes.

    Those are a tuple for a MultiDiscrete or a Tuple, a dict for a Dict, and None for a Box in one.
    """
    subspaces = getattr(space, "spaces", None)
    if isinstance(mask, Mapping) and isinstance(subspaces, Mapping):
        parts = [(mask.get(key), part) for key, part in subspaces.items()]
    elif isinstance(mask, tuple) and mask:
        parts = list(
            zip(mask, subspaces if isinstance(subspaces, tuple) else repeat(None), strict=False)
        )
    else:
        return np.asarray(mask)
    return np.hstack([join_mask(*part) for part in parts if part[0] is not None] or [np.zeros(0)])


def mask_method(env: "Env[Any, Any]") -> Callable[[], Any] | None:
    """Return the `action_masks` method of the environment or a wrapper, if there is one."""
    return env.get_wrapper_attr(MASK_METHOD) if env.has_wrapper_attr(MASK_METHOD) else None


def action_mask(
    env: "Env[Any, Any]", info: Mapping[str, Any], observation: Any = None
) -> Bools | None:
    """Return which actions are legal in the current state, if the environment says so."""
    if MASK_KEY in info:
        mask = info[MASK_KEY]
    elif method := mask_method(env):
        mask = method()
    elif isinstance(observation, Mapping) and MASK_KEY in observation:
        mask = observation[MASK_KEY]
    else:
        return None
    return join_mask(mask, env.action_space).astype(bool)


def mask_info(mask: Bools, illegal: bool) -> dict[str, Any]:
    """Return the `info` of a model's environment. As int8, the mask suits `space.sample(mask)`."""
    return {MASK_KEY: mask.view(np.int8), ILLEGAL_KEY: illegal}
