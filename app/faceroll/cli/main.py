"""The `faceroll` command. Only the subcommand that runs is imported, to shorten its startup."""

import gc
from collections import UserDict
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from faceroll.cli.parameters import add_conversion_fast_path

# "module:attribute" in faceroll.cli of a function or a Typer, in the order of --help.
COMMAND_PATHS = {
    "serve": "server:serve",
    "enroll": "transfer:enroll_person",
    "detect": "recognition:detect_faces",
    "identify": "recognition:identify_photos",
    "verify": "recognition:verify_photo",
    "import": "transfer:import_gallery",
    "export": "transfer:export_gallery",
    "retrain": "admin:retrain_model",
    "events": "events:list_events",
    "attendance": "attendance:list_attendance",
    "audit": "admin:list_audit_entries",
    "configure": "admin:configure_collection",
    "admin-key": "server:print_admin_key",
    "backup": "server:back_up_database",
    "cluster": "cluster.command:cluster_directory",
    "evaluate": "evaluate.command:evaluate_directory",
    "people": "people:people_app",
    "unknowns": "unknowns:unknowns_app",
    "cameras": "cameras:cameras_app",
    "liveness": "liveness:liveness_app",
    "keys": "admin:keys_app",
    "webhooks": "webhooks:webhooks_app",
    "models": "models:models_app",
}


class LazyCommands(UserDict[str, Any]):
    """Maps a name to its command, which replaces the import path at the first lookup."""

    def __getitem__(self, name: str) -> Any:
        if isinstance(path := self.data[name], str):
            self.data[name] = load_command(name, path)
        return self.data[name]


class LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        add_conversion_fast_path(self)
        self.commands = LazyCommands(COMMAND_PATHS)


def load_command(name: str, path: str) -> Any:
    module_name, attribute_name = path.split(":")
    target = getattr(import_module(f"faceroll.cli.{module_name}"), attribute_name)
    parent = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        parent.add_typer(target, name=name)
    else:
        parent.command(name)(target)
    command = get_group(parent).commands[name]
    add_conversion_fast_path(command)
    return command


app = typer.Typer(
    cls=LazyGroup,
    callback=lambda: None,  # makes `app` a group, although it has no registered command
    help="Face enrollment and identification on your own machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which include API keys
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app()
    finally:
        gc.freeze()  # exempts every loaded module from the collections at interpreter shutdown
