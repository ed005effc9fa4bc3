"""Presentation attack detection: whether a face is a live person, or a print or a screen."""
