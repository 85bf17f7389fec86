"""The `fakedev` command. Each subcommand is the `command` of the module with its name, imported only when used."""

import importlib
import sys
from typing import NoReturn

import click

from fakedev.errors import FakedevError

_COMMANDS = (
    "run",
    "mount",
    "demo",
    "doctor",
    "infer",
    "inspect",
    "faults",
    "sweep",
    "explain",
    "compare",
    "play",
    "ecl-build",
    "sa",
)


class _LazyGroup(click.Group):
    # Importing numpy starts threads, and `run` must enter its namespaces before any exist.
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"fakedev.cli.{cmd_name.replace('-', '_')}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fakedev")
def cli() -> None:
    """Give programs accelerator devices that are not there."""


def main() -> NoReturn:
    try:
        cli(prog_name="fakedev")
    except FakedevError as error:
        click.echo(f"fakedev: {error}", err=True)
        sys.exit(error.exit_status)
    except OSError as error:  # such as a full disk behind standard output
        where = f"{error.filename!r}: " if error.filename else ""
        click.echo(f"fakedev: {where}{error.strerror or error}", err=True)
        sys.stdout = None  # or Python would try again, at exit, to write what is left
        sys.exit(1)
    sys.exit(0)
