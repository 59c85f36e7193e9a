"""A Ray cluster that talks to nothing but loopback."""

import os
import secrets
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    # Despite its name, on any system this makes Ray take 127.0.0.1 for its address. Otherwise it
    # finds that by opening a socket toward a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}


class Nodes(NamedTuple):
    address: str
    process: subprocess.Popen

    def replace_the_second(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "replaced\n"


@pytest.fixture(scope="module")
def nodes():
    if not find_spec("ray"):
        pytest.skip("the cluster extra is not installed")
    # The path of a socket must be short, which pytest's folders are not.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        # Ray reads settings and keeps tokens in the home folder. Compiled code stays where it was.
        caches = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        places = {"RAY_TMPDIR": folder, "HOME": folder, "XDG_CACHE_HOME": caches}
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            patch.delenv(name)
        for name, value in (QUIET | places).items():
            patch.setenv(name, value)
        with subprocess.Popen(
            [sys.executable, Path(__file__).with_name("nodes.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield Nodes(address, process)
