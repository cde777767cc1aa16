"""The names that the shell completes from the running server. Where that fails, it offers none."""

from collections.abc import Callable

import typer

from tuneloop.base.errors import RequestError
from tuneloop.cli.api import Api
from tuneloop.cli.connection import connect
from tuneloop.cli.output import plain


def _names(route: str, listed: str, field: str) -> Callable[[typer.Context, str], list[str]]:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        try:
            found = Api(connect(ctx.params.get("home"))).get(route)[listed]
        except RequestError:
            return []
        return [plain(one[field]) for one in found if one[field].startswith(incomplete)]

    return complete


slugs = _names("pipelines", "pipelines", "own_tag")
models = _names("models", "models", "id")
datasets = _names("datasets", "datasets", "name")
benchmarks = _names("benchmarks", "benchmarks", "name")
graders = _names("graders", "graders", "name")
rubrics = _names("judges", "judges", "name")
sources = _names("configs", "configs", "deployment_id")
tags = _names("labels", "labels", "label")
aliases = _names("/api/inference/aliases", "aliases", "name")


def models_or_automatic(ctx: typer.Context, incomplete: str) -> list[str]:
    """What a pipeline's --model takes."""
    return ["automatic"] * "automatic".startswith(incomplete) + models(ctx, incomplete)
