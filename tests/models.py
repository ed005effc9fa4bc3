"""Locates the default profile's models: in the shared directory, or by the product's download."""

import os
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from faceroll.runtime.model_store import ModelsMissingError, fetch_models, find_models
from faceroll_core.model_registry import DEFAULT_PROFILE, FALLBACK_PROFILE, LIVENESS_MODEL_FILES
from tests.photos import SHARED_DIRECTORY

DOWNLOAD_DIRECTORY = Path(__file__).parents[1] / ".pytest_cache/models"


@cache
def find_models_directory():
    """Return None if the models are unavailable. In CI that is a failure."""
    if (SHARED_DIRECTORY / "models").exists():
        return SHARED_DIRECTORY / "models"
    DOWNLOAD_DIRECTORY.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(DOWNLOAD_DIRECTORY / "lock"):
            fetch_models(DOWNLOAD_DIRECTORY, DEFAULT_PROFILE.model_files)
    except ModelsMissingError as error:
        if os.environ.get("CI"):
            pytest.fail(f"CI requires the default profile's models: {error}")
        return None
    return DOWNLOAD_DIRECTORY


def require_models_directory():
    return find_models_directory() or pytest.skip("needs the default profile's models")


def get_profile_settings():
    if models_directory := find_models_directory():
        return {"profile": DEFAULT_PROFILE.name, "models_dir": models_directory}
    return {"profile": FALLBACK_PROFILE.name}


def require_liveness_model_paths():
    """Skips even in CI: the service must work without these models."""
    directory = require_models_directory()
    try:
        if directory != DOWNLOAD_DIRECTORY:
            return find_models(directory, LIVENESS_MODEL_FILES)
        with FileLock(DOWNLOAD_DIRECTORY / "lock"):
            return fetch_models(directory, LIVENESS_MODEL_FILES)
    except ModelsMissingError as error:
        pytest.skip(f"needs the liveness models: {error}")
