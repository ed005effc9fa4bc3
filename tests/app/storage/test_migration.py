import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext

from faceroll.storage.database import Database, DatabaseConfigurationError
from faceroll.storage.migration import HEAD_REVISION, migrate_database
from faceroll.storage.tables import schema


def test_the_migrations_build_the_schema_that_the_code_expects(tmp_path, create_database):
    database = Database(create_database() or f"sqlite:///{tmp_path}/db")
    migrate_database(database)
    migrate_database(database)
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema) == []
        assert MigrationContext.configure(connection).get_current_revision() == HEAD_REVISION
    database.close()


def test_a_database_from_a_newer_version_is_refused_untouched(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/db")
    migrate_database(database)
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    database.close()
    before = (tmp_path / "db").read_bytes()
    with pytest.raises(DatabaseConfigurationError, match="newer faceroll"):
        migrate_database(database)
    database.close()
    assert (tmp_path / "db").read_bytes() == before


def test_rebuilding_the_outbox_keeps_its_retries_and_reuses_no_key(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/db")
    with database.write() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "faceroll_migrations:.")
        command.upgrade(config, "0010")
        for table in ("collections", "events", "webhooks", "outbox", "outbox", "webhook_retries"):
            columns = [
                column.name
                for column in connection.exec_driver_sql(f"PRAGMA table_info({table})")
                if column.notnull and column.name != "key"
            ]
            values = ", ".join("1" * len(columns))
            connection.exec_driver_sql(
                f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})"
            )
        connection.exec_driver_sql("DELETE FROM outbox WHERE key = 2")
    migrate_database(database)
    with database.write() as connection:
        execute = connection.exec_driver_sql
        assert execute("SELECT outbox_key FROM webhook_retries").all() == [(1,)]
        insert = "INSERT INTO outbox (id, created_at, collection_key, type) VALUES (1, 1, 1, 1)"
        assert execute(insert).lastrowid == 3
        execute("DELETE FROM events")
        assert execute("SELECT * FROM webhook_retries").all() == []
    database.close()
