"""One person's export: an archive that `import` takes, with all else that is held about them."""

import io
import zipfile
from dataclasses import asdict
from typing import Any

from faceroll.api.schemas.responses import AuditEntry
from faceroll.api.schemas.transfer import Exported, StoredPerson
from faceroll.archive_format import write_gallery, write_records
from faceroll.events.payloads import Event
from faceroll.services.exports import PersonExport


def build_person_archive(export: PersonExport) -> bytes:
    collection, person, buffer = export.collection, export.person, io.BytesIO()
    model = {"profile": collection.profile, "method": collection.method, "false_match_rate": None}
    samples = (Exported.from_domain(sample).model_dump(mode="json") for sample in export.samples)
    # A merge's target_id is another person's.
    audit_records = (
        AuditEntry.build(entry).model_dump(mode="json", exclude={"target_id"})
        for entry in export.audit_entries
    )
    with zipfile.ZipFile(buffer, "w") as zip_file:
        write_gallery(
            zip_file, model, samples, [StoredPerson.build(person).model_dump(mode="json")]
        )
        write_records(zip_file, "templates.jsonl", map(asdict, export.templates))
        write_records(zip_file, "audit.jsonl", audit_records)
        write_records(zip_file, "events.jsonl", _write_event_images(zip_file, export))
        if export.liveness_examples:
            write_records(zip_file, "liveness.jsonl", _build_liveness_records(export))
        if time := person.last_active_at:
            write_records(zip_file, "activity.json", [{"last_active_at": time.isoformat()}])
    return buffer.getvalue()


def _write_event_images(zip_file: zipfile.ZipFile, export: PersonExport) -> list[dict[str, Any]]:
    """Return the events' records, each with its image's member name and its embedding."""
    records = []
    for event in export.events:
        records.append(Event.model_validate(event).model_dump(mode="json"))
        if face := export.event_faces.get(event.pk):
            records[-1] |= {"image": f"events/{event.id}.jpg", "embedding": face.embedding.tolist()}
            zip_file.writestr(records[-1]["image"], face.chip.jpeg)
    return records


def _build_liveness_records(export: PersonExport) -> list[dict[str, Any]]:
    return [
        {
            "source": item.source,
            "kind": "live" if item.example.is_live else "attack",
            "created_at": item.created_at.isoformat(),
            "features": item.example.features.tolist(),
            "embedding": item.example.identity.embedding.tolist(),
        }
        for item in export.liveness_examples
    ]
