"""Serialising work for a process that has the libraries but not the user's own code.

These are pickles, so they pass only between a caller and its workers, and never into a file.
"""

import logging
import os
import pickle
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from bellmark.core.system.xla_threads import xla_threads
from bellmark.envs.registry import register_spec, registered_specs

# Libraries whose classes both sides must share, wherever they are installed.
_SHARED = {"ale_py", "bellmark", "gymnasium", "jax", "numba", "numpy", "optax"}
_registering = threading.Lock()


def pack_work(work: object) -> bytes:
    """Serialise the work, the user's modules in their current state, and Gymnasium's registry."""
    with _users_modules_by_value():
        return pickle.dumps((xla_threads(), _pickled_specs(), cloudpickle.dumps(work)))


def unpack_work(package: bytes) -> Any:
    """Set this process up as a worker, and return the work."""
    os.environ["BELLMARK_THREADS"] = "1"  # The other cores have workers of their own.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")  # Each would claim most of a GPU's memory.
    logging.getLogger("bellmark").disabled = True  # The caller has logged the same messages.
    os.environ["PJRT_NPROC"], environments, work = pickle.loads(package)
    for environment in environments:
        with suppress(Exception):  # It matters only if the work asks for it, which then fails.
            register_spec(pickle.loads(environment))
    return pickle.loads(work)


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    with _registering:
        already = cloudpickle.list_registry_pickle_by_value()
        own = [
            module
            for name, module in list(sys.modules.items())
            if name not in already and _is_users_module(module) and module.__name__ == name
        ]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)


def _is_users_module(module: object) -> bool:
    names = vars(module) if type(module) is ModuleType else {}
    file = names.get("__file__") or ""
    if not file.endswith(".py") or "site-packages" in file or "dist-packages" in file:
        return False
    is_shared = names["__name__"].partition(".")[0] in _SHARED
    return not (is_shared or Path(file).is_relative_to(sysconfig.get_path("stdlib")))


def _pickled_specs() -> list[bytes]:
    environments = []
    for spec in registered_specs():
        entry_point = spec.entry_point
        if isinstance(entry_point, str):
            module, _, name = entry_point.partition(":")
            if _is_users_module(sys.modules.get(module)):
                entry_point = getattr(sys.modules[module], name, entry_point)
        with suppress(Exception):  # Most have nothing to do with the work.
            environments.append(cloudpickle.dumps(replace(spec, entry_point=entry_point)))
    return environments
