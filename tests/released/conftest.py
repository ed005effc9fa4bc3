"""Fixtures written by the release at commit 053fda3."""

import json
import shutil

import pytest

from tests.photos import require_shared_path


@pytest.fixture(scope="module")
def release_directory():
    return require_shared_path("data/released/053fda3")


@pytest.fixture(scope="module")
def expected(release_directory):
    return json.loads((release_directory / "expected.json").read_text())


@pytest.fixture
def released_data_directory(release_directory, tmp_path):
    """A writable copy of the released database."""
    (data_directory := tmp_path / "data").mkdir()
    shutil.copyfile(release_directory / "faceroll.db", data_directory / "faceroll.db")
    return data_directory
