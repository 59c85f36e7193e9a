"""JAX and Optax, imported on first use, so that configs can be listed and made without them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bellmark.core.errors import BellmarkError

__all__ = ["jax", "jnp", "optax"]


class _Library:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":  # Tools that inspect modules ask.
            raise AttributeError(name)
        try:
            module = import_module(self._module)
        except ModuleNotFoundError as error:
            raise BellmarkError(
                f"Deep learning needs {error.name}, which is not installed. "
                'In your clone of bellmark, run: pip install ".[deep]"'
            ) from error
        setattr(self, name, getattr(module, name))
        return getattr(module, name)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import optax
else:
    jax, jnp, optax = _Library("jax"), _Library("jax.numpy"), _Library("optax")
