"""Evaluation of the subspace methods and of the whole pipeline on labeled images."""
