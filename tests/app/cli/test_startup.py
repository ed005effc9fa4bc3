import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
import typer
from typer.main import get_command

from faceroll.cli.parameters import add_conversion_fast_path
from tests.photos import read_orl_image
from tests.service import ADMIN_KEY, build_environment

HEAVY_MODULES = {
    *("numpy", "scipy", "numba", "cv2", "PIL", "av", "onnxruntime"),
    *("sqlalchemy", "fastapi", "pydantic", "rich", "asyncio"),
}
SCRIPT = """
import atexit, sys
from faceroll.cli.main import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def list_imported_modules(*arguments, **settings):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, *map(str, arguments)],
        env=build_environment(**settings),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return set(result.stderr.split())


def test_common_commands_import_no_heavy_module(live_collection, tmp_path):
    (photo := tmp_path / "face.pgm").write_bytes(read_orl_image(1, 1))
    options = "--collection", live_collection.collection, "--url", live_collection.url
    for arguments, expected_module, unexpected_modules in [
        (("enroll", "Ada", photo), "transfer", {"faceroll.cli.recognition"}),
        (("identify", photo), "recognition", {"faceroll.cli.transfer", "regex"}),
        (("verify", photo, "--person", "Ada"), "recognition", {"faceroll.cli.people", "regex"}),
        (("people",), "people", {"faceroll.cli.server", "regex"}),
    ]:
        modules = list_imported_modules(*arguments, *options, key=ADMIN_KEY)
        assert f"faceroll.cli.{expected_module}" in modules
        assert not modules & (HEAVY_MODULES | unexpected_modules), arguments


def test_help_imports_no_heavy_module():
    assert not list_imported_modules("--help") & (HEAVY_MODULES | {"httpx2"})


def return_arguments(
    paths: Annotated[list[Path], typer.Argument(exists=True)],
    file: Annotated[Path | None, typer.Option(exists=True, dir_okay=False)] = None,
    directory: Annotated[Path | None, typer.Option(file_okay=False, resolve_path=True)] = None,
    count: Annotated[int, typer.Option(min=1)] = 4,
    text: str | None = None,
    code: Annotated[str, typer.Option(max_length=2)] = "",
):
    return paths, file, directory, count, text, code


@pytest.mark.parametrize(
    "arguments",
    [
        *("", "a", "a .", "a missing", "a --file a", "a --file .", "a --file missing"),
        *("a --directory .", "a --directory a", "a --count 0", "a --count 4", "a --count x"),
        *("a --text 1", "a --text=", "a --code ab", "a --code abc"),
    ],
)
def test_conversion_fast_path_equals_typer(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a").touch()
    app = typer.Typer(add_completion=False)
    app.command()(return_arguments)

    def parse_arguments(command):
        try:
            return command.main(arguments.split(), standalone_mode=False)
        except typer.BadParameter as error:
            return error.format_message()

    add_conversion_fast_path(fast_command := get_command(app))
    assert parse_arguments(fast_command) == parse_arguments(get_command(app))
