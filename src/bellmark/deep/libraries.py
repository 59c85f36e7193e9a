"""JAX and Optax, imported on first use, so that configs can be listed and made without them."""

from typing import TYPE_CHECKING, Any

from bellmark.core.extras import from_extra

__all__ = ["jax", "jnp", "optax"]


class _Library:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":  # Tools that inspect modules ask.
            raise AttributeError(name)
        module = from_extra("deep", self._module, "Deep learning")
        setattr(self, name, getattr(module, name))
        return getattr(module, name)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import optax
else:
    jax, jnp, optax = _Library("jax"), _Library("jax.numpy"), _Library("optax")
