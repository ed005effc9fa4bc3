"""Locates model files in a directory, and downloads them from the model hub."""

import hashlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import tenacity

from faceroll.settings import Settings
from faceroll_core.execution_providers import ExecutionProviderError
from faceroll_core.model_registry import ModelFile

DOWNLOAD_TIMEOUT_S = 300.0  # for all files together
MIN_DOWNLOAD_BYTES_PER_S = 100_000  # extends that timeout for a large model
STARTUP_TIMEOUT_S = 5.0
LOCAL_LOAD_TIMEOUT_S = 30.0
DIRECTORY_POLL_INTERVAL_S = 2.0
DOWNLOAD_BACKOFF = tenacity.wait_exponential(multiplier=10, max=3600) + tenacity.wait_random(0, 5)

log = logging.getLogger(__name__)


class ModelsMissingError(Exception):
    """The message names the cause, and may be shown to any caller."""


class ModelDamagedError(ModelsMissingError):
    """A model file is present, but unusable."""


def find_models(directory: Path, files: Sequence[ModelFile]) -> list[Path]:
    """Return the files' paths. A damaged file is reported in preference to a missing one."""
    errors = [error for file in files if (error := _check_file(directory, file))]
    if errors:
        raise max(errors, key=lambda error: isinstance(error, ModelDamagedError))
    return [directory / file.name for file in files]


def fetch_models(directory: Path, files: Sequence[ModelFile]) -> list[Path]:
    """Download the files that `directory` lacks, and return the paths of all."""
    transfer_duration_s = sum(file.byte_count for file in files) / MIN_DOWNLOAD_BYTES_PER_S
    deadline = time.monotonic() + max(DOWNLOAD_TIMEOUT_S, transfer_duration_s)
    for file in files:
        if _check_file(directory, file):
            _download_file(directory, file, deadline)
    return [directory / file.name for file in files]


class ModelDownloader:
    """Retries in a background thread until the files are downloaded or copied in by hand."""

    def __init__(
        self, settings: Settings, files: Sequence[ModelFile], on_ready: Callable[[list[Path]], None]
    ) -> None:
        self._attempt_error = "the download is in progress"
        self._damage: str | None = None
        self._provider_error: ExecutionProviderError | None = None
        self._directory = settings.get_models_directory()
        # FACEROLL_MODELS_DIR is never written to.
        self._get_models = find_models if settings.models_dir else fetch_models
        self._files = files
        self._on_ready = on_ready
        self._first_attempt_done = threading.Event()
        self._local_load_done = threading.Event()
        self._stopping = threading.Event()

    @property
    def last_error(self) -> str:
        return "; ".join(dict.fromkeys(filter(None, (self._damage, self._attempt_error))))

    @property
    def has_damaged_file(self) -> bool:
        return self._damage is not None

    def start(self) -> None:
        """Return once the models are loaded, an attempt has failed, or STARTUP_TIMEOUT_S passed."""
        if (paths := self._inspect_directory()) is not None:
            self._load_models(paths)
        else:
            threading.Thread(target=self._run, name="model-downloader", daemon=True).start()
            self._first_attempt_done.wait(STARTUP_TIMEOUT_S)
        if self._provider_error:
            raise self._provider_error

    def start_in_background(self) -> None:
        threading.Thread(target=self._load_or_run, name="model-downloader", daemon=True).start()

    def wait_for_local_files(self) -> None:
        """Wait until `start_in_background` has loaded any files present, but not for the hub."""
        self._local_load_done.wait(LOCAL_LOAD_TIMEOUT_S)

    def stop(self) -> None:
        self._stopping.set()

    def _load_or_run(self) -> None:
        if (paths := self._inspect_directory()) is not None:
            self._load_models(paths)
        self._local_load_done.set()
        if paths is None:
            self._run()

    def _run(self) -> None:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(ModelsMissingError),
            stop=tenacity.stop_when_event_set(self._stopping),
            wait=DOWNLOAD_BACKOFF,
            sleep=self._poll_directory,
        )
        with suppress(tenacity.RetryError):
            retrying(self._attempt_download)

    def _attempt_download(self) -> None:
        if self._stopping.is_set():
            return
        try:
            if self._load_models(self._get_models(self._directory, self._files)):
                log.info("models loaded")
        except ModelsMissingError as error:
            self._attempt_error = str(error)
            log.warning("models unavailable", extra={"cause": self._attempt_error})
            raise
        finally:
            self._first_attempt_done.set()

    def _load_models(self, paths: list[Path]) -> bool:
        try:
            self._on_ready(paths)
        except ExecutionProviderError as error:  # fatal in `start`; later, it fails readiness
            log.exception("loading the models failed")
            self._provider_error = error
            self._damage = self._attempt_error = error.summary
            return False
        except Exception as error:  # ONNX Runtime, NumPy and Numba share no base class
            log.exception("loading the models failed")
            self._damage = self._attempt_error = f"loading them raised {type(error).__name__}"
            return False
        self._damage = None
        return True

    def _inspect_directory(self) -> list[Path] | None:
        """Return the paths if all files are intact, and record any damage."""
        try:
            return find_models(self._directory, self._files)
        except ModelsMissingError as error:
            self._damage = str(error) if isinstance(error, ModelDamagedError) else None
            return None

    def _poll_directory(self, timeout_s: float) -> None:
        """Sleep for `timeout_s`, or until the files appear in the directory."""
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline and not self._stopping.wait(DIRECTORY_POLL_INTERVAL_S):
            if self._inspect_directory() is not None:
                return


def _check_file(directory: Path, file: ModelFile) -> ModelsMissingError | None:
    try:
        with (directory / file.name).open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
    except FileNotFoundError, NotADirectoryError:
        return ModelsMissingError(f"{file.name} is not in the models directory")
    except OSError as error:
        return ModelDamagedError(f"{file.name} cannot be read ({error.strerror})")
    if digest != file.sha256:
        return ModelDamagedError(f"{file.name} is damaged: it does not have the expected SHA-256")
    return None


def _download_file(directory: Path, file: ModelFile, deadline: float) -> None:
    from faceroll.runtime import model_hub  # a start that has its models never loads httpx2

    try:
        content = model_hub.download_content(file, deadline)
    except model_hub.HubError as error:
        message = f"{file.name} could not be fetched from the hub ({error})"
        raise ModelsMissingError(message) from error
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise ModelsMissingError(
            f"the hub's {file.name} does not have the expected SHA-256 ({file.sha256})"
        )
    partial_path = directory / f"{file.name}.{uuid.uuid4().hex}.partial"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        partial_path.write_bytes(content)
        partial_path.replace(directory / file.name)
    except OSError as error:
        with suppress(OSError):
            partial_path.unlink()
        message = f"{file.name} could not be saved in the models directory ({error.strerror})"
        raise ModelsMissingError(message) from error
