"""The client as a distribution: light, typed, in step with the server, and documented."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

from tuneloop_client import Tuneloop
from tuneloop_client._api import Resource

ROOT = Path(__file__).parents[2]


def test_the_generated_types_are_current():
    generator = runpy.run_path(str(ROOT / "client/generate_types.py"))
    current = generator["TARGET"].read_text(encoding="utf-8") == generator["source"]()
    assert current, "run `make client-types`"


def test_it_imports_nothing_of_the_server():
    probe = "import sys, tuneloop_client; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert "httpx" in loaded and not {"tuneloop", "torch", "pydantic", "fastapi", "numpy"} & set(loaded)


def test_every_method_is_in_the_manual():
    manual = (ROOT / "docs/client.md").read_text(encoding="utf-8")
    with Tuneloop("http://127.0.0.1:1", "unused") as client:
        parts = {f"client.{name}": part for name, part in vars(client).items() if isinstance(part, Resource)}
        for name, part in (parts | {"client": client}).items():
            (line,) = re.findall(rf"^\| `{name}` \|.*", manual, re.MULTILINE)
            methods = {one for one in dir(type(part)) if not one.startswith("_")}
            assert methods == set(re.findall(r"`(\w+)`", line.split("|")[2])), name
