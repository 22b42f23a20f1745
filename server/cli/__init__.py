"""The `ct2serve` command. Each subcommand is a module here with a click command named `command`."""

import pkgutil
from typing import Any

import click

from ct2serve.errors import Ct2serveError
from ct2serve.hosting.resources.process import prepare_process

_NOT_COMMANDS = {"options", "output"}


class _Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({module.name for module in pkgutil.iter_modules(__path__)} - _NOT_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{cmd_name}:command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        prepare_process()
        try:
            return super().invoke(ctx)
        except Ct2serveError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ct2serve")
def main() -> None:
    """One server for many CTranslate2 translation and Whisper models."""
