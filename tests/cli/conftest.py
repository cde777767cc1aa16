import io
import json
import sys
from dataclasses import dataclass

import pytest

from tuneloop.cli.main import main
from tuneloop.cli.views import progress


@dataclass
class Ran:
    code: int
    out: str
    err: str

    def row(self, first):
        """The words of the one line that starts so."""
        (line,) = [line for line in self.out.splitlines() if line.startswith(first)]
        return line.split()


class Keyboard(io.TextIOWrapper):
    def isatty(self):
        return True


class CommandLine:
    """Runs commands in this process, which saves the seconds of importing. Any other exception fails the test."""

    def __init__(self, monkeypatch, capsys):
        self._patch, self._capsys = monkeypatch, capsys

    def run(self, *words, piped="", typed=None):
        stdin = io.TextIOWrapper if typed is None else Keyboard
        self._patch.setattr(sys, "stdin", stdin(io.BytesIO((typed or piped).encode()), encoding="utf-8"))
        self._patch.setattr(sys, "argv", ["tuneloop", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Ran(stopped.value.code, *self._capsys.readouterr())

    def __call__(self, *words, **stdin):
        ran = self.run(*words, **stdin)
        assert ran.code == 0, ran
        return ran

    def json(self, *words):
        ran = self(*words, "--json")
        assert ran.err == ""
        return json.loads(ran.out)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Finds the test's server as it would on a user's machine: by the home folder."""
    monkeypatch.setenv("TUNELOOP_HOME", str(tmp_path / "home"))
    for name in ("COLUMNS", "FORCE_COLOR", "TTY_COMPATIBLE", "VISUAL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(progress, "POLL_SECONDS", 0.05)
    return CommandLine(monkeypatch, capsys)
