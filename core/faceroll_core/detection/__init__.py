"""Face detectors: from an image to boxes and five landmarks."""
