"""Every example in the manual runs, in Python or as a command, after those above it on its page."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from bellmark.cli.app import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(bellmark .*)", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield compile(block, page.name, "exec")
        elif language in ("", "sh", "console"):
            yield from (shlex.split(line, comments=True) for line in COMMAND.findall(block))


def run_command(words, monkeypatch):
    monkeypatch.setattr(sys, "argv", words)
    with Path(os.devnull).open() as nothing:
        monkeypatch.setattr(sys, "stdin", nothing)
        with pytest.raises(SystemExit, match=r"^0$"):
            main()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(examples(page))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "example"}
    for example in examples(page):
        if isinstance(example, list):
            run_command(example, monkeypatch)
        else:
            exec(example, variables)
