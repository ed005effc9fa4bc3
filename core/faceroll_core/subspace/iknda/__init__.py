"""Incremental kernel nonparametric discriminant analysis (IKNDA)."""

from faceroll_core.subspace.iknda.model import Iknda
from faceroll_core.subspace.iknda.scatter import IkndaSettings

__all__ = ["Iknda", "IkndaSettings"]
