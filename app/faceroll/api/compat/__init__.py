"""CompreFace's and DeepStack's routes, translated to the same services as the native API."""
