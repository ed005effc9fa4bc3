"""The data directory, and the state files that the server writes there for local commands."""

import os
import shlex
import tempfile
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from platformdirs import user_data_path

DATABASE_FILE_NAME = "faceroll.db"

StateFileName = Literal["admin-key", "url"]


class DataDirectoryError(Exception):
    """The message names the cause and the fix, for the operator."""


def get_default_directory() -> Path:
    return user_data_path("faceroll", appauthor=False)


def create_directory(directory: Path) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise DataDirectoryError(
            f"cannot create the data directory {directory}: {error.strerror}. "
            "Set FACEROLL_DATA_DIR to a writable directory."
        ) from error


def require_writable(*paths: Path) -> None:
    """Raise DataDirectoryError for the first of `paths` that exists and is not writable."""
    for path in paths:
        mode = os.R_OK | os.W_OK | (os.X_OK if path.is_dir() else 0)
        if path.exists() and not os.access(path, mode):
            raise DataDirectoryError(f"cannot write to {path}: {_explain_denied_write(path)}")


def reject_misplaced_database(directory: Path) -> None:
    """Version 0.1.0 parsed the database's path as a URL: it cut it at `?`, and decoded `%XX`."""
    expected_path = directory / DATABASE_FILE_NAME
    misplaced_path = Path(unquote(str(expected_path).partition("?")[0]))
    if misplaced_path.is_file() and not expected_path.exists():
        raise DataDirectoryError(
            f"version 0.1.0 stored this data directory's database at {misplaced_path}, because "
            f"of the ? or % in its path. Stop that version, and move the file to {expected_path}, "
            f"and {misplaced_path}-wal, if it exists, to {expected_path}-wal. If the file is not "
            f"this directory's database, create an empty {expected_path} instead."
        )


def read_state_file(directory: Path, name: StateFileName) -> str | None:
    path = directory / name
    return path.read_text().strip() if path.exists() else None


def write_state_file(directory: Path, name: StateFileName, text: str) -> None:
    # A temporary file has mode 0600, and the rename is atomic.
    descriptor, temporary_name = tempfile.mkstemp(dir=directory)
    try:
        with os.fdopen(descriptor, "w") as temporary_file:
            temporary_file.write(text + "\n")
        Path(temporary_name).replace(directory / name)
    finally:
        Path(temporary_name).unlink(missing_ok=True)


def _explain_denied_write(path: Path) -> str:
    if os.name != "posix":
        return "it is read-only."
    if os.statvfs(path).f_flag & os.ST_RDONLY:
        return "its file system is mounted read-only. Mount it read-write."
    owner_id, user_id, argument = path.stat().st_uid, os.getuid(), shlex.quote(str(path))
    if owner_id == user_id:
        return f"its mode denies it. Run `chmod -R u+rwX {argument}`."
    return (
        f"it belongs to uid {owner_id}, and faceroll runs as uid {user_id}. Run `chown -R "
        f"{user_id}:{os.getgid()} {argument}` as root; for a container, on the host's directory."
    )
