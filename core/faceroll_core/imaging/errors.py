"""The reasons for which an image file is rejected."""


class UnreadableImageError(ValueError):
    """The data is empty, corrupt, truncated or in an unsupported format."""


class ImageTooLargeError(ValueError):
    """Decoding would exceed a limit on pixels, memory or time."""
