"""The benchmark modules import, and the open-set protocol gives known values."""

import io
from importlib import import_module
from math import isnan
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.forms import EXIF_TRANSFORMS, encode_with_orientation
from benchmarks.harness import Resources
from benchmarks.protocol import (
    ProbeResult,
    Rates,
    SplitSizes,
    compute_rates,
    corrupt_labels,
    create_grouped_split,
    create_split,
    partition_photos,
)

ROOT_DIRECTORY = Path(__file__).parents[1]
MODULE_NAMES = sorted(
    ".".join(path.relative_to(ROOT_DIRECTORY).with_suffix("").parts).removesuffix(".__init__")
    for path in (ROOT_DIRECTORY / "benchmarks").rglob("*.py")
)


def create_dataset(**photo_counts):
    """Return a data set whose file names are the person's name and an index."""
    return {
        name: [Path(name, f"{name}{index}") for index in range(count)]
        for name, count in photo_counts.items()
    }


def list_file_names(split):
    gallery_photos = [photo for _, photo in split.gallery]
    return [
        " ".join(photo.name for photo in photos)
        for photos in (gallery_photos, split.mated_probes, split.impostor_probes)
    ]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_module_imports(module_name):
    import_module(module_name)


def test_dataset_is_sorted_and_omits_hidden_files(tmp_path):
    for name in ("b/2.jpg", "b/1.jpg", "b/.DS_Store", "a/1.jpg", ".cache/1.jpg", "README"):
        (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    dataset = Resources(tmp_path).load_dataset("set")
    file_names = [(name, [photo.name for photo in photos]) for name, photos in dataset.items()]
    assert file_names == [("a", ["1.jpg"]), ("b", ["1.jpg", "2.jpg"])]
    with pytest.raises(SystemExit, match="lfw does not exist"):
        Resources(tmp_path).load_dataset("lfw")


def test_partition_applies_every_limit():
    dataset = create_dataset(a=5, b=2, c=3, d=4, e=4)
    sizes = SplitSizes(shot_count=2, max_people=2, max_probes_per_person=2, max_impostor_probes=5)
    split = partition_photos(dataset.values(), sizes)
    assert list_file_names(split) == ["a0 a1 c0 c1", "a2 a3 c2", "b0 b1 d0 d1 e0"]
    assert [name for name, _ in split.gallery] == ["a", "a", "c", "c"]


def test_seeded_splits_are_stable():
    """The figures in the docs depend on the order of the random draws."""
    dataset, sizes = create_dataset(a=3, b=1, c=4, d=2, e=3), SplitSizes(1, 2, 2, 4)
    assert list_file_names(create_split(dataset, sizes, seed=0)) == [
        "c0 a0",
        "c2 c1 a2 a1",
        "b0 e1 e0 d1",
    ]
    assert list_file_names(create_grouped_split(dataset, sizes, seed=0)) == [
        "a1 c3",
        "a2 a0 c1 c2",
        "b0 e2 e0 d1",
    ]


def test_pattern_selects_file_names():
    split = create_split(create_dataset(a=4, b=2), SplitSizes(), seed=0, pattern="[13]$")
    gallery, mated_probes, impostor_probes = list_file_names(split)
    assert {gallery, mated_probes} == {"a1", "a3"}
    assert impostor_probes == "b1"


def test_background_people_are_enrolled_and_never_probed():
    dataset, background = create_dataset(a=2, b=1), create_dataset(b=3, x=3, y=3)
    split = create_split(dataset, SplitSizes(), 0, background=background, background_count=2)
    assert sorted(name for name, _ in split.gallery) == ["a", "x", "y"]
    assert [photo.parent.name for photo in split.mated_probes + split.impostor_probes] == ["a", "b"]
    with pytest.raises(ValueError, match="background_count is 3, but only 2"):
        create_split(dataset, SplitSizes(), 0, background=background, background_count=3)


def test_label_corruption_reports_the_affected_people():
    dataset = create_dataset(**dict.fromkeys("abcdefghij", 4))
    split, affected_names = corrupt_labels(
        partition_photos(dataset.values(), SplitSizes(3)), fraction=0.1, seed=0
    )
    assert [name for name, _ in split.gallery[:3]] == ["a duplicate", "a duplicate", "a"]
    mislabeled = [
        (name, photo.parent.name) for name, photo in split.gallery[3:] if name != photo.parent.name
    ]
    assert len(mislabeled) == 3
    assert affected_names == {"a"}.union(*mislabeled)


def test_rates_have_known_values():
    photo = Path("a/a0")
    mated = [
        *[ProbeResult(photo, "a", 300, is_match=True)] * 4,
        ProbeResult(photo, "a", 197.5, is_match=False),  # above the threshold at 1% FPIR
        *[ProbeResult(photo, "a", 197, is_match=False)] * 2,  # equal to it
        ProbeResult(photo, "b", 300, is_match=True),
        ProbeResult(photo, "b", 100, is_match=False),
        ProbeResult(photo),  # no face detected
    ]
    impostors = [ProbeResult(Path("z/z0"), "a", score, score >= 197) for score in range(200)]
    assert compute_rates(mated, impostors) == pytest.approx(
        Rates(rank1=0.7, tpir_at_1pct_fpir=0.5, tpir=0.4, misidentification_rate=0.1, fpir=0.015)
    )


def test_fpir_is_undefined_without_impostors():
    rates = compute_rates([ProbeResult(Path("a/a0"), "a", 1, is_match=True)], [])
    assert rates.tpir == 1
    assert isnan(rates.fpir)


@pytest.mark.parametrize("orientation", EXIF_TRANSFORMS)
def test_exif_form_displays_upright(orientation):
    pixels = np.kron([[0, 50, 100], [150, 200, 250]], np.ones((8, 8))).astype(np.uint8)
    data = encode_with_orientation(Image.fromarray(pixels), orientation)
    displayed = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    np.testing.assert_allclose(np.array(displayed, int), pixels, atol=3)
