"""Copies a live SQLite database."""

from contextlib import closing
from pathlib import Path

from faceroll.storage.database import Database, DatabaseConfigurationError, parse_url


def back_up_database(url: str, output_file: Path) -> None:
    """Write a consistent copy to a new file of mode 0600. The source is not migrated."""
    parsed_url = parse_url(url)
    if parsed_url.get_backend_name() != "sqlite":
        raise DatabaseConfigurationError("the database is PostgreSQL. Back it up with pg_dump.")
    if not Path(parsed_url.database or "").is_file():
        raise DatabaseConfigurationError(
            f"there is no database at {parsed_url.database}. "
            "Pass the same --data-dir and --database-url as to `faceroll serve`."
        )
    output_file.touch(mode=0o600, exist_ok=False)
    try:
        with closing(Database(url)) as database, database.read() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(output_file.absolute()),))
    except BaseException:
        output_file.unlink()
        raise
