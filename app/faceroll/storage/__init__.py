"""The database. No SQLAlchemy row or exception leaves this package."""
