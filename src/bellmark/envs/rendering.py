"""Getting the pictures of an episode from an environment."""

from collections.abc import Callable
from typing import Any

import gymnasium

from bellmark.core.errors import BellmarkError
from bellmark.envs.opening import Environment, name_of


class Observed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Calls `observe` after every reset and step."""

    def __init__(self, env: Environment, observe: Callable[[], None]) -> None:
        super().__init__(env)
        self._observe = observe

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._observe()
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._observe()
        return result


def render(env: Environment) -> list[Any]:
    """Return the pictures since the last call. Only the modes that end in _list give several."""
    try:
        rendered: Any = env.render()
    except (gymnasium.error.Error, ImportError, NotImplementedError) as error:
        raise cannot_render(name_of(env), str(error) or "it has no render method.") from error
    return rendered if isinstance(rendered, list) else [rendered]


def cannot_render(name: str, reason: str) -> BellmarkError:
    return BellmarkError(f"{name} cannot be rendered for a video: {reason}")
