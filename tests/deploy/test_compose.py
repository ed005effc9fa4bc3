from pathlib import Path

import pytest
import yaml

from faceroll.settings import Settings

COMPOSE_FILE = Path(__file__).parents[2] / "docker-compose.yml"
FIXED_BY_THE_IMAGE = {"host", "port", "data_dir"}


@pytest.mark.parametrize("service", ["faceroll", "replica-1", "replica-2"])
def test_compose_passes_every_setting(service):
    environment = yaml.safe_load(COMPOSE_FILE.read_text())["services"][service]["environment"]
    expected_names = {
        f"FACEROLL_{name.upper()}" for name in Settings.model_fields.keys() - FIXED_BY_THE_IMAGE
    }
    assert {name for name in environment if name.startswith("FACEROLL_")} == expected_names
