"""Alembic scripts for the database schema."""
