"""`faceroll evaluate`, which needs no server."""
