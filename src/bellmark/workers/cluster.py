"""A Ray cluster as an executor."""

import hashlib
import logging
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from bellmark.core.errors import BellmarkError
from bellmark.core.extras import from_extra
from bellmark.workers.packing import packed, unpacked

MOST_RETRIES = 5  # of an item whose workers keep dying
_FEWEST_QUEUED = 256  # Enough for a cluster that grows on demand to see the demand.
_CONNECT_SECONDS = 10

_latest_work: dict[str, Any] = {}  # In a worker: what it set up for one item serves the next.


class Cluster:
    """Each item is a Ray task on one core, which Ray does again if its worker is lost."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._task = ray.remote(num_cpus=1, max_retries=MOST_RETRIES)(_do)

    @property
    def cores(self) -> int:
        return max(int(self._ray.cluster_resources().get("CPU", 0)), 1)

    def finished(
        self, work: Callable[[Any], Any], items: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        ray, waiting, running = self._ray, enumerate(items), dict[Any, int]()
        # Inside a list, a reference is fetched only by a worker that needs it.
        shared = uuid4().hex, [ray.put(_checked_package(work))], _source_digest()
        room = max(2 * self.cores, _FEWEST_QUEUED)
        try:
            for _ in items:
                for position, item in islice(waiting, room - len(running)):
                    running[self._task.remote(*shared, item)] = position
                (ready,), _ = ray.wait(list(running))
                yield running.pop(ready), self._result(ready)
        finally:
            for task in running:
                ray.cancel(task, force=True)

    def _result(self, task: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(task)
        except errors.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, BellmarkError):
                raise cause from None
            raise BellmarkError(
                "The cluster could not finish the work. Each node needs this version of bellmark "
                f"and the libraries that the problem uses. Ray says: {error}"
            ) from None


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """Provide the cluster at an address. A connection that the user made is left as it is."""
    ray = from_extra("cluster", "ray", "A cluster")
    if ray.is_initialized():
        current = ray.get_runtime_context().gcs_address
        if address not in ("auto", current):
            raise BellmarkError(
                f"Ray is already connected to {current}, not {address}. To use that connection, "
                "pass cluster='auto'."
            )
        yield Cluster(ray)
        return
    if address != "auto":
        _check_reachable(address)
    try:
        with _own_handlers_kept():
            try:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            except (
                ImportError,
                OSError,
                RuntimeError,
                ValueError,
                ray.exceptions.RayError,
            ) as error:
                raise BellmarkError(f"Cannot use the cluster at {address}: {error}") from error
        if not ray.cluster_resources().get("CPU"):
            logging.getLogger("bellmark").warning("Waiting for the cluster to offer a core.")
        yield Cluster(ray)
    finally:
        with _own_handlers_kept():
            ray.shutdown()


def _check_reachable(address: object) -> None:
    """Ray itself would keep trying for many minutes."""
    try:
        place = urlsplit(address if "://" in str(address) else f"//{address}")  # type: ignore[call-overload]
        host, port = place.hostname, place.port
    except ValueError:
        host = port = None
    if not (isinstance(address, str) and host and port):
        raise BellmarkError(
            f"The cluster is {address!r}. Give the host:port that `ray start --head` printed, "
            "or auto for the cluster that this machine is a node of."
        )
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise BellmarkError(
            f"No cluster answers at {address} ({error}). Check the address, or start one there "
            "with `ray start --head`."
        ) from error


@contextmanager
def _own_handlers_kept() -> Iterator[None]:
    """Ray replaces the process's handlers of SIGTERM and of uncaught errors."""
    handler, hook = signal.getsignal(signal.SIGTERM), sys.excepthook
    try:
        yield
    finally:
        sys.excepthook = hook
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _checked_package(work: object) -> bytes:
    try:
        return packed(work)
    except Exception as error:  # Pickling runs the user's code, which may raise anything.
        raise BellmarkError(
            f"The problem cannot be sent to the cluster: {error}. Open files, connections and "
            "locks inside the function that makes the environment, not around it."
        ) from error


def _do(name: str, package: list[Any], digest: str, item: Any) -> Any:
    import ray

    with _on_worker(digest):
        if name not in _latest_work:
            _latest_work.clear()
            _latest_work[name] = unpacked(ray.get(package[0]))
        return _latest_work[name](item)


@contextmanager
def _on_worker(digest: str) -> Iterator[None]:
    node = f"On the cluster's node {socket.gethostname()}"
    if digest != _source_digest():
        raise BellmarkError(
            f"{node}, bellmark differs from this one, so its results might too. "
            "Install the same version on every node."
        )
    try:
        yield
    except BellmarkError:
        raise
    except Exception as error:  # As text, since the caller may be unable to rebuild it.
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise BellmarkError(
            f"{node}: {place.filename}:{place.lineno}: {type(error).__name__}: {error}"
        ) from None


@cache
def _source_digest() -> str:
    files = Path(__file__).parents[1].rglob("*.py")
    sources = sorted(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256("".join(sources).encode()).hexdigest()
