import os
import subprocess
import sys

SCRIPT = """
from bellmark.core.jit import compiled

@compiled
def double(number):
    return 2 * number

print(double(2), double(0.25))
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr.count("Compiling")


def test_only_the_first_run_compiles_and_it_says_so_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    assert run(script) == ("4 0.5", 1)
    assert run(script) == ("4 0.5", 0)


def test_with_nowhere_to_keep_machine_code_it_still_runs(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    # A file where a folder is needed stops even the superuser from writing.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert run(script, **places) == ("4 0.5", 1)


def test_machine_code_that_was_cut_short_is_compiled_again(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    run(script)
    for length, file in zip((0, 100), tmp_path.rglob("*.nbc"), strict=True):
        file.write_bytes(file.read_bytes()[:length])
    assert run(script) == ("4 0.5", 1)
