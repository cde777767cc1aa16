"""`tuneloop backup` and `tuneloop restore`. They open the database and the weights themselves."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.cli.output import Output
from tuneloop.cli.session import Session


def backup(session: Session, file: Annotated[Path, typer.Argument(help="The zip file to write.")]) -> None:
    """Copy the database and the weights into one file, while the installation runs."""
    from tuneloop.base import settings
    from tuneloop.operations import backups

    home, output = (session.home or settings.default_home()).resolve(), session.output
    contents = backups.back_up(home, settings.load(home), file.resolve(), output.remark)
    _report(output, file, contents, "Wrote", "The backup lacks them.")


def restore(
    session: Session,
    file: Annotated[Path, typer.Argument(help="From `tuneloop backup`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard what it holds. Deleted samples and revoked keys stay so.")
    ] = False,
    weights_only: Annotated[
        bool, typer.Option("--weights-only", help="Put back missing or damaged weights, and change nothing else.")
    ] = False,
) -> None:
    """Put a backup into the database and the storage that the settings name."""
    from tuneloop.base import settings
    from tuneloop.operations import restore as restoring

    if replace and weights_only:
        raise Invalid("Give --replace or --weights-only, not both.")
    home, output = (session.home or settings.default_home()).resolve(), session.output
    if weights_only:
        contents = restoring.restore_weights(home, settings.load(home), file, output.remark)
    else:
        contents = restoring.restore(home, settings.load(home), file, output.remark, replace=replace)
    _report(output, file, contents, "Restored from", "This backup does not have them; try another with --weights-only.")


def _report(output: Output, file: Path, contents: Any, did: str, if_lacking: str) -> None:
    output.json({"file": str(file), **vars(contents)})
    output.say(f"{did} {file}. Samples: {contents.samples:,}. Trainings' weights: {contents.weights:,}.")
    if lacking := ", ".join(contents.without):
        raise Unavailable(f"The weights of {lacking} are missing or damaged. {if_lacking}", "WEIGHTS_DAMAGED")
