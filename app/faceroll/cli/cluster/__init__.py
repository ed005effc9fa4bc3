"""`faceroll cluster`: groups unlabeled photos by person, without a server."""
