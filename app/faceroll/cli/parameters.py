"""A fast path for command-line values that need no conversion.

Typer converts every value with Pydantic, whose import takes a quarter of a command's startup.
Any value that is not trivially valid still goes to Typer, which produces all error messages.
"""

import os
from functools import partial
from pathlib import Path
from typing import Any

import typer

# The fast path reads Typer's internals, so any other version gets Typer's own conversion.
# tests/app/cli/test_startup.py fails when the locked version is another.
TESTED_TYPER_VERSION_PREFIX = "0.37."
# Attributes of a Typer parameter's declaration that only Typer's conversion implements.
CONSTRAINT_NAMES = (
    *("parser", "callback", "pattern", "min_length", "max_length"),
    *("path_type", "resolve_path", "allow_dash", "writable"),
)


def add_conversion_fast_path(command: Any) -> None:
    """Wrap `process_value` of each parameter of `command` and of its subcommands."""
    if not typer.__version__.startswith(TESTED_TYPER_VERSION_PREFIX):
        return
    for parameter in command.get_params(typer.Context(command)):  # includes --help
        parameter.process_value = partial(_process_value, parameter)
    for subcommand in getattr(command, "commands", {}).values():
        add_conversion_fast_path(subcommand)


def _process_value(parameter: Any, context: Any, value: Any) -> Any:
    annotation = parameter.type_descriptor.validation_annotation
    declaration = parameter.type_descriptor.parameter_info
    if value is None and not parameter.required:
        return parameter.callback(context, parameter, None) if parameter.callback else None
    if not any(getattr(declaration, name, None) for name in CONSTRAINT_NAMES):
        if annotation is str and type(value) is str:
            return value
        if annotation is int and type(value) is int and value == parameter.default:
            return value
        if annotation is Path and _is_valid_path(value, declaration):
            return Path(value)
        is_path_list = annotation == list[Path] and isinstance(value, tuple | list) and value
        if is_path_list and all(_is_valid_path(item, declaration) for item in value):
            return list(map(Path, value))
    return type(parameter).process_value(parameter, context, value)


def _is_valid_path(value: object, declaration: Any) -> bool:
    if not isinstance(value, str) or not os.access(value, os.R_OK):
        return False
    return bool(declaration.dir_okay if Path(value).is_dir() else declaration.file_okay)
