"""Writes the archive, a ZIP file specified in docs/cli.md, from the API's JSON records."""

import base64
import json
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

FORMAT_NAME = "faceroll-archive"
FORMAT_VERSION = 2
PERSON_FIELDS = (
    "id",
    "name",
    "external_id",
    "metadata",
    "consent",
    "expires_at",
    "muted",
    "created_at",
)
MODEL_FIELDS = ("profile", "method", "false_match_rate")


def write_gallery(
    zip_file: zipfile.ZipFile,
    model: Mapping[str, Any],
    samples: Iterable[Mapping[str, Any]],
    people: Iterable[Mapping[str, Any]],
) -> dict[str, Any]:
    """Return the manifest."""
    sample_records = []
    people_by_id: dict[str, Mapping[str, Any]] = {}
    for index, sample in enumerate(samples):
        member, owner = f"chips/{index}.jpg", sample["person"]
        zip_file.writestr(member, base64.b64decode(sample["chip"]))
        sample_records.append({**sample, "chip": member, "person": owner["id"]})
        people_by_id[owner["id"]] = owner
    # `people` adds those with no sample. The samples' owners are kept too, because a concurrent
    # merge can remove one from `people` after their samples were written.
    for person in people:
        people_by_id[person["id"]] = {field: person.get(field) for field in PERSON_FIELDS}
    manifest = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        **{field: model[field] for field in MODEL_FIELDS},
        "people": len(people_by_id),
        "samples": len(sample_records),
    }
    write_records(zip_file, "manifest.json", [manifest])
    write_records(zip_file, "people.jsonl", people_by_id.values())
    write_records(zip_file, "samples.jsonl", sample_records)
    return manifest


def write_records(
    zip_file: zipfile.ZipFile, member: str, records: Iterable[Mapping[str, Any]]
) -> None:
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    zip_file.writestr(member, "".join(lines), zipfile.ZIP_DEFLATED)
