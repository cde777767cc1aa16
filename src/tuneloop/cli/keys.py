"""`tuneloop keys`."""

import sys
from typing import Annotated
from urllib.parse import quote

import typer

from tuneloop.cli.options import Home

app = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use it.")],
    scope: Annotated[
        list[str] | None,
        typer.Option(help="inference, loop:read, loop:write or admin. Repeat it for more.", show_default="inference"),
    ] = None,
    workspace: Annotated[str | None, typer.Option(help="Another workspace, which is made if it is new.")] = None,
    home: Home = None,
) -> None:
    """Make a key, and print it. It cannot be shown again."""
    from tuneloop.cli.connection import connect

    body = {"name": name, "scopes": scope or ["inference"], "workspace": workspace}
    made = connect(home).call("POST", "/api/keys", body)
    key = made["key"]
    print(f"Made {key['id']} in {key['workspace']}, for {', '.join(key['scopes'])}. Keep this key:", file=sys.stderr)
    print(made["secret"])


@app.command("list")
def list_keys(home: Home = None) -> None:
    """List the keys, without their secrets."""
    from rich.console import Console
    from rich.table import Column, Table

    from tuneloop.cli.connection import connect

    table = Table(Column("ID", no_wrap=True), "name", "workspace", "scopes", "state", box=None)
    for key in connect(home).call("GET", "/api/keys")["keys"]:
        state = "revoked" if key["revoked_at"] else "works"
        table.add_row(key["id"], key["name"], key["workspace"], ", ".join(key["scopes"]), state)
    Console(markup=False, emoji=False).print(table)


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(help="From `tuneloop keys list`.")], home: Home = None) -> None:
    """Stop a key from working, at once."""
    from tuneloop.cli.connection import connect

    key = connect(home).call("DELETE", f"/api/keys/{quote(key_id, safe='')}")["key"]
    print(f"Revoked {key['name']}.")
