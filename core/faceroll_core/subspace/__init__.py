"""Subspace methods that learn a projection from labeled samples."""
