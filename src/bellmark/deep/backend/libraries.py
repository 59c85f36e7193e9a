"""JAX and Optax, imported on first use, so that configs can be listed and made without them."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from bellmark.core.errors import BellmarkError
from bellmark.core.system.extras import from_extra
from bellmark.core.system.forks import fork_advice, has_lost_threads

__all__ = ["jax", "jnp", "optax"]

# These start no computation, and are all that loading a policy and acting need.
_NEED_NO_THREADS = {"optax", "tree", "eval_shape", "Array", "issubdtype", "floating", "__version__"}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the garbage collector from scanning new modules, which is a quarter of JAX's import."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # Move them to the oldest generation, which is rarely read.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


class _Library:
    def __init__(self, module: str) -> None:
        self._module = module
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self.__dict__ = {"_module": self._module}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":  # probed by inspection tools
            raise AttributeError(name)
        if has_lost_threads("jax") and not {self._module, name} & _NEED_NO_THREADS:
            raise BellmarkError(fork_advice("JAX"))
        if (module := sys.modules.get(self._module)) is None or name not in vars(module):
            with _collector_paused():
                module = from_extra("deep", self._module, "Deep learning")
        setattr(self, name, getattr(module, name))
        return getattr(module, name)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import optax
else:
    jax, jnp, optax = _Library("jax"), _Library("jax.numpy"), _Library("optax")
