"""Loads the liveness networks in the background, and builds each request's checker."""

from pathlib import Path

from faceroll.runtime.liveness_calibrations import CalibrationCache
from faceroll.runtime.model_store import ModelDownloader
from faceroll.settings import Settings
from faceroll.storage.session import Storage
from faceroll_core.liveness.checker import LivenessChecker
from faceroll_core.liveness.decision import LivenessMode
from faceroll_core.liveness.networks import LivenessNetworks
from faceroll_core.model_registry import LIVENESS_MODEL_FILES


class LivenessManager:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.calibrations = CalibrationCache(storage)
        self._networks: LivenessNetworks | None = None
        self._downloader = ModelDownloader(settings, LIVENESS_MODEL_FILES, self._load_networks)
        self._downloader.start_in_background()

    def close(self) -> None:
        self._downloader.stop()

    @property
    def notice(self) -> str | None:
        """A message for the operator while the models are missing."""
        if self._get_networks():
            return None
        return (
            f"The liveness models are missing: {self._downloader.last_error}. Until they load, "
            "every face is undetermined, so require_live matches nobody and reject_spoof rejects "
            "nothing. Run `faceroll models fetch`, or add them to FACEROLL_MODELS_DIR."
        )

    def get_checker(
        self, collection_pk: int, source: str | None, mode: LivenessMode
    ) -> LivenessChecker | None:
        """Return None only for `off`. With a `source`, it reads the database."""
        if mode == "off":
            return None
        calibrated = self.calibrations.find_source(collection_pk, source) if source else None
        calibration = calibrated.report.calibration if calibrated else None
        return LivenessChecker(mode, self._get_networks(), calibration)

    def _get_networks(self) -> LivenessNetworks | None:
        self._downloader.wait_for_local_files()
        return self._networks

    def _load_networks(self, model_paths: list[Path]) -> None:
        self._networks = LivenessNetworks(*model_paths)
