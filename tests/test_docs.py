"""Runs the examples of the README and the docs, as they are written."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.models import get_profile_settings
from tests.pictures import open_orl_image
from tests.service import build_environment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# They need Docker or a database server, or would run these tests again.
SKIPPED_LINE_PATTERN = re.compile(r"docker |postgresql://|pytest|\.ci/run")
UV = 'uv() { shift; "$@"; }\n'  # the tests already run in uv's environment


def list_examples(page):
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M):
        lines = [line for line in block.splitlines() if not SKIPPED_LINE_PATTERN.search(line)]
        if code := "\n".join(line for line in lines if "faceroll serve" not in line):
            yield language, code


pytestmark = pytest.mark.xdist_group("docs")  # the pages share one server, in a fixed order


@pytest.fixture(scope="module")
def user_environment(tmp_path_factory):
    """A new user's directory, and the link that the README's first command prints in a terminal."""
    directory = tmp_path_factory.mktemp("user")
    open_orl_image(1, 1).save(directory / "ada.jpg")
    open_orl_image(1, 1).resize((180, 220)).save(directory / "door.jpg")
    for person in range(2, 10):
        (directory / "staff" / f"p{person}").mkdir(parents=True)
        for shot in range(1, 8):
            open_orl_image(person, shot).save(directory / "staff" / f"p{person}" / f"{shot}.png")
    variables = build_environment(data_dir=directory / "data", port=0, **get_profile_settings())
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
    command = re.search(r"^uv run (faceroll serve)", PAGES[0].read_text(), re.M)[1].split()
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, env=variables, stdout=terminal) as server:
        os.close(terminal)
        try:
            with open(screen) as output:  # noqa: PTH123
                link = next(line for line in output if "Console" in line).split()[-1]
                yield directory, variables, link
        finally:
            server.kill()


def test_the_first_start_prints_a_link_that_signs_in(user_environment):
    url, key = user_environment[2].split("#key=")
    assert httpx2.get(url + "v1/key", headers={"X-API-Key": key}).json()["role"] == "admin"


@pytest.mark.parametrize("page", [p for p in PAGES if any(list_examples(p))], ids=lambda p: p.name)
def test_the_examples_run(user_environment, page):
    directory, variables, link = user_environment
    for language, code in list_examples(page):
        code = code.replace("http://127.0.0.1:8000/", link.partition("#")[0])
        strict = UV + 'curl() { command curl -sS --fail-with-body "$@"; }\n' + code
        command = ["bash", "-ec", strict] if language == "sh" else [sys.executable, "-c", code]
        result = subprocess.run(
            command, cwd=directory, env=variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        if "identify" in code:
            assert "Ada" in result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [heading.replace(" ", "-") for heading in headings]
