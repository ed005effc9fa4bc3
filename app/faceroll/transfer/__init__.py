"""Bulk import and export through the client: directories, archives and CompreFace."""
