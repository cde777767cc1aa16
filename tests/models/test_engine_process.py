import queue

import pytest

from tuneloop.backends.engine_process import EngineProcess
from tuneloop.base.settings import EngineSettings


@pytest.mark.parametrize(
    ("torch", "words"),
    [
        ("raise ImportError('libgomp.so.1: cannot open')", "ImportError: libgomp.so.1: cannot open"),
        ("import os; os._exit(3)", "status 3"),
        ("import os; os.kill(os.getpid(), 15)", "signal 15"),
        ("import os; os.kill(os.getpid(), 9)", "memory"),
    ],
)
def test_an_engine_that_cannot_start_says_why(tmp_path, monkeypatch, torch, words):
    (tmp_path / "torch.py").write_text(torch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    heard = queue.SimpleQueue()
    EngineProcess("serve", EngineSettings()).call("anything", heard.put)
    refusal = heard.get(timeout=30)
    assert refusal.code == "ENGINE_FAULT" and words in refusal.message
    assert ("memory" in refusal.message) == (words == "memory")
