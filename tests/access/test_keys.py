import pytest

from tests.support.samples import error_of, with_key
from tests.support.server import KEY, Client, serving
from tuneloop.base import home as homes
from tuneloop.base.errors import Invalid

pytestmark = pytest.mark.slow


def status(server, key):
    return server.request("GET", "/api/loop/stats", key=key).status_code


@pytest.mark.sqlite
def test_a_key_comes_in_either_header_and_is_in_no_file(server):
    key = with_key(server, "loop:read").key
    for sent, expected in ((f"bearer {key}", 200), (f"Basic {key}", 401), (f"Bearer {key}é", 401), ("Bearer", 401)):
        headers = {"X-API-Key": None, "Authorization": sent}
        assert server.request("GET", "/api/loop/stats", headers=headers).status_code == expected
    assert not server.holds(key) + server.holds(KEY)
    assert key not in server.request("GET", "/api/keys").text
    assert server.holds(homes.read_address(server.home).key) == ["server.json"]
    for name in ("server.json", "tuneloop.db", "tuneloop.db-wal"):
        assert (server.home / name).stat().st_mode & 0o077 == 0, name


def test_only_the_default_workspaces_admins_reach_into_others(server):
    admin = with_key(server, "admin", workspace="shop")
    made = admin.call("POST", "/api/keys", {"name": "app"})["key"]
    assert (made["workspace"], made["scopes"]) == ("shop", ["inference"])
    for workspace in ("default", "new"):
        assert admin.request("POST", "/api/keys", {"name": "x", "workspace": workspace}).status_code == 403
    assert {key["workspace"] for key in server.call("GET", "/api/keys")["keys"]} == {"default", "shop"}
    for body in ({"name": "TUNELOOP_API_KEY"}, {"name": "\x1b[2J"}, {"name": "x", "scopes": ["root"]}):
        assert error_of(admin.request("POST", "/api/keys", body)) == (400, "INVALID_REQUEST")


def test_a_new_configured_key_replaces_the_old_one_for_good(tmp_path):
    newer = "a-newer-and-long-enough-key"
    with serving(tmp_path) as server:
        for_this_machine = homes.read_address(tmp_path).key
    for configured in (newer, KEY):
        with serving(tmp_path, api_key=configured) as server:
            assert [status(server, key) for key in (newer, KEY, for_this_machine)] == [200, 401, 401]
    with pytest.raises(Invalid, match="16 characters"), serving(tmp_path, api_key="secret"):
        pass


def test_the_keys_command(server):
    made = server.cli("keys", "create", "[bold]reports", "--scope", "loop:read", "--workspace", "shop")
    reader = Client(server.url, server.home, made.stdout.strip())
    assert reader.loop.stats()["traces"] == 0
    (line,) = [line for line in server.cli("keys", "list", COLUMNS="120").stdout.splitlines() if "shop" in line]
    key_id, *rest = line.split()
    assert rest == ["[bold]reports", "shop", "loop:read", "works"]
    assert server.cli("keys", "revoke", key_id).returncode == 0
    refused = reader.cli("keys", "list")
    assert (refused.returncode, refused.stderr.count("\n")) == (3, 1) and "revoked" in refused.stderr
