"""Commands that run on the server's machine."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll_core.embedder_spec import EmbedderError
from faceroll_core.execution_providers import ExecutionProviderError
from faceroll_core.model_registry import PROFILES

if TYPE_CHECKING:
    from faceroll.settings import Settings

DataDirectoryOption = Annotated[
    Path | None, Option("--data-dir", help="The directory for everything that the server writes.")
]
DatabaseUrlOption = Annotated[
    str | None, Option("--database-url", help="[default: SQLite in the data directory]")
]


def serve(
    host: Annotated[
        str | None, Option("--host", help="The address to listen on. [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option("--port", help="[default: 8000]")] = None,
    data_dir: DataDirectoryOption = None,
    database_url: DatabaseUrlOption = None,
    profile: Annotated[
        str | None, Option("--profile", help=f"auto, {' or '.join(PROFILES)}. [default: auto]")
    ] = None,
    models_dir: Annotated[
        Path | None, Option("--models-dir", help="Load the models from here, not from the hub.")
    ] = None,
) -> None:
    """Migrate the database and serve."""
    # Read when NumPy and SciPy load. OpenBLAS would start a thread per CPU, ignoring any quota.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # collections would take a quarter of the import's time
    from faceroll.api.server import ListenError, run_server

    gc.freeze()
    gc.enable()
    settings = read_settings(
        host=host,
        port=port,
        data_dir=data_dir,
        database_url=database_url,
        profile=profile,
        models_dir=models_dir,
    )
    try:
        with report_storage_errors():
            run_server(settings)
    except ListenError as error:
        exit_with_error(f"{error}. Try --port.")
    except (EmbedderError, ExecutionProviderError) as error:
        exit_with_error(f"{error}.")


def print_admin_key(
    reset: Annotated[
        bool, Option("--reset", help="Replace it. The old key is revoked immediately.")
    ] = False,
    data_dir: DataDirectoryOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Print the admin key."""
    from faceroll.services.api_keys import ApiKeyService
    from faceroll.storage.session import Storage

    settings = read_settings(data_dir=data_dir, database_url=database_url)
    if settings.admin_key and reset:
        exit_with_error("the key comes from FACEROLL_ADMIN_KEY. Change it there, and restart.")
    with report_storage_errors():
        storage = Storage(settings)
        with storage.read() as session:
            if reset and not session.collections.list_all():  # a server creates `default`
                exit_with_error(
                    "nothing was reset, since no server has used this database. "
                    "Pass the same --data-dir and --database-url as to `faceroll serve`."
                )
        typer.echo(ApiKeyService(storage, settings).ensure_admin_key(reset=reset))


def back_up_database(
    output_file: Annotated[Path, typer.Argument(metavar="FILE", help="It must not exist.")],
    data_dir: DataDirectoryOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Copy the SQLite database to FILE. The service may be running."""
    from faceroll.errors import StorageError
    from faceroll.storage import backup

    settings = read_settings(data_dir=data_dir, database_url=database_url)
    with report_storage_errors():
        try:
            backup.back_up_database(settings.get_database_url(), output_file)
        except StorageError as error:
            exit_with_error(f"cannot back up to {output_file}: {error.driver_message}")


def read_settings(**flags: Any) -> Settings:
    """Read the environment, overridden by the flags that are not None."""
    from pydantic import ValidationError

    from faceroll.settings import Settings

    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        messages = (
            f"FACEROLL_{str(item['loc'][0]).upper()}: {item['msg'].removeprefix('Value error, ')}"
            for item in error.errors()
        )
        exit_with_error("; ".join(messages), ExitCode.USAGE)


@contextmanager
def report_storage_errors() -> Iterator[None]:
    from faceroll.data_directory import DataDirectoryError
    from faceroll.errors import StorageError
    from faceroll.storage.database import DatabaseConfigurationError

    try:
        yield
    except (DatabaseConfigurationError, DataDirectoryError) as error:
        exit_with_error(str(error))
    except StorageError as error:
        exit_with_error(f"cannot open the database: {error.driver_message}")
    except OSError as error:
        exit_with_error(f"cannot use {error.filename or 'the data directory'}: {error.strerror}")
