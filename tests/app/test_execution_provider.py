import sys
import threading

import pytest
from pydantic import ValidationError

from faceroll.runtime import model_store
from faceroll.settings import Settings
from faceroll_core.execution_providers import WEBGPU, ExecutionProviderError
from faceroll_core.model_registry import YUNET
from tests.models import require_models_directory
from tests.service import run_cli, wait_until


def raise_provider_error(_):
    raise ExecutionProviderError(WEBGPU, "failed to load the embedding model (/private/path)")


def test_unknown_provider_is_rejected():
    with pytest.raises(ValidationError, match="must be one of cpu, cuda, openvino, coreml, webgpu"):
        Settings(execution_provider="gpu")


def test_serve_exits_if_the_provider_is_missing(tmp_path):
    name = "cuda" if sys.platform == "darwin" else "coreml"
    result = run_cli("serve", data_dir=tmp_path, port=0, execution_provider=name)
    assert result.returncode == 1
    assert result.stderr.startswith(f"faceroll: the {name} execution provider is not in")
    assert f"--extra {name}" in result.stderr


def test_load_failure_at_start_is_raised():
    settings = Settings(models_dir=require_models_directory())
    downloader = model_store.ModelDownloader(settings, [YUNET], raise_provider_error)
    with pytest.raises(ExecutionProviderError):
        downloader.start()


def test_load_failure_after_a_download_fails_readiness(tmp_path, monkeypatch):
    def fetch_models(*_):
        assert has_started.wait(60)
        return []

    has_started = threading.Event()
    monkeypatch.setattr(model_store, "fetch_models", fetch_models)
    monkeypatch.setattr(model_store, "STARTUP_TIMEOUT_S", 0)
    settings = Settings(data_dir=tmp_path, models_dir=None)
    downloader = model_store.ModelDownloader(settings, [YUNET], raise_provider_error)
    downloader.start()
    has_started.set()
    wait_until(lambda: "`webgpu` extra" in downloader.last_error)
    assert downloader.has_damaged_file
    assert "/private/path" not in downloader.last_error
