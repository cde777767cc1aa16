from typer.main import get_command

from tuneloop.cli.main import app


def every_command(group=None, path=()):
    """By the words that name it, such as `pipelines create`."""
    found, group = {}, group or get_command(app)
    for name in group.commands:
        words, command = (*path, name), group.get_command(None, name)
        found |= every_command(command, words) if hasattr(command, "commands") else {" ".join(words): command}
    return found
