"""Decoding of video files and streams, through PyAV."""
