import json

import pytest
from typer.testing import CliRunner

from faceroll.cli.main import app
from faceroll.runtime import model_hub
from faceroll.runtime.embedder_files import load_configured_embedder
from faceroll.settings import Settings
from tests.embedders import write_manifest
from tests.models import require_models_directory
from tests.photos import read_orl_image


@pytest.fixture
def run_models_command(tmp_path):
    def run(*arguments):
        arguments = "models", *arguments, "--data-dir", tmp_path / "data"
        return CliRunner().invoke(app, list(map(str, arguments)))

    return run


def test_list_shows_sizes_and_licenses(run_models_command):
    rows = {line.split()[0]: line for line in run_models_command("list").stdout.splitlines()}
    assert "(selected)" in rows["sface"]
    assert "13.6 MB" in rows["w600k_mbf"]
    assert "Non-commercial" in rows["w600k_mbf"]
    models = json.loads(run_models_command("list", "--json").stdout)
    assert not any(m["selected"] and "commercial" in m["license"] for m in models)


def test_a_non_commercial_model_is_fetched_only_when_named(run_models_command, monkeypatch):
    directory, requested_names = require_models_directory(), []

    def download_content(file, _deadline):
        requested_names.append(file.name)
        is_default = file.repository.startswith("opencv/")
        return (directory / file.name).read_bytes() if is_default else b"other content"

    monkeypatch.setattr(model_hub, "download_content", download_content)
    assert run_models_command("fetch").exit_code == 0
    assert "w600k_mbf.onnx" not in requested_names
    result = run_models_command("fetch", "w600k_mbf")
    assert result.exit_code == 1
    assert "Non-commercial" in result.stderr
    assert "the hub's w600k_mbf.onnx does not have the expected SHA-256" in result.stderr


def test_calibrate_needs_30_people_and_replaces_the_prior(run_models_command, tmp_path):
    manifest, photos = write_manifest(tmp_path), tmp_path / "photos"
    options = "--embedder", manifest, "--models-dir", require_models_directory()

    def add_people(people):
        for person in people:
            (photos / f"p{person}").mkdir(parents=True)
            (photos / f"p{person}/1.pgm").write_bytes(read_orl_image(person, 1))

    add_people(range(1, 6))
    assert "at least 30 people" in run_models_command("calibrate", photos, *options).stderr
    add_people(range(6, 33))
    result = run_models_command("calibrate", photos, *options)
    assert result.exit_code == 0, result.output
    embedder = load_configured_embedder(Settings(embedder=str(manifest), data_dir=tmp_path))
    assert embedder.notice is None
    assert len(embedder.spec.statistics.center) == 96
