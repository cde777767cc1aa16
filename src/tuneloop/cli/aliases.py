"""`tuneloop aliases`."""

from typing import Annotated

import typer

from tuneloop.base.errors import Conflict
from tuneloop.cli import completion, lookup
from tuneloop.cli.api import Api, NameWithSlashes
from tuneloop.cli.options import Slug, Yes
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats

app = CommandGroup(help="Pin a model name of your own to one version.")

Name = Annotated[str, typer.Argument(help="The alias.", autocompletion=completion.aliases)]

_ROUTE = "/api/inference/aliases"


@app.command("list")
def list_aliases(session: Session) -> None:
    """List the aliases."""
    reply = session.api.get(_ROUTE)
    session.output.json(reply)
    versions = _versions(session.api)
    rows = [
        (
            alias["name"],
            versions.get(alias["target_inference_id"], alias["target_inference_id"]),
            formats.when(alias["updated_at"]),
            alias["set_by"],
        )
        for alias in reply["aliases"]
    ]
    session.output.table(("alias", "points at", "since", "set by"), rows, empty="There is no alias yet.")


@app.command("set")
def set_alias(
    session: Session,
    name: Name,
    slug: Slug,
    version: Annotated[str | None, typer.Argument(help="Such as v2.", show_default="the live one")] = None,
) -> None:
    """Point an alias at a version. It stays there when a later one goes live."""
    pipeline, found = lookup.training(session.api, slug, version, default="live")
    if not found["version"]:
        raise Conflict(f"Training #{found['attempt']} never went live, so it is no version. Name one, such as v1.")
    reply = session.api.put(_ROUTE, NameWithSlashes(name), body={"target_inference_id": found["run_id"]})
    session.output.json(reply)
    before = reply["alias"]["previous_target_inference_id"]
    moved = before and f"It pointed at {_versions(session.api).get(before, before)}."
    session.output.say(f"{name} points at {pipeline['own_tag']} v{found['version']}.", moved)
    session.output.suggest("Ask it", "ask", pipeline["own_tag"], "QUESTION", "--model", name)


@app.command()
def delete(session: Session, name: Name, yes: Yes = False) -> None:
    """Delete an alias."""
    session.output.confirm(f"This deletes the alias {name}, and calls to that name may then fail.", yes=yes)
    session.output.json(session.api.delete(_ROUTE, NameWithSlashes(name)))
    session.output.say(f"Deleted {name}.")


def _versions(api: Api) -> dict[str, str]:
    """By ID. An alias can outlive its pipeline, whose versions are not among these."""
    slugs = {pipeline["rule_id"]: pipeline["own_tag"] for pipeline in lookup.pipelines(api)}
    runs = api.each("runs", "training-runs", result="became_version")
    return {run["id"]: f"{slugs.get(run['rule_id'])} v{run['version_no']}" for run in runs}
