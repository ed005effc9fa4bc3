"""Enrolls the photos of a directory, with a result that is independent of the thread count."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from faceroll.client import errors
from faceroll.client.client import Client, FaceChoice
from faceroll.transfer.directories import NamedPhoto
from faceroll.transfer.face_comparison import FaceComparer
from faceroll.transfer.name_groups import NameGroup, Target, assign_targets, build_name_groups
from faceroll.transfer.outcomes import Outcome, enroll_photo, map_concurrently

ConflictAction = Literal["merge", "separate", "skip"]

CONFLICT_CAUSE = "a similar name has a different face"
CONFLICT_WARNING = (
    f"{CONFLICT_CAUSE}; enrolled as a separate person. --on-conflict merge makes them one"
)
CONFLICT_SKIP_REASON = f"{CONFLICT_CAUSE}; choose with --on-conflict merge or separate"


class ProgressTracker(Protocol):
    def __call__[T](self, items: Iterable[T], description: str, total: int) -> Iterable[T]: ...


class PlannedPhoto(NamedTuple):
    path: Path
    target: Target
    warning: str | None = None


@dataclass(frozen=True)
class DirectoryImporter:
    client: Client
    face: FaceChoice
    thread_count: int
    track_progress: ProgressTracker
    # None keeps different faces separate and warns, unless `ask_user` is set.
    conflict_action: ConflictAction | None = None
    ask_user: Callable[[NameGroup], ConflictAction] | None = None

    def import_photos(self, root: Path, photos: list[NamedPhoto]) -> Iterator[Outcome]:
        # Directories come first, so that `Ada_2.jpg` can be compared with `Ada/`.
        yield from self._enroll_photos(
            [PlannedPhoto(path, Target(name)) for name, path in photos if path.parent != root]
        )
        if not (top_level_paths := [path for _, path in photos if path.parent == root]):
            return
        groups = build_name_groups(top_level_paths, self.client.people())
        assign = partial(assign_targets, comparer=FaceComparer(self.client, self.face))
        pending = map_concurrently(assign, groups, self.thread_count)
        planned_photos = []
        for group in list(self.track_progress(pending, "Comparing faces", len(groups))):
            for item in self._resolve_conflict(group):
                if isinstance(item, Outcome):
                    yield item
                else:
                    planned_photos.append(item)
        yield from self._enroll_photos(sorted(planned_photos, key=lambda photo: photo.path))

    def _resolve_conflict(self, group: NameGroup) -> Iterator[PlannedPhoto | Outcome]:
        action = self.conflict_action
        if action is None and group.has_conflict and self.ask_user:
            action = self.ask_user(group)
        if action == "merge":
            yield from self._merge_group(group)
            return
        for member in group.members:
            for path in member.paths:
                if member.is_disputed and action == "skip":
                    yield Outcome.from_skip(path, CONFLICT_SKIP_REASON)
                else:
                    warning = CONFLICT_WARNING if member.is_disputed and not action else None
                    yield PlannedPhoto(path, member.target, warning)

    def _merge_group(self, group: NameGroup) -> Iterator[PlannedPhoto | Outcome]:
        """Also merge the people whom an earlier import made of the group's files."""
        target = group.select_merged_target()
        survivor = group.find_merge_survivor()
        if survivor and sum(person["name"] == target.name for person in group.people) > 1:
            # Which of the namesakes is meant is unknown, so each face keeps its own match.
            for member in group.members:
                member_target = member.target if member.owner else Target(target.name)
                yield from (PlannedPhoto(path, member_target) for path in member.paths)
            return
        if survivor and survivor["name"] != target.name:
            self.client.update_person(survivor["id"], name=target.name)
        merged_ids = {survivor["id"]} if survivor else set()
        for member in group.members:
            if survivor and member.owner and member.owner["id"] not in merged_ids:
                try:
                    self.client.merge(member.owner["id"], into=survivor["id"])
                except (errors.MetadataConflict, errors.ExternalIdTaken) as error:
                    reason = f"cannot merge into {target.name}: {error.detail}"
                    yield from (Outcome.from_skip(path, reason) for path in member.paths)
                    continue
                merged_ids.add(member.owner["id"])
            yield from (PlannedPhoto(path, target) for path in member.paths)

    def _enroll_photos(self, photos: list[PlannedPhoto]) -> Iterable[Outcome]:
        def iter_outcomes() -> Iterator[Outcome]:
            for batch in _defer_identical_files(photos):
                yield from map_concurrently(self._enroll_photo, batch, self.thread_count)

        return self.track_progress(iter_outcomes(), "Enrolling", len(photos))

    def _enroll_photo(self, photo: PlannedPhoto) -> Outcome:
        path, (name, external_id), warning = photo
        outcome = enroll_photo(
            self.client, name, str(path), path, self.face, external_id=external_id
        )
        if warning and outcome.state == "added":
            return replace(outcome, messages=[*outcome.messages, warning])
        return outcome


def _defer_identical_files(photos: list[PlannedPhoto]) -> tuple[list[PlannedPhoto], ...]:
    """Return first occurrences, then repeats, so that no race decides who gets a shared photo."""
    sizes = [_get_file_size(photo.path) for photo in photos]
    size_counts = Counter(sizes)
    first_photos: dict[object, PlannedPhoto] = {}
    repeats = []
    for photo, size in zip(photos, sizes, strict=True):
        digest = _hash_file(photo.path) if size_counts[size] > 1 else None
        if first_photos.setdefault(digest or photo.path, photo) is not photo:
            repeats.append(photo)
    return list(first_photos.values()), repeats


def _get_file_size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None


def _hash_file(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None  # enroll reports the error
