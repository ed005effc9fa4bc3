"""Upgrades the schema to this release's revision."""

import sqlalchemy as sa
from filelock import FileLock

from faceroll.storage.database import Database, DatabaseConfigurationError

HEAD_REVISION = "0014"  # duplicated here, so that a start without migrations skips Alembic
MIGRATION_LOCK_ID = 0x66616365_02


def migrate_database(database: Database) -> None:
    """Apply all pending revisions in one transaction, so an interruption leaves the old schema."""
    with database.read() as connection:
        revision = _get_revision(connection)
    if revision > HEAD_REVISION:
        raise DatabaseConfigurationError(
            f"The database was written by a newer faceroll (schema {revision}), and was left "
            "untouched. Upgrade faceroll, or restore a backup made with this version."
        )
    if database.file:
        # This pragma ignores the busy timeout, so concurrent starts serialize on a file lock.
        with FileLock(f"{database.file}.starting"), database.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    if revision != HEAD_REVISION:
        _upgrade_schema(database)


def _get_revision(connection: sa.Connection) -> str:
    if not sa.inspect(connection).has_table("alembic_version"):
        return ""
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or ""


def _upgrade_schema(database: Database) -> None:
    from alembic import command
    from alembic.config import Config

    with database.write() as connection:
        if not database.file:  # serialize replicas that start together
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK_ID})")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "faceroll_migrations:.")
        command.upgrade(config, "head")
