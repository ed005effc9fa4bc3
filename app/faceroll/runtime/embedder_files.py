"""Finds and loads an embedder's manifest, model file and calibration file."""

import os
import uuid
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from faceroll import data_directory
from faceroll.runtime.embedder_manifest import read_manifest
from faceroll.runtime.model_store import find_models
from faceroll.settings import Settings
from faceroll_core.embedder import Embedder, load_embedder
from faceroll_core.embedder_spec import EmbedderError, EmbedderSpec, EmbedderStatistics
from faceroll_core.model_registry import CALIBRATED_EMBEDDERS, EMBEDDER_FILES

_STATISTICS_ADAPTER = TypeAdapter(EmbedderStatistics)


def load_configured_embedder(settings: Settings, *, use_calibration: bool = True) -> Embedder:
    """Load FACEROLL_EMBEDDER, which must not be the default. Nothing is downloaded."""
    try:
        if settings.embedder in EMBEDDER_FILES:
            spec = EmbedderSpec(settings.embedder)
        else:
            spec = read_manifest(Path(settings.embedder).expanduser())
        embedder = load_embedder(spec, _find_model_file(settings, spec))
        if use_calibration and spec.name not in CALIBRATED_EMBEDDERS:
            return _apply_calibration(settings, embedder)
    except EmbedderError as error:
        raise EmbedderError(f"FACEROLL_EMBEDDER={settings.embedder} is refused: {error}") from error
    return embedder


def load_stored_embedder(settings: Settings, spec: EmbedderSpec, fingerprint: str) -> Embedder:
    """Load an embedder that an earlier process or another replica used. Nothing is downloaded."""
    embedder = load_embedder(spec, _find_model_file(settings, spec))
    if embedder.extractor.fingerprint != fingerprint:
        raise EmbedderError("its model file has changed")
    return embedder


def save_calibration(
    settings: Settings, embedder: Embedder, statistics: EmbedderStatistics
) -> Path:
    """Write the calibration file of the uncalibrated `embedder`, and return its path."""
    *manifest_paths, path = _list_calibration_paths(settings, embedder)
    if manifest_paths and os.access(manifest_paths[0].parent, os.W_OK) and not path.exists():
        path = manifest_paths[0]
    else:
        data_directory.create_directory(settings.data_dir)
    partial_path = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        partial_path.write_bytes(_STATISTICS_ADAPTER.dump_json(statistics))
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)
    return path


def _find_model_file(settings: Settings, spec: EmbedderSpec) -> Path:
    if spec.path:
        return Path(spec.path)
    if spec.name not in EMBEDDER_FILES:
        raise EmbedderError("this release does not have it")
    return find_models(settings.get_models_directory(), [EMBEDDER_FILES[spec.name]])[0]


def _list_calibration_paths(settings: Settings, embedder: Embedder) -> list[Path]:
    """Return the path beside a manifest, if any, then the one in the data directory.

    The name has the fingerprint, so a calibration never applies to another model or settings.
    """
    directories = [Path(settings.embedder).expanduser().parent] if embedder.spec.path else []
    name = f"{embedder.extractor.fingerprint}.calibration.json"
    return [directory / name for directory in (*directories, settings.data_dir)]


def _apply_calibration(settings: Settings, embedder: Embedder) -> Embedder:
    for path in reversed(_list_calibration_paths(settings, embedder)):
        try:
            return embedder.with_statistics(_STATISTICS_ADAPTER.validate_json(path.read_bytes()))
        except FileNotFoundError:
            continue
        except OSError as error:
            raise EmbedderError(f"{path.name} cannot be read ({error.strerror})") from error
        except (ValidationError, EmbedderError) as error:
            message = f"{path.name} is damaged. Run `faceroll models calibrate DIR` again"
            raise EmbedderError(message) from error
    return embedder
