"""Bulk enrollment, with one `Outcome` per photo."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from faceroll.client import errors
from faceroll.client.client import Client, FaceChoice, Photo


@dataclass(frozen=True)
class Outcome:
    source: str
    state: Literal["added", "duplicate", "skipped"]
    person_name: str | None = None
    messages: list[str] = field(default_factory=list)  # the skip reason, or enrollment warnings
    person_id: str | None = None  # distinguishes people who share a name

    @classmethod
    def from_skip(cls, source: object, reason: str) -> Self:
        return cls(str(source), "skipped", messages=[reason])


def enroll_photo(
    client: Client, name: str, source: str, photo: Photo, face: FaceChoice, **attributes: Any
) -> Outcome:
    """Skip a rejected photo or name. Other errors would recur for every photo, so they raise.

    `attributes` are keyword arguments of `Client.enroll`, such as `external_id`.
    """
    try:
        enrollment = client.enroll(name, photo, face=face, **attributes)
    except (errors.BadPhoto, errors.InvalidName, errors.AmbiguousName) as error:
        return Outcome.from_skip(source, format_skip_reason(error))
    except OSError as error:
        return Outcome.from_skip(source, f"cannot be read: {error.strerror}")
    [sample] = enrollment["samples"]
    person = enrollment["person"]
    if sample["duplicate"]:
        return Outcome(source, "duplicate", person["name"], person_id=person["id"])
    warnings = list(sample["quality"]["advice"])
    if candidate := sample["looks_like"]:
        warnings.append(f"looks like {candidate['person']['name']}")
    if sample["unlike_person"]:
        warnings.append("unlike this person's other photos")
    return Outcome(source, "added", person["name"], warnings, person["id"])


def format_skip_reason(error: errors.ApiError) -> str:
    """Reword the common errors, whose `detail` names API fields instead of command-line flags."""
    match error:
        case errors.AlreadyEnrolled():
            return f"already enrolled as {error.problem['person']['name']}"
        case errors.SeveralFaces():
            return "several faces; choose with --face center or --face largest"
        case errors.PersonErased():
            return "erased since the export; --restore-erased brings the person back"
        case errors.NoFace():
            return "no face found"
        case errors.UnreadableImage():
            return f"unreadable image: {error.detail}"
        case _:
            return error.detail


def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Yield results in the order of `items`. An exception or Ctrl-C cancels the pending calls."""
    with ThreadPoolExecutor(thread_count) as executor:
        try:
            yield from executor.map(function, items)
        finally:
            executor.shutdown(cancel_futures=True)
