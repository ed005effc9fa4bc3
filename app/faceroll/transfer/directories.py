"""Lists the photos in a directory tree and assigns each to a person.

A photo at any depth under `PERSON/` belongs to that person. A top-level photo is named by its
file stem, as in `Ada.jpg`. Names that look the same, in any letter case, are one person.
An import also compares the faces of top-level photos with similar names: see `name_groups`.
"""

import re
import stat
from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm", ""),
}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi"}
# Created by file managers, archivers and network drives. Dot-prefixed names are also ignored.
IGNORED_FILE_NAMES = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("icon\r", "__macosx", "lost+found", "@eadir", "#recycle", "#snapshot", "~snapshot"),
    *("@recycle", "@recently-snapshot", "@transcode"),
}
IGNORED_FILE_REASON = "a hidden or system file"
CAMERA_FILE_NAME_PATTERN = re.compile(
    r"((fb_|mv)?img|dsc[fn]?|dji|gopr|pxl|win|(whatsapp )?image|photo( on)?|screen ?shot( from)?"
    r"|signal)[ _-]?\d{4}.*|\d{4}-?\d\d-?\d\d[ _T-]\d\d[.:_-]?\d\d.*",
    re.IGNORECASE,
)


class NamedPhoto(NamedTuple):
    name: str
    path: Path


class SkippedFile(NamedTuple):
    path: Path
    reason: str


class PhotoListing(NamedTuple):
    photos: list[NamedPhoto]
    skipped: list[SkippedFile]


def list_photos(root: Path) -> PhotoListing:
    """List photos in sorted order, following symlinks. Raise OSError only for `root` itself."""
    # Deferred, so that `faceroll identify` does not import `regex`.
    from faceroll.names import build_match_key

    photos: list[NamedPhoto] = []
    skipped: list[SkippedFile] = []
    first_spellings: dict[str, str] = {}
    resolved_root = root.resolve()
    for top_entry in sorted(root.iterdir()):
        # A symlink to the root or an ancestor would assign every photo to one person.
        for entry in _walk_tree(top_entry, {resolved_root, *resolved_root.parents}):
            if isinstance(entry, SkippedFile):
                skipped.append(entry)
            elif _is_linked_to_other_person(entry, top_entry, resolved_root):
                skipped.append(SkippedFile(entry, "a link to another person's photo"))
            elif entry == top_entry and CAMERA_FILE_NAME_PATTERN.fullmatch(entry.stem):
                reason = "a camera's file name; move it into a directory named for the person"
                skipped.append(SkippedFile(entry, reason))
            elif name := _parse_person_name(entry, top_entry):
                spelling = first_spellings.setdefault(build_match_key(name), name)
                photos.append(NamedPhoto(spelling, entry))
            else:
                skipped.append(SkippedFile(entry, "the person's name is invalid"))
    return PhotoListing(photos, skipped)


def iter_photo_paths(
    directory: Path, suffixes: Set[str] = PHOTO_SUFFIXES
) -> Iterator[Path | SkippedFile]:
    """Yield every file under `directory` in sorted order, without assigning people."""
    resolved_directory = directory.resolve()
    visited = {resolved_directory, *resolved_directory.parents}
    for child in sorted(directory.iterdir()):
        yield from _walk_tree(child, visited, suffixes)


def _parse_person_name(photo: Path, top_entry: Path) -> str | None:
    from faceroll.errors import ServiceError
    from faceroll.names import normalize_name
    from faceroll.transfer.file_names import parse_file_name

    raw_name = parse_file_name(photo.stem).original if photo == top_entry else top_entry.name
    try:
        return normalize_name(raw_name)
    except ServiceError:
        return None


def _is_linked_to_other_person(photo: Path, top_entry: Path, root: Path) -> bool:
    """A symlink into a hidden directory, such as git-annex's object store, does not count."""
    if not (target := photo.resolve()).is_relative_to(root):
        return False
    owner = target.relative_to(root).parts[0]
    return owner != top_entry.name and not _is_ignored(owner)


def _is_ignored(file_name: str) -> bool:
    return file_name.startswith(".") or file_name.casefold() in IGNORED_FILE_NAMES


def _walk_tree(
    path: Path, visited: set[Path], suffixes: Set[str] = PHOTO_SUFFIXES
) -> Iterator[Path | SkippedFile]:
    if _is_ignored(path.name):
        yield SkippedFile(path, IGNORED_FILE_REASON)
        return
    try:
        mode = path.stat().st_mode
        children = sorted(path.iterdir()) if stat.S_ISDIR(mode) else None
    except FileNotFoundError:
        yield SkippedFile(path, "a broken link")
        return
    except OSError as error:
        yield SkippedFile(path, f"cannot be read: {error.strerror}")
        return
    if children is None and not (stat.S_ISREG(mode) and path.suffix.lower() in suffixes):
        yield SkippedFile(path, "not a photo")
    elif (resolved_path := path.resolve()) in visited:
        yield SkippedFile(path, "already reached by another path")
    else:
        visited.add(resolved_path)
        if children is None:
            yield path
        for child in children or ():
            yield from _walk_tree(child, visited, suffixes)
