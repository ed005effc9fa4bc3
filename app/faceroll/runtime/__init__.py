"""Per-process state that the services and background jobs share."""
