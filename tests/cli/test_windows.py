import json
import subprocess
import sys

import pytest

# The platform is changed last, since the standard library's own imports would believe it.
_AS_ON_WINDOWS = """
import json, os, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
for name in ("pread", "pwrite", "nice", "fork", "killpg"):
    delattr(os, name)
import tuneloop.cli.pipelines, tuneloop.importing.batches
from tuneloop.cli.main import main
sys.platform = "win32"
codes = []
for words in json.loads(sys.argv[1]):
    sys.argv = ["tuneloop", *words]
    try:
        main()
    except SystemExit as stopped:
        codes.append(stopped.code)
print(json.dumps(codes))
"""


@pytest.mark.slow
def test_what_would_fail_on_windows_is_refused_at_its_start_and_the_rest_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNELOOP_HOME", str(tmp_path / "home"))
    refused = [["demo"], ["serve"], ["worker"], ["backup", "b"], ["restore", "b"], ["export", "a", "b"], ["judge", "-"]]
    allowed = [["--help"], ["status", "--help"], ["pipelines", "--help"]]
    command = [sys.executable, "-c", _AS_ON_WINDOWS, json.dumps(refused + allowed)]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout.splitlines()[-1]) == [1] * len(refused) + [0] * len(allowed)
    assert ran.stderr.count("run it in WSL") == len(refused)
    assert not list(tmp_path.iterdir())
