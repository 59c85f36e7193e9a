"""XLA splits long sums among its threads, so only the same number of them rounds alike."""

import os


def xla_threads() -> str:
    """Return that number, as the variable PJRT_NPROC takes it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or str(cores or 1)
