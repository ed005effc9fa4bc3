"""Gallery search, scoring, calibration and decisions on face embeddings."""
