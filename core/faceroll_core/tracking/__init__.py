"""Follows faces through video, and makes one decision for each."""
