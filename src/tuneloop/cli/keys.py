"""`tuneloop keys`."""

from typing import Annotated

import typer

from tuneloop.cli.session import CommandGroup, Session

app = CommandGroup(help="Make, list and revoke API keys.")


@app.command()
def create(
    session: Session,
    name: Annotated[str, typer.Argument(help="Who or what will use it.")],
    scope: Annotated[
        list[str] | None,
        typer.Option(help="inference, loop:read, loop:write or admin. Repeat it for more.", show_default="inference"),
    ] = None,
    workspace: Annotated[str | None, typer.Option(help="Another workspace, which is made if it is new.")] = None,
) -> None:
    """Make a key, and print it. It cannot be shown again."""
    made = session.api.post("/api/keys", body={"name": name, "scopes": scope or ["inference"], "workspace": workspace})
    session.output.json(made)
    key = made["key"]
    session.output.remark(f"Made {key['id']} in {key['workspace']}, for {', '.join(key['scopes'])}. Keep this key:")
    session.output.console.out(made["secret"])


@app.command("list")
def list_keys(session: Session) -> None:
    """List the keys, without their secrets."""
    reply = session.api.get("/api/keys")
    session.output.json(reply)
    rows = [
        (
            key["id"],
            key["name"],
            key["workspace"],
            ", ".join(key["scopes"]),
            "revoked" if key["revoked_at"] else "works",
        )
        for key in reply["keys"]
    ]
    session.output.table(("ID", "name", "workspace", "scopes", "state"), rows)


@app.command()
def revoke(session: Session, key_id: Annotated[str, typer.Argument(help="From `tuneloop keys list`.")]) -> None:
    """Stop a key from working, at once."""
    reply = session.api.delete("/api/keys", key_id)
    session.output.json(reply)
    session.output.say(f"Revoked {reply['key']['name']}.")
