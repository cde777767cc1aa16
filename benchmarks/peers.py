"""Each peer is installed in an environment of its own, so that its dependencies never meet ours."""

import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """The interpreter of `.peers/NAME`, which is built on first use and when `requirements` change."""
    folder = _ROOT / ".peers" / name
    python, record, wanted = folder / "bin" / "python", folder / "installed.txt", "\n".join(requirements)
    if not record.exists() or record.read_text() != wanted:
        print(f"Installing {', '.join(requirements)} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        # A peer that computes gets the same torch. Any other chooses its own libraries.
        same_torch = ["--constraint", str(_ROOT / "constraints.txt")] if "torch" in requirements else []
        install = ["-m", "pip", "install", "--quiet", "--no-compile", *same_torch]
        subprocess.run([python, *install, *requirements], check=True, stdout=sys.stderr)
        record.write_text(wanted)
    return python


def peer_programs(name: str, package: str) -> Path:
    """The `bin` folder of a package of conda-forge, which is installed in `.peers/NAME` on first use."""
    folder = _ROOT / ".peers" / name
    if not (folder / "bin").exists():
        if shutil.which("micromamba") is None:
            raise SystemExit(f"This benchmark installs {package} with micromamba. Put micromamba on PATH.")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder), "--channel", "conda-forge"]
        subprocess.run([*create, package], check=True, stdout=sys.stderr)
    return folder / "bin"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
