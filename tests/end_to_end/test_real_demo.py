"""The one real training of the quick tests: the demo's command, with the real encoder."""

import subprocess
from pathlib import Path

import pytest

from tests.support.server import TUNELOOP
from tuneloop.cli.demo import data


@pytest.mark.real_model
def test_a_real_encoder_learns_the_demos_tickets_and_goes_live(tmp_path):
    tickets = Path(data.__file__).with_name("tickets.csv")
    command = [TUNELOOP, "demo", tickets, "--rows", "120", "--home", tmp_path / "home", "--port", "0", "--no-stay"]
    done = subprocess.run(command, capture_output=True, text=True)
    said = " ".join(done.stdout.split())
    assert done.returncode == 0, done.stderr
    assert "frozen" in said and "Went live as v1." in said
