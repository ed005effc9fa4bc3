"""The embedders other than SFace that this process has loaded, and the one to re-embed for.

The target is stored in the database, and each process sets it once, after it starts. Replicas
with different settings therefore agree on the one that started last, whichever is the leader.
"""

import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from faceroll.domain import Collection
from faceroll.runtime.embedder_files import load_configured_embedder, load_stored_embedder
from faceroll.runtime.model_store import ModelDownloader, ModelsMissingError
from faceroll.settings import Settings
from faceroll.storage.session import Storage
from faceroll_core.embedder import Embedder
from faceroll_core.embedder_spec import EmbedderError, EmbedderSpec
from faceroll_core.embedding.fused import NetworkExtractor
from faceroll_core.execution_providers import ExecutionProviderError
from faceroll_core.model_registry import DEFAULT_EMBEDDER, EMBEDDER_FILES

LOAD_RETRY_INTERVAL_S = 10.0
# Stands for SFace, whose fingerprint depends on the release and which is always loaded.
DEFAULT_FINGERPRINT = DEFAULT_EMBEDDER

log = logging.getLogger(__name__)


class _LoadFailure(NamedTuple):
    message: str
    retry_time: float


class EmbedderManager:
    """`synchronize_target` runs on one thread, and the rest on any."""

    def __init__(self, settings: Settings, storage: Storage, *, is_enabled: bool) -> None:
        """Raise EmbedderError if FACEROLL_EMBEDDER is a manifest that is refused."""
        self._settings, self._storage, self._is_enabled = settings, storage, is_enabled
        self._loaded: dict[str, Embedder] = {}
        self._failures: dict[str, _LoadFailure] = {}
        self._downloader: ModelDownloader | None = None
        self._configured_fingerprint: str | None = None  # until its model is loaded
        self._stored_target: str | None = None  # until this process has set it
        if not is_enabled or settings.embedder == DEFAULT_EMBEDDER:
            self._configured_fingerprint = DEFAULT_FINGERPRINT
        elif file := EMBEDDER_FILES.get(settings.embedder):
            self._downloader = ModelDownloader(settings, [file], self._load_configured)
            self._downloader.start()
        else:
            self._load_configured([])
        if is_enabled:
            with storage.read() as session:
                fingerprints = {
                    fingerprint
                    for item in session.collections.list_all()
                    for fingerprint in (
                        item.fingerprint,
                        *session.liveness.list_fingerprints(item.pk),
                    )
                }
            self._load_stored(fingerprints)

    @property
    def target(self) -> Embedder | None:
        """None stands for SFace, unless `is_target_missing`."""
        return self._loaded.get(self._get_target_fingerprint() or "")

    @property
    def is_target_missing(self) -> bool:
        return self._get_target_fingerprint() != DEFAULT_FINGERPRINT and not self.target

    @property
    def is_configured_loaded(self) -> bool:
        return self._configured_fingerprint is not None

    @property
    def has_damaged_file(self) -> bool:
        return bool(self._downloader and self._downloader.has_damaged_file)

    @property
    def missing_notice(self) -> str | None:
        if self._downloader and not self.is_configured_loaded:
            return (
                f"The embedder {self._settings.embedder} is missing: {self._downloader.last_error}"
                f". Until it loads, collections keep their embedder, and new ones use "
                f"{DEFAULT_EMBEDDER}. Run `faceroll models fetch`, or set FACEROLL_MODELS_DIR to a "
                "directory that has it."
            )
        if failure := self._failures.get(self._stored_target or ""):
            return f"Another replica selected an embedder that this one lacks: {failure.message}."
        return None

    def get_notice(self, serving_fingerprint: str | None) -> str | None:
        sentences = []
        if embedder := self._loaded.get(serving_fingerprint or ""):
            sentences.append(embedder.notice)
        if self._get_target_fingerprint() != self._configured_fingerprint:
            sentences.append(
                "This replica's FACEROLL_EMBEDDER is overridden by a replica that started later "
                "with another model or calibration. Give all replicas the same one."
            )
        return " ".join(filter(None, sentences)) or None

    def find_loaded(self, fingerprint: str) -> Embedder | None:
        return self._loaded.get(fingerprint)

    def synchronize_target(self, collections: Iterable[Collection]) -> None:
        """Set or follow the target, and load the embedders that `collections` are served from."""
        if not self._is_enabled:
            return
        with self._storage.read() as session:
            target = session.embedders.find_target_fingerprint() or DEFAULT_FINGERPRINT
        configured = self._configured_fingerprint
        if configured and self._stored_target is None:
            # Also if the target is equal, since a manifest's file may have moved.
            if {configured, target} != {DEFAULT_FINGERPRINT}:
                embedder = self._loaded.get(configured)
                spec = embedder.spec if embedder else EmbedderSpec(DEFAULT_EMBEDDER)
                with self._storage.write() as session:
                    session.embedders.set_target(configured, spec)
            target = configured
        self._load_stored([target, *(collection.fingerprint for collection in collections)])
        if configured:
            self._stored_target = target

    def close(self) -> None:
        if self._downloader:
            self._downloader.stop()

    def _get_target_fingerprint(self) -> str | None:
        return self._stored_target or self._configured_fingerprint

    def _load_configured(self, _downloaded_paths: list[Path]) -> None:
        embedder = load_configured_embedder(self._settings)
        self._loaded.setdefault(embedder.extractor.fingerprint, embedder)
        self._configured_fingerprint = embedder.extractor.fingerprint

    def _load_stored(self, fingerprints: Iterable[str]) -> None:
        for fingerprint in set(fingerprints).difference(self._loaded.copy()):
            failure = self._failures.get(fingerprint)
            is_due = not failure or failure.retry_time < time.monotonic()
            if not (is_due and fingerprint.startswith(NetworkExtractor.fingerprint_prefix)):
                continue
            with self._storage.read() as session:
                spec = session.embedders.find_spec(fingerprint)
            if spec is None:
                continue
            try:
                self._loaded[fingerprint] = load_stored_embedder(self._settings, spec, fingerprint)
                self._failures.pop(fingerprint, None)
            except (EmbedderError, ExecutionProviderError, ModelsMissingError) as error:
                message, retry_time = f"{spec.name}: {error}", time.monotonic()
                self._failures[fingerprint] = _LoadFailure(
                    message, retry_time + LOAD_RETRY_INTERVAL_S
                )
                if not failure:
                    log.warning("a stored embedder is unavailable", extra={"cause": message})
