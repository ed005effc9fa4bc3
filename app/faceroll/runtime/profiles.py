"""The profiles that this process has loaded, and the one that each collection should use."""

import logging
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from faceroll.domain import Collection
from faceroll.errors import ServiceError
from faceroll.runtime.embedders import EmbedderManager
from faceroll.runtime.model_store import ModelDownloader
from faceroll.settings import AUTO_PROFILE, Settings
from faceroll.storage.session import Storage
from faceroll_core.embedder import Embedder
from faceroll_core.model_registry import DEFAULT_PROFILE, FALLBACK_PROFILE, PROFILES, Profile
from faceroll_core.pipeline import FacePipeline

log = logging.getLogger(__name__)


class ProfileManager:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._allows_fallback = settings.profile == AUTO_PROFILE
        self._requested = DEFAULT_PROFILE if self._allows_fallback else PROFILES[settings.profile]
        self.embedders = EmbedderManager(
            settings, storage, is_enabled=self._requested is DEFAULT_PROFILE
        )
        self._loaded: dict[str, Profile] = {}
        self._by_fingerprint: dict[str, Profile] = {}
        self._thread_state = threading.local()
        self._on_late_load: Callable[[], None] | None = None
        self._downloader = ModelDownloader(
            settings, self._requested.model_files, self._load_profile
        )
        self._downloader.start()
        if FALLBACK_PROFILE.name not in self._loaded:
            self._register_profile(FALLBACK_PROFILE.load())
        if notice := self.notice or self.get_embedder_notice(self._get_best_profile()):
            log.warning(notice)

    def set_late_load_callback(self, callback: Callable[[], None]) -> None:
        """`callback` runs on the downloader's thread, for models that load after this call."""
        self._on_late_load = callback

    def check_readiness(self, collections: Iterable[Collection]) -> None:
        """Raise unless the models are loaded, or `auto` serves all `collections` without them."""
        if (notice := self.notice) and (
            self._downloader.has_damaged_file
            or self.embedders.has_damaged_file
            or not (self._allows_fallback or self._has_configured_models())
            or any(self._lacks_models(collection) for collection in collections)
        ):
            raise ServiceError("models_missing", notice)

    def close(self) -> None:
        self._downloader.stop()
        self.embedders.close()

    @property
    def notice(self) -> str | None:
        """A message for the operator while the requested profile's models are missing."""
        requested, fallback = self._requested.name, FALLBACK_PROFILE.name
        if requested in self._loaded:
            return self.embedders.missing_notice
        return (
            f"The {requested} profile's models are missing: {self._downloader.last_error}. Until "
            f"they load, {requested} collections answer 503, and {fallback} collections recognize "
            "frontal faces from one camera but miss most web and phone photos. Run `faceroll "
            "models fetch`, or set FACEROLL_MODELS_DIR to a directory that has them. Collections "
            "are then re-embedded automatically."
        )

    def get_embedder_notice(self, profile: Profile | None) -> str | None:
        """Return what the operator should know of an embedder that is working."""
        return self.embedders.get_notice(profile.extractor.fingerprint if profile else None)

    def get_initial_extractor(self) -> tuple[str, str]:
        """Return the profile name and fingerprint for a new collection."""
        profile = self._get_best_profile()
        if self._allows_fallback or profile.name == self._requested.name:
            return profile.name, profile.extractor.fingerprint
        return self._requested.name, ""

    def find_serving_profile(self, collection: Collection) -> Profile | None:
        """Return the profile that computed the collection's embeddings, if it is loaded."""
        return self.find_profile(collection.fingerprint)

    def find_profile(self, fingerprint: str) -> Profile | None:
        if embedder := self.embedders.find_loaded(fingerprint):
            return self._find_embedder_profile(embedder)
        return self._by_fingerprint.get(fingerprint)

    def get_serving_profile(self, collection: Collection) -> Profile:
        if profile := self.find_serving_profile(collection):
            return profile
        if self._lacks_models(collection) and (notice := self.notice):
            raise ServiceError("models_missing", notice)
        raise ServiceError(
            "upgrading",
            "The collection's embeddings are being recomputed for extractor "
            f"{self._get_best_profile().extractor.fingerprint}. "
            "Retry after the Retry-After interval.",
        )

    def find_target_profile(self, collection: Collection) -> Profile | None:
        """Return the profile to re-embed into, if any. Missing models never cause a downgrade."""
        profile = self._get_best_profile()
        is_downgrade = collection.profile == self._requested.name and (
            profile.name != self._requested.name or self.embedders.is_target_missing
        )
        is_current = profile.extractor.fingerprint == collection.fingerprint
        return None if is_downgrade or is_current else profile

    def get_pipeline(self, profile: Profile) -> FacePipeline:
        """Return the calling thread's pipeline."""
        pipelines: dict[str, FacePipeline] = vars(self._thread_state)
        fingerprint = profile.extractor.fingerprint
        if fingerprint not in pipelines:
            pipelines[fingerprint] = FacePipeline(profile)
        return pipelines[fingerprint]

    def warm_up(self) -> None:
        self.get_pipeline(self._get_best_profile()).warm_up()

    def _get_best_profile(self) -> Profile:
        if (embedder := self.embedders.target) and (
            profile := self._find_embedder_profile(embedder)
        ):
            return profile
        return self._loaded.get(self._requested.name) or self._loaded[FALLBACK_PROFILE.name]

    def _find_embedder_profile(self, embedder: Embedder) -> Profile | None:
        """Return the same object on each call, or None until the detector's models are loaded."""
        fingerprint = embedder.extractor.fingerprint
        if fingerprint not in self._by_fingerprint and DEFAULT_PROFILE.name in self._loaded:
            profile = embedder.build_profile(self._loaded[DEFAULT_PROFILE.name])
            self._by_fingerprint.setdefault(fingerprint, profile)
        return self._by_fingerprint.get(fingerprint)

    def _has_configured_models(self) -> bool:
        return self._requested.name in self._loaded and self.embedders.is_configured_loaded

    def _lacks_models(self, collection: Collection) -> bool:
        """Return whether the collection can be neither served nor re-embedded."""
        return collection.profile not in self._loaded or (
            self.embedders.is_target_missing and not self.find_serving_profile(collection)
        )

    def _load_profile(self, model_paths: list[Path]) -> None:
        profile = self._requested.load(*model_paths)
        if self._on_late_load:  # requests are being served: compile before any can use the profile
            FacePipeline(profile).warm_up()
        self._register_profile(profile)
        if self._on_late_load:
            self._on_late_load()

    def _register_profile(self, profile: Profile) -> None:
        for extractor in profile.previous_extractors:
            self._by_fingerprint[extractor.fingerprint] = replace(profile, extractor=extractor)
        self._by_fingerprint[profile.extractor.fingerprint] = profile
        self._loaded[profile.name] = profile
