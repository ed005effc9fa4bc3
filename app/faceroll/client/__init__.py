"""The Python client. Importing it loads no numeric library."""
