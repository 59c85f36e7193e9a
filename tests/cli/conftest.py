import sys

import pytest

from bellmark.cli.app import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["bellmark", *line.split()])
        with pytest.raises(SystemExit, match=str(status)):
            main()
        return capsys.readouterr()[status > 0]

    return run
