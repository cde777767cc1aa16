"""Short ways to fill a server with samples, and to see what it holds."""

from tests.support.server import Client
from tuneloop.store.tables import metadata


def capture(client, text="Where is my parcel?", source="support", **fields):
    """The new sample's ID, or None."""
    body = {"deployment_id": source, "messages": [{"role": "user", "content": text}], "completion": "On its way."}
    return client.call("POST", "/api/loop/traces", body | fields)["trace_id"]


def listed(client, **filters):
    return [sample["id"] for sample in client.loop.list_traces(limit=200, **filters)["traces"]]


def with_key(server, *scopes, workspace=None):
    made = server.call("POST", "/api/keys", {"name": "test", "scopes": scopes, "workspace": workspace})
    client = Client(server.url, server.home, made["secret"])
    client.key_id, client.workspace_id = made["key"]["id"], made["key"]["workspace_id"]
    return client


def error_of(reply):
    """The status and code of an error, which must have the documented shape."""
    error = reply.json()["error"]
    assert error["message"].endswith("."), error
    return reply.status_code, error["code"]


def everything_stored(server):
    with server.installation.db.reading() as conn:
        return {name: sorted(map(repr, conn.execute(table.select()))) for name, table in metadata.tables.items()}
