"""Video files in `identify` and `enroll`."""
