"""Finds each row's photo in a directory. A match that is not unique is reported, not guessed."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import regex

from faceroll.names import build_match_key, build_search_key
from faceroll.transfer.directories import IGNORED_FILE_REASON, SkippedFile, iter_photo_paths
from faceroll.transfer.spreadsheet.reader import PersonRow

NO_PHOTO_REASON = "no photo found"


@dataclass(frozen=True)
class PhotoMatches:
    paths: dict[int, Path]  # by row number
    problems: dict[int, str]  # for each of the other rows
    unused: list[SkippedFile]


def match_photos(
    rows: Sequence[PersonRow], directory: Path, other_names: Iterable[str] = ()
) -> PhotoMatches:
    """`other_names` are those of enrolled people whom `rows` do not list."""
    entries = list(iter_photo_paths(directory))
    photos = [entry for entry in entries if isinstance(entry, Path)]
    index = _PhotoIndex(directory, photos)
    name_counts = Counter(map(build_name_key, [*(row.name for row in rows), *other_names]))
    paths, problems = {}, {}
    candidate_paths: set[Path] = set()
    for row in rows:
        if row.photo and not index.contains(row.photo):
            problems[row.number] = "the photo's path is outside the --photos directory"
            continue
        candidates = index.find_by_path(row.photo) if row.photo else index.find_by_id(row)
        is_name_shared = False
        if not candidates and not row.photo:
            candidates = index.find_by_name(row.name)
            is_name_shared = name_counts[build_name_key(row.name)] > 1
        candidate_paths.update(candidates)
        if not candidates:
            problems[row.number] = NO_PHOTO_REASON
        elif is_name_shared:
            problems[row.number] = "another person has this name; name the photo by the id"
        elif len(candidates) > 1:
            file_names = ", ".join(str(path.relative_to(directory)) for path in candidates[:5])
            problems[row.number] = f"several photos match: {file_names}"
        else:
            paths[row.number] = candidates[0]
    row_counts = Counter(paths.values())
    problems |= {n: "another row has the same photo" for n in paths if row_counts[paths[n]] > 1}
    paths = {number: path for number, path in paths.items() if number not in problems}
    unused = [
        SkippedFile(path, "an ambiguous match" if path in candidate_paths else "matches no row")
        for path in photos
        if row_counts[path] != 1
    ]
    unused += [e for e in entries if isinstance(e, SkippedFile) and e.reason != IGNORED_FILE_REASON]
    return PhotoMatches(paths, problems, unused)


class _PhotoIndex:
    """Looks up listed files only, so that no cell's text is ever opened as a path."""

    def __init__(self, directory: Path, photos: list[Path]) -> None:
        self._directory = directory.resolve()
        self._by_path: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in photos:
            relative_path = path.relative_to(directory)
            stem_path = relative_path.with_name(path.stem)
            texts = (relative_path.as_posix(), stem_path.as_posix(), path.name, path.stem)
            for key in set(map(build_match_key, texts)):
                self._by_path[key].append(path)
            self._by_stem[build_match_key(path.stem)].append(path)
            self._by_name[build_name_key(path.stem)].append(path)

    def contains(self, text: str) -> bool:
        if "\0" in text or "://" in text:
            return False
        if PureWindowsPath(text).drive and not Path(text).is_absolute():
            return False
        return (self._directory / _normalize_path(text)).resolve().is_relative_to(self._directory)

    def find_by_path(self, text: str) -> list[Path]:
        path = Path(_normalize_path(text))
        if path.is_absolute():
            path = path.resolve().relative_to(self._directory)
        # The cell may also start with the directory's own name, as in photos/E1042.jpg.
        key = build_match_key(path.as_posix())
        short_key = key.removeprefix(build_match_key(self._directory.name) + "/")
        return self._by_path.get(key) or self._by_path.get(short_key, [])

    def find_by_id(self, row: PersonRow) -> list[Path]:
        """Match `E1042.jpg`, or else `E1042 Maria Garcia.jpg`."""
        if row.external_id is None:
            return []
        paths = self._by_stem.get(build_match_key(row.external_id))
        return paths or self.find_by_name(f"{row.external_id} {row.name}")

    def find_by_name(self, name: str) -> list[Path]:
        return self._by_name.get(key, []) if (key := build_name_key(name)) else []


def _normalize_path(text: str) -> str:
    return posixpath.normpath(text.replace("\\", "/"))


def build_name_key(name: str) -> str:
    """Ignore letter case, accents, separators and word order: `garcia_jose` is José García."""
    words = regex.findall(r"[\p{L}\p{M}\p{N}]+", build_search_key(name).replace("'", ""))
    return " ".join(sorted(words))
