"""The published clients, unchanged, each in an environment of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest

from tests.pictures import create_faceless_image, create_group_image, open_orl_image

UV = os.environ.get("UV") or shutil.which("uv")


@pytest.mark.skipif(not UV, reason="needs uv to install the clients")
@pytest.mark.parametrize("script", ["compreface_calls.py", "deepstack_calls.py"])
def test_every_call_works(live_collection, issue_key, tmp_path, script):
    for person in (1, 2, 3):
        for shot in (1, 2):
            open_orl_image(person, shot).save(tmp_path / f"{person}-{shot}.png")
    (tmp_path / "pair.png").write_bytes(create_group_image((1, 1, 1.8), (30, 1, 1.3)))
    (tmp_path / "wall.jpg").write_bytes(create_faceless_image())
    arguments = [
        Path(__file__).with_name("clients") / script,
        str(httpx2.URL(live_collection.url).port),
    ]
    command = [UV, "run", "--quiet", "--script", *arguments, issue_key(live_collection)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
