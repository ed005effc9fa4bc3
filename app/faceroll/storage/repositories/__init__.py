"""Queries, grouped by entity. Frequent statements are module constants, so they compile once."""
