import logging
import sys
from subprocess import CompletedProcess

import pytest

from aedstream.cli import commands


@pytest.fixture
def run_here(monkeypatch, capsys, tmp_path):
    """Run a command that soon ends, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("aedstream")
    level = log.level

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["aedstream", *map(str, arguments)])
        monkeypatch.setattr(log, "handlers", [])
        status = commands.run()
        return CompletedProcess(arguments, status, *capsys.readouterr())

    yield run
    log.setLevel(level)
