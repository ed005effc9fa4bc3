"""Work that follows a committed change, off the request path."""
