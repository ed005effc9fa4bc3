"""Image decoding, geometry, alignment and quality: from file bytes to aligned face chips."""
