"""Exit codes, and error reporting for commands."""

from enum import IntEnum
from typing import NoReturn

import typer


class ExitCode(IntEnum):
    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    DENIED = 4
    STRICT = 5  # completed, but --strict found an unmatched face or a skipped photo


def exit_with_error(message: str, exit_code: int = ExitCode.FAILED) -> NoReturn:
    typer.echo(f"faceroll: {message}", err=True)
    raise typer.Exit(exit_code)
