"""Creates or updates one person per row. A row that is already applied changes nothing."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from faceroll.client import errors
from faceroll.client.client import Client, FaceChoice
from faceroll.client.results import ListedPerson
from faceroll.names import build_match_key
from faceroll.transfer.face_comparison import is_same_face
from faceroll.transfer.outcomes import enroll_photo, format_skip_reason, map_concurrently
from faceroll.transfer.spreadsheet.photos import NO_PHOTO_REASON, match_photos
from faceroll.transfer.spreadsheet.reader import PersonRow, Spreadsheet

RowState = Literal["added", "updated", "unchanged", "skipped", "ready"]  # "ready" in a dry run

# Any other error would recur for every row, so it ends the import.
ROW_ERRORS = (
    errors.BadPhoto,
    errors.InvalidName,
    errors.NameTaken,
    errors.AmbiguousName,
    errors.ExternalIdTaken,
    errors.ConsentRequired,
    errors.PersonNotFound,
)
NAME_TAKEN_REASON = (
    "a person without an id has this name, and the photo does not match them; "
    "give them an id with `faceroll people update NAME --external-id ID`"
)


@dataclass
class RowOutcome:
    row: PersonRow
    state: RowState = "skipped"
    photo: Path | None = None
    problem: str | None = None  # why the row or its photo was left out
    warnings: list[str] = field(default_factory=list)


def check_row(spreadsheet: Spreadsheet, row: PersonRow) -> str | None:
    """Return why `row` must be skipped, whatever is enrolled."""
    if not row.name:
        return "no name"
    if row.external_id is None and spreadsheet.list_headings("id"):
        return "no id"
    if row.expires_at and row.expires_at <= datetime.now(UTC):
        return "the expiry has passed; `faceroll people delete` erases an enrolled person"
    return None


class SpreadsheetImporter:
    def __init__(
        self, client: Client, spreadsheet: Spreadsheet, photo_directory: Path, face: FaceChoice
    ) -> None:
        self._client = client
        self._spreadsheet = spreadsheet
        self._face = face
        self._people_by_id: dict[str, ListedPerson] = {}
        self._people_by_name: dict[str, list[ListedPerson]] = defaultdict(list)
        for person in client.people():
            self._people_by_name[build_match_key(person["name"])].append(person)
            if person["external_id"]:
                self._people_by_id[person["external_id"]] = person
        listed_ids = {row.external_id for row in spreadsheet.rows} - {None}
        unlisted = {
            i: p for i, p in self._people_by_id.items() if listed_ids and i not in listed_ids
        }
        self._unlisted_ids = {_build_id_key(external_id): external_id for external_id in unlisted}
        other_names = [person["name"] for person in unlisted.values()]
        self.photos = match_photos(spreadsheet.rows, photo_directory, other_names)

    def import_rows(self, thread_count: int) -> Iterator[RowOutcome]:
        """Rows with one name run on one thread, since each changes what the others may do."""
        groups = defaultdict(list)
        for row in self._spreadsheet.rows:
            groups[build_match_key(row.name)].append(row)
        return chain.from_iterable(
            map_concurrently(self._import_group, groups.values(), thread_count)
        )

    def _import_group(self, rows: list[PersonRow]) -> list[RowOutcome]:
        outcomes = [self._import_row(row) for row in rows]
        if all(outcome.state != "updated" for outcome in outcomes):
            return outcomes
        # A later row may have adopted the person who blocked an earlier one.
        return [self._import_row(o.row) if o.problem == NAME_TAKEN_REASON else o for o in outcomes]

    def _import_row(self, row: PersonRow) -> RowOutcome:
        outcome = RowOutcome(row, photo=self.photos.paths.get(row.number))
        try:
            outcome.problem = check_row(self._spreadsheet, row) or self._apply_row(outcome)
        except errors.ConsentRequired:
            outcome.problem = "no consent date, which the collection requires"
        except ROW_ERRORS as error:
            outcome.problem = format_skip_reason(error)
        except OSError as error:
            outcome.problem = f"cannot be read: {error.strerror}"
        return outcome

    def _apply_row(self, outcome: RowOutcome) -> str | None:
        """Record the changes in `outcome`, and return the problem if there is one."""
        row, photo = outcome.row, outcome.photo
        same_name = self._people_by_name.get(build_match_key(row.name), [])
        if row.external_id is None:
            if len(same_name) > 1:
                return "several enrolled people have this name; add an id column"
            if same_name:
                return self._update_person(same_name[0], outcome)
        elif person := self._people_by_id.get(row.external_id):
            return self._update_person(person, outcome)
        elif similar_id := self._unlisted_ids.get(_build_id_key(row.external_id)):
            return f"the enrolled id {similar_id} differs only in leading zeros or letter case"
        if photo is None:
            return self.photos.problems[row.number]
        if person := next((p for p in same_name if p["external_id"] is None), None):
            if not self._verify_photo(photo, person):
                return NAME_TAKEN_REASON
            outcome.warnings.append("the id was given to the enrolled person of this name")
            return self._update_person(person, outcome)
        return self._enroll_photo(
            outcome,
            "added",
            external_id=row.external_id,
            metadata=row.metadata or None,
            consent=row.consent_time and {"given_at": row.consent_time},
            expires_at=row.expires_at,
        )

    def _enroll_photo(self, outcome: RowOutcome, state: RowState, **attributes: Any) -> str | None:
        """Set `state` on success, or return the problem."""
        source = str(outcome.photo)
        result = enroll_photo(
            self._client, outcome.row.name, source, source, self._face, **attributes
        )
        if result.state == "skipped":
            return result.messages[0]
        outcome.state = state
        outcome.warnings += result.messages
        return None

    def _update_person(self, person: ListedPerson, outcome: RowOutcome) -> str | None:
        row, photo = outcome.row, outcome.photo
        new_photo = photo if photo and not self._has_photo(person, photo) else None
        if build_match_key(row.name) != build_match_key(person["name"]):
            # A reused or mistyped id must not put one person's face under another's name.
            if new_photo and person["sample_count"] and not self._verify_photo(new_photo, person):
                return f"the id belongs to {person['name']}, and the photo does not match them"
            outcome.warnings.append(f"renamed from {person['name']}")
        if changes := self._compute_changes(person, outcome):
            self._client.update_person(person["id"], **changes)
            person["external_id"] = row.external_id or person["external_id"]
        outcome.state = "updated" if changes else "unchanged"
        if new_photo:
            return self._enroll_photo(outcome, "updated", external_id=person["external_id"])
        problem = self.photos.problems.get(row.number)
        if problem == NO_PHOTO_REASON and person["sample_count"]:
            outcome.warnings.append(f"{NO_PHOTO_REASON}; the enrolled photos were kept")
            return None
        return problem

    def _compute_changes(self, person: ListedPerson, outcome: RowOutcome) -> dict[str, Any]:
        row = outcome.row
        changes: dict[str, Any] = {}
        if row.name != person["name"]:
            changes["name"] = row.name
        if row.external_id and row.external_id != person["external_id"]:
            changes["external_id"] = row.external_id

        metadata = {} if person["metadata"] is None else person["metadata"]
        if isinstance(metadata, dict):
            headings = self._spreadsheet.list_headings("metadata")
            merged = {key: metadata[key] for key in metadata if key not in headings} | row.metadata
            if merged != metadata:
                changes["metadata"] = merged
        elif row.metadata:
            outcome.warnings.append("the enrolled metadata is not a JSON object, and was kept")

        consent = person["consent"]
        if row.consent_time and not (
            consent and _is_same_time(row.consent_time, consent["given_at"])
        ):
            changes["consent"] = {**(consent or {}), "given_at": row.consent_time}
        elif consent and not row.consent_time and self._spreadsheet.list_headings("consent"):
            outcome.warnings.append("no consent date; the recorded consent was kept")

        expires_at = person["expires_at"] and datetime.fromisoformat(person["expires_at"])
        if self._spreadsheet.list_headings("expiry") and row.expires_at != expires_at:
            changes["expires_at"] = row.expires_at
        return changes

    def _has_photo(self, person: ListedPerson, photo: Path) -> bool:
        with photo.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        samples = self._client.person(person["id"])["samples"] if person["sample_count"] else []
        return any(sample["source_hash"] == digest for sample in samples)

    def _verify_photo(self, photo: Path, person: ListedPerson) -> bool:
        if not person["sample_count"]:
            return False
        external_id = person["external_id"]
        verification = self._client.verify(
            photo,
            person=None if external_id else person["name"],
            external_id=external_id,
            face=self._face,
        )
        return is_same_face(verification)


def _build_id_key(external_id: str) -> str:
    return external_id.lstrip("0").casefold()


def _is_same_time(row_time: datetime, recorded_text: str) -> bool:
    """A date without a time equals any time on that day."""
    recorded = datetime.fromisoformat(recorded_text)
    return row_time == recorded or (
        row_time.time() == time() and row_time.date() == recorded.date()
    )
