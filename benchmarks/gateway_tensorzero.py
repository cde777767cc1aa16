"""The gateway against TensorZero's, with its storage off."""

from pathlib import Path
from typing import Any

import psutil

from benchmarks.gateway_race import Side, Track, race
from benchmarks.peers import peer_python

PEER = "tensorzero==2026.6.0"

_SETTINGS = """
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false
[models.teacher]
routing = ["stand_in"]
[models.teacher.providers.stand_in]
type = "openai"
api_base = "{upstream}/"
api_key_location = "none"
model_name = "teacher"
"""
_PROGRAM = """
import sys
from tensorzero import _start_http_gateway
gateway = _start_http_gateway(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
print("listening", gateway.base_url, flush=True)
sys.stdin.read()
"""


def run(data: Path) -> dict[str, Any]:
    python = peer_python("tensorzero", [PEER])

    async def start(track: Track) -> Side:
        settings = track.folder / "tensorzero.toml"
        settings.write_text(_SETTINGS.format(upstream=track.upstream))
        silent = {"TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1", "RUST_LOG": "error"}
        process = track.start([str(python), "-c", _PROGRAM, str(settings)], silent)
        base_url = next(line.split()[1] for line in process.stdout or () if line.startswith("listening"))
        return Side(psutil.Process(process.pid), f"{base_url}/chat/completions", "tensorzero::model_name::teacher", {})

    return race(PEER, start)
