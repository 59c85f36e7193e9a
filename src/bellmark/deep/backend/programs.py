"""Compiled functions with a disk cache.

JAX's own cache can be enabled only for the whole process, which a library should not do.
"""

import hashlib
import os
import platform
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bellmark.core.simulator import Namespace
from bellmark.core.system.paths import expand_path
from bellmark.deep.backend.libraries import jax

_MAX_FILES = 500
_MAX_IDLE_SECONDS = 30 * 24 * 3600
_TEMPORARY_PREFIX = "tmp"  # Cache keys are hexadecimal, so they never start with this.

# XLA's older code generator is the quicker, but does not vectorise a loop that works in place. So
# elementwise operations go to YNNPACK, whose kernels need no compiling.
_QUICK_COMPILE = dict(
    xla_backend_optimization_level=1,
    xla_cpu_use_fusion_emitters=False,
    xla_cpu_experimental_ynn_fusion_type=",".join(
        f"LIBRARY_FUSION_TYPE_{kind}" for kind in ("ELTWISE", "INDIVIDUAL_DOT", "REDUCE")
    ),
    xla_disable_hlo_passes="tree_reduction_rewriter,cpu-parallel-task-assigner",
)
_OPTIONS = {
    "quick": _QUICK_COMPILE,
    "none": _QUICK_COMPILE
    | dict(xla_backend_optimization_level=0, xla_cpu_parallel_codegen_split_count=1),
}
_QUICK_COMPILE_VERSION = "0.10."  # XLA's options are not stable, so other versions get none.

Optimisation = Literal["none", "quick", "full"]


class Program:
    """A JAX function that NumPy code can call. Its arguments must keep their shapes.

    With "quick" optimisation it compiles in half the time, and may take a third longer to run.
    With "none" it compiles in an eighth of the time, and may take two or three times as long.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        donated: tuple[int, ...] = (),
        optimisation: Optimisation = "full",
    ) -> None:
        self._function, self._donated, self._optimisation = function, donated, optimisation
        self._executable: Any = None

    def __call__(self, xp: Namespace, *arguments: Any) -> Any:
        if xp is not np:
            return self._function(*arguments)
        with jax.enable_x64(False):
            if self._executable is None:
                jitted = jax.jit(self._function, donate_argnums=self._donated)
                self._executable = _executable(jitted.lower(*arguments), self._options())
            return self._executable(*arguments)

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process compiles its own code."""
        return vars(self) | {"_executable": None}

    def _options(self) -> dict[str, Any]:
        is_known = device().platform == "cpu" and jax.__version__.startswith(_QUICK_COMPILE_VERSION)
        return _OPTIONS.get(self._optimisation, {}) if is_known else {}


def device() -> Any:
    """Return JAX's default device."""
    chosen = jax.default_device.value or jax.devices()[0]
    return jax.devices(chosen)[0] if isinstance(chosen, str) else chosen


def cache_folder() -> Path:
    if chosen := os.environ.get("BELLMARK_CACHE_DIR"):
        return expand_path(chosen)
    caches = os.environ.get("JAX_COMPILATION_CACHE_DIR", "")
    if not caches or "://" in caches:
        caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return expand_path(caches) / "bellmark"


def _executable(lowered: Any, options: dict[str, Any]) -> Any:
    """Compile a program, or load it from the cache. The key is a hash of its whole text."""
    from jax.experimental.serialize_executable import deserialize_and_load, serialize

    target, text = device(), lowered.as_text()
    if "callback" in text:  # It calls Python functions, which are not part of its text.
        return lowered.compile(options)
    key = repr((text, str(lowered.in_tree), options, _machine(target)))
    path = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.xla"
    with suppress(OSError):
        stored = path.read_bytes()
        checksum, code = stored[:32], stored[32:]
        if checksum == hashlib.sha256(code).digest():
            with suppress(OSError):  # A read-only cache is still usable.
                os.utime(path)
            trees = lowered.in_tree, lowered.out_tree
            return deserialize_and_load(code, *trees, target.client, [target])
    executable = lowered.compile(options)
    # If the program cannot be cached, the next run compiles it again.
    with suppress(OSError, ValueError, RuntimeError):
        _store(path, serialize(executable)[0])
    return executable


@cache
def _machine(device: Any) -> str:
    """Describe everything besides the program that the machine code depends on."""
    import jaxlib.version

    versions = jax.__version__, jaxlib.version.__version__, platform.python_version()
    processor = platform.machine(), np.show_config(mode="dicts").get("SIMD Extensions")
    accelerator = device.id, device.device_kind, device.client.platform_version
    return repr((versions, processor, accelerator, os.environ.get("XLA_FLAGS")))


def _store(path: Path, code: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _prune(path.parent)
    with tempfile.NamedTemporaryFile(
        dir=path.parent, prefix=_TEMPORARY_PREFIX, suffix=".xla", delete=False
    ) as file:
        file.write(hashlib.sha256(code).digest() + code)
    Path(file.name).replace(path)


def _prune(folder: Path) -> None:
    """Remove temporary files and old programs. At worst, another process must recompile one."""
    last_used = {}
    for path in folder.glob("*.xla"):
        with suppress(OSError):
            last_used[path] = 0 if path.name.startswith(_TEMPORARY_PREFIX) else path.stat().st_mtime
    oldest_kept = time.time() - _MAX_IDLE_SECONDS
    for rank, path in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True), 1):
        if rank >= _MAX_FILES or last_used[path] < oldest_kept:
            with suppress(OSError):
                path.unlink()
