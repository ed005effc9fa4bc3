import io
import json
import re
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

from faceroll.cli.evaluate.command import METHOD_HELP
from faceroll.cli.main import app
from faceroll_core.evaluation.methods import METHODS
from faceroll_core.model_registry import DEFAULT_PROFILE, FALLBACK_PROFILE, PROFILES
from tests.photos import read_orl_image, require_shared_path


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    """Nine people with six photos of mixed sizes, one with a single photo, and a corrupt file."""
    root = tmp_path_factory.mktemp("faces")
    for person in range(1, 10):
        (root / f"p{person}").mkdir()
        for shot in range(1, 7):
            photo = Image.open(io.BytesIO(read_orl_image(person, shot)))
            photo.resize((92 + 23 * shot, 112 + 28 * shot)).save(root / f"p{person}/{shot}.PNG")
    (root / "single.pgm").write_bytes(read_orl_image(20, 1))
    (root / "p1/\x1b[31mcorrupt.jpg").write_bytes(b"invalid data")
    return root


def run_evaluate(*arguments):
    options = ["--train", "3", "--repeats", "2"]
    return CliRunner().invoke(app, ["evaluate", *options, *map(str, arguments)])


def test_json_contains_metrics_and_skipped_files(photo_directory):
    result = run_evaluate(photo_directory, "--method", "it2flda", "--features", "pixels", "--json")
    report = json.loads(result.stdout)
    splits = report["figures"]["accuracy"]["splits"]
    assert report["mean"] == pytest.approx(sum(splits) / 2, abs=1e-6) and report["mean"] > 0.85
    assert report["std"] == pytest.approx(abs(splits[0] - splits[1]) / 2**0.5, abs=1e-6)
    assert (report["people"], report["photos"], len(report["skipped"])) == (9, 54, 2)
    assert "fewer than 4" in result.stderr and "unreadable image" in result.stderr
    assert "\x1b" not in result.stderr


def test_table_is_printed_and_plot_is_saved(photo_directory, tmp_path):
    result = run_evaluate(photo_directory, "--plot", tmp_path / "splits.png")
    assert re.search(r"Accuracy .* \d+\.\d\d%", result.stdout)
    assert Image.open(tmp_path / "splits.png").width == 800


@pytest.mark.parametrize("profile", PROFILES)
def test_open_set_rates_depend_on_target_fpir(photo_directory, profile):
    needs_models = PROFILES[profile].model_files
    model_options = ["--models-dir", require_shared_path("models")] if needs_models else []
    options = [photo_directory, "--open-set", "--json", "--profile", profile, *model_options]
    report = json.loads(run_evaluate(*options).stdout)
    means = {name: metric["mean"] for name, metric in report["figures"].items()}
    assert list(means) == ["named_right", "named_wrong", "not_named", "rank1", "strangers_named"]
    assert (report["profile"], report["people"], report["enrolled"]) == (profile, 10, 7)
    assert report["mean"] == means["named_right"] > 0.5 and means["strangers_named"] < 0.1
    assert means["named_right"] + means["named_wrong"] + means["not_named"] == pytest.approx(
        1, 1e-4
    )
    assert (
        json.loads(run_evaluate(*options, "--false-match-rate", 1e-30).stdout)["mean"]
        < report["mean"]
    )


def test_auto_profile_falls_back_without_model_files(photo_directory, tmp_path):
    options = ["--open-set", "--json", "--profile", "auto", "--models-dir", tmp_path]
    result = run_evaluate(photo_directory, *options)
    assert json.loads(result.stdout)["profile"] == FALLBACK_PROFILE.name
    assert "faceroll models fetch" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--method svm", "--method must be one of iknda"),
        ("--features lbp", "--features must be one of pixels, gom"),
        ("--train 6 --features pixels", "lower --train"),
        ("--open-set --method lda", "takes no --method"),
        (f"--profile {DEFAULT_PROFILE.name}", "require --open-set"),
        ("--open-set --false-match-rate 0", "between 0 and 1"),
        (
            f"--open-set --profile {DEFAULT_PROFILE.name} --models-dir nowhere",
            "faceroll models fetch",
        ),
        ("--plot figure.docx", ".png"),
        ("--plot nowhere/figure.png", "'nowhere' does not exist"),
    ],
)
def test_invalid_options_report_their_cause(photo_directory, options, expected_message):
    result = run_evaluate(photo_directory, *options.split())
    assert result.exit_code and expected_message in result.stderr and not result.stdout


def test_missing_or_empty_directory_is_reported(tmp_path):
    assert "No such file" in run_evaluate(tmp_path / "nothing").stderr
    assert "PERSON/PHOTO" in run_evaluate(tmp_path).stderr


def test_plot_without_matplotlib_names_the_extra(photo_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = run_evaluate(photo_directory, "--plot", "figure.png")
    assert result.exit_code == 2 and "faceroll[plot]" in result.stderr


def test_help_lists_every_method():
    assert set(METHODS) <= set(re.findall(r"\w+", METHOD_HELP))
