"""`identify --annotate`: draws bounding boxes and names on copies of the photos."""

from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from PIL import ExifTags, Image, ImageDraw, ImageFont

from faceroll.cli.common import is_video_file
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import format_decision
from faceroll.client.results import Box, Face, Track
from faceroll.transfer.directories import VIDEO_SUFFIXES
from faceroll_core.imaging.decoding import decode_image

MAX_PIXELS = 2**28
OUTPUT_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
VIDEO_OUTPUT_SUFFIXES = (".mp4", ".mov", ".mkv")
COLOR_BY_DECISION = {"match": "#15803d", "uncertain": "#b45309", "unknown": "#475569"}
# Identifies a file as an annotated copy, which may be overwritten.
EXIF_MARKER: dict[int, str] = {ExifTags.Base.Software: "faceroll"}
# Pillow's default font lacks accented characters.
FONT_FILES = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")


def assign_output_paths(photos: list[Path], destination: Path) -> dict[Path, Path]:
    """Map each photo or video to a distinct output path that is not one of `photos`."""
    input_paths = {photo.resolve() for photo in photos}
    suffix = destination.suffix.lower()
    if suffix in (*OUTPUT_SUFFIXES, *VIDEO_SUFFIXES) and not destination.is_dir():
        if (
            len(input_paths) > 1
            or destination.resolve() in input_paths
            or not _can_overwrite(destination)
        ):
            exit_with_error(
                "--annotate must be a new file for one photo, or a directory for several; "
                f"got {str(destination)!r}",
                ExitCode.USAGE,
            )
        suffixes = VIDEO_OUTPUT_SUFFIXES if is_video_file(photos[0]) else OUTPUT_SUFFIXES
        if suffix not in suffixes:
            exit_with_error(
                f"--annotate must end in one of {', '.join(suffixes)} for {str(photos[0])!r}",
                ExitCode.USAGE,
            )
        return dict.fromkeys(photos, destination)
    destination.mkdir(parents=True, exist_ok=True)
    output_paths = {}
    stem_counts = Counter[str]()
    for photo in photos:
        suffix = ".mp4" if is_video_file(photo) else ".jpg"
        stem_counts[photo.stem.casefold() + suffix] += 1
        count = stem_counts[photo.stem.casefold() + suffix]
        output_path = destination / f"{photo.stem}.named{count if count > 1 else ''}{suffix}"
        if output_path.resolve() in input_paths or not _can_overwrite(output_path):
            exit_with_error(
                f"--annotate would overwrite {str(output_path)!r}. Choose another directory.",
                ExitCode.USAGE,
            )
        output_paths[photo] = output_path
    return output_paths


def write_annotated_copy(photo: Path, faces: list[Face], output_path: Path) -> None:
    image = Image.fromarray(decode_image(photo.read_bytes(), MAX_PIXELS).get_pixels()[..., ::-1])
    for face in faces:
        draw_face(image, face["box"], face)
    exif = Image.Exif()
    exif.update(EXIF_MARKER)
    image.save(output_path, quality=90, exif=exif)


def draw_face(image: Image.Image, box: Box, face: Face | Track) -> None:
    canvas, color = ImageDraw.Draw(image), COLOR_BY_DECISION[face["decision"]]
    font_size = max(12, box["width"] // 6)
    corners = box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]
    canvas.rectangle(corners, outline=color, width=font_size // 6)
    label = face["person"]["name"] if face["person"] else format_decision(face)
    font, padding = _load_font(font_size), font_size // 4
    label_width, label_height = font.getlength(label) + 2 * padding, font_size + 2 * padding
    left = max(0, min(box["x"], image.width - label_width))
    top = max(0, box["y"] - label_height)
    canvas.rectangle((left, top, left + label_width, top + label_height), fill=color)
    canvas.text((left + padding, top + label_height // 2), label, "white", font, anchor="lm")


def _can_overwrite(path: Path) -> bool:
    """Allow only a new file or an annotated copy, so `--annotate *.jpg` cannot destroy a photo."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        from faceroll.cli.video.annotation import is_annotated_video

        return not path.exists(follow_symlinks=False) or is_annotated_video(path)
    try:
        with Image.open(path) as image:
            return dict(image.getexif()) == EXIF_MARKER
    except OSError as error:
        return isinstance(error, FileNotFoundError)


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for font_file in FONT_FILES:
        with suppress(OSError):
            return ImageFont.truetype(font_file, size)
    return ImageFont.load_default(size)
