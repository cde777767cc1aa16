from pathlib import Path
from typing import Annotated

import typer

Home = Annotated[
    Path | None,
    typer.Option(help="The installation's folder.", show_default="TUNELOOP_HOME, or ~/.tuneloop", file_okay=False),
]
