from typer.main import get_command

from tuneloop.cli.main import app


def every_command(group=None, path=()):
    """By the words that name it, such as `pipelines create`."""
    found = {}
    for name, command in (group or get_command(app)).commands.items():
        words = (*path, name)
        found |= every_command(command, words) if hasattr(command, "commands") else {" ".join(words): command}
    return found
