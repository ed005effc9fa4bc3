"""The API's operations, each declared once for `Client` and `AsyncClient`."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal
from urllib.parse import quote

from faceroll.client import results
from faceroll.client.binding import operation, paged_operation, stream_operation
from faceroll.client.request import (
    PagedRequest,
    Photo,
    Request,
    StreamRequest,
    Upload,
    encode_json,
    format_time,
    get_file_name,
)

FaceChoice = Literal["center", "largest", "whole"] | int | None


class Operations:
    """Each method describes a request and does no I/O. The client's connection sends it.

    A method with `**kwargs` needs a positional-only `self` to satisfy mypy.
    """

    @operation
    def enroll(
        self,
        name: str | None,
        *photos: Photo,
        face: FaceChoice = None,
        metadata: Any = None,
        new: bool = False,
        person_id: str | None = None,
        external_id: str | None = None,
        consent: Mapping[str, Any] | None = None,
        expires_at: str | date | None = None,
    ) -> Request[results.Enrollment]:
        """Enroll `photos` under `name` atomically: all are stored, or none.

        `name` may be None if `person_id` or `external_id` selects an enrolled person.
        """
        fields = _omit_none(
            person=name,
            person_id=person_id,
            external_id=external_id,
            face=face,
            metadata=None if metadata is None else encode_json(metadata),
            consent=None if consent is None else encode_json(dict(consent)),
            expires_at=expires_at and format_time(expires_at),
            new=new,
        )
        uploads = [Upload("image", photo, get_file_name(photo)) for photo in photos]
        if not uploads:
            raise TypeError("enroll() requires at least one photo")
        return Request("POST", "/v1/enroll", idempotent=not new, data=fields, uploads=uploads)

    @operation
    def detect(
        self,
        photo: Photo,
        *,
        face: Literal["whole"] | None = None,
        embedding: bool = False,
        source: str | None = None,
        liveness: results.LivenessMode | None = None,
    ) -> Request[results.Detection]:
        """Describe each face without identifying it. `embedding` requires the enroll role."""
        fields = _omit_none(face=face, embedding=embedding, source=source, liveness=liveness)
        uploads = [Upload("image", photo)]
        return Request("POST", "/v1/detect", idempotent=True, data=fields, uploads=uploads)

    @operation
    def identify(
        self,
        photo: Photo,
        *,
        top_k: int | None = None,
        face: Literal["whole"] | None = None,
        false_match_rate: float | None = None,
        source: str | None = None,
        liveness: results.LivenessMode | None = None,
    ) -> Request[results.Identification]:
        """With a `source`, such as "front-door", the faces are recorded as events."""
        fields = _omit_none(
            top_k=top_k,
            face=face,
            false_match_rate=false_match_rate,
            source=source,
            liveness=liveness,
        )
        uploads = [Upload("image", photo)]
        return Request("POST", "/v1/identify", idempotent=True, data=fields, uploads=uploads)

    @operation
    def identify_frame(
        self,
        photo: Photo,
        *,
        stream: str,
        source: str | None = None,
        liveness: results.LivenessMode | None = None,
    ) -> Request[results.FrameIdentification]:
        """Track faces through a camera's frames. `stream` is any id, the same for each frame."""
        fields, uploads = (
            _omit_none(stream=stream, source=source, liveness=liveness),
            [Upload("image", photo)],
        )
        return Request("POST", "/v1/identify/frame", idempotent=True, data=fields, uploads=uploads)

    @operation
    def identify_video(
        self,
        video: Photo,
        *,
        fps: float | None = None,
        false_match_rate: float | None = None,
        source: str | None = None,
        liveness: results.LivenessMode | None = None,
        start_time: str | date | None = None,
        timeout: float = 1800,
    ) -> Request[results.VideoIdentification]:
        """Return one track for each visit. `timeout`, in seconds, replaces the client's."""
        fields = _omit_none(
            fps=fps,
            false_match_rate=false_match_rate,
            source=source,
            liveness=liveness,
            start_time=start_time and format_time(start_time),
        )
        uploads = [Upload("video", video)]
        # Not idempotent: a repeated request would record its events at other times.
        return Request(
            "POST", "/v1/identify/video", data=fields, uploads=uploads, timeout_s=timeout
        )

    @operation
    def verify(
        self,
        photo: Photo,
        *,
        person: str | None = None,
        external_id: str | None = None,
        reference: Photo | None = None,
        face: FaceChoice = None,
        reference_face: FaceChoice = None,
        source: str | None = None,
        liveness: results.LivenessMode | None = None,
    ) -> Request[results.Verification]:
        """Compare `photo` with a `person` (a name), an `external_id` or a `reference` photo."""
        photos = _omit_none(image=photo, reference=reference)
        uploads = [Upload(field, value) for field, value in photos.items()]
        fields = _omit_none(
            person=person,
            external_id=external_id,
            face=face,
            reference_face=reference_face,
            source=source,
            liveness=liveness,
        )
        return Request("POST", "/v1/verify", idempotent=True, data=fields, uploads=uploads)

    @operation
    def preview(self, photo: Photo, *, max_size: int | None = None) -> Request[bytes]:
        """Return `photo` as the server decodes it: an upright JPEG of at most `max_size` pixels."""
        fields = _omit_none(max_size=max_size)
        uploads = [Upload("image", photo)]
        return Request("POST", "/v1/preview", idempotent=True, data=fields, uploads=uploads)

    @paged_operation
    def people(
        self, search: str = "", *, external_id: str | None = None
    ) -> PagedRequest[results.ListedPerson]:
        return PagedRequest("/v1/people", _omit_none(q=search, external_id=external_id))

    @operation
    def person(self, person_id: str) -> Request[results.PersonDetail]:
        return Request("GET", _build_path("people", person_id))

    @operation
    def update_person(
        self, /, person_id: str, *, merge_patch: bool = False, **values: Any
    ) -> Request[results.PersonDetail]:
        """Replace any of `name`, `external_id`, `metadata`, `consent` and `expires_at`.

        With `merge_patch`, only the given keys of `metadata` and `consent` change, and None
        removes a key.
        """
        path = _build_path("people", person_id)
        headers = {"Content-Type": "application/merge-patch+json"} if merge_patch else {}
        return Request("PATCH", path, idempotent=True, json=values, headers=headers)

    @operation
    def merge(
        self, person_id: str, *, into: str, prefer: Literal["source", "target"] | None = None
    ) -> Request[results.PersonDetail]:
        """Keep both people's metadata. `prefer` selects whose value stays where they differ."""
        body = _omit_none(into=into, prefer=prefer)
        return Request("POST", _build_path("people", person_id) + "/merge", json=body)

    @operation
    def delete_person(self, person_id: str) -> Request[None]:
        return Request("DELETE", _build_path("people", person_id))

    @operation
    def delete_people(
        self,
        *,
        ids: Sequence[str] | None = None,
        external_ids: Sequence[str] | None = None,
        dry_run: bool = False,
    ) -> Request[results.Deletion]:
        """Delete all of these people, or none if an id is unknown."""
        body = _omit_none(ids=ids, external_ids=external_ids, dry_run=dry_run)
        return Request("POST", "/v1/people/delete", idempotent=dry_run, json=body)

    @operation
    def export_person(self, person_id: str) -> Request[bytes]:
        """Return a ZIP file of everything that is held about one person."""
        return Request("GET", _build_path("people", person_id) + "/export")

    @operation
    def get_sample(self, sample_id: str) -> Request[results.OwnedSample]:
        return Request("GET", _build_path("samples", sample_id))

    @operation
    def chip(self, sample_id: str) -> Request[bytes]:
        return Request("GET", _build_path("samples", sample_id) + "/image")

    @operation
    def move_sample(self, sample_id: str, *, to: str) -> Request[results.OwnedSample]:
        path = _build_path("samples", sample_id)
        return Request("PATCH", path, idempotent=True, json={"person_id": to})

    @operation
    def delete_sample(self, sample_id: str) -> Request[None]:
        return Request("DELETE", _build_path("samples", sample_id))

    @paged_operation
    def export_samples(self) -> PagedRequest[results.ExportedSample]:
        return PagedRequest("/v1/export", limit=200)

    @operation
    def import_person(
        self,
        person: Mapping[str, Any],
        samples: Sequence[Mapping[str, Any]],
        *,
        restore_erased: bool = False,
    ) -> Request[results.ImportResult]:
        """Import `person` with 0 to 50 `samples` from `export_samples`."""
        body = _build_import_body(person, samples, restore_erased)
        return Request("POST", "/v1/import", idempotent=True, json=body)

    @operation
    def import_batch(
        self,
        imports: Sequence[tuple[Mapping[str, Any], Sequence[Mapping[str, Any]]]],
        *,
        restore_erased: bool = False,
    ) -> Request[results.ImportBatchResult]:
        """Import 1 to 200 `(person, samples)` pairs in order, on all of the server's cores.

        Stops at the first pair that fails, and raises its error only if it is `imports[0]`.
        """
        body = {"imports": [_build_import_body(*item, restore_erased) for item in imports]}
        return Request("POST", "/v1/import/batch", idempotent=True, json=body)

    @operation
    def confirm_event(
        self,
        event_id: str,
        name: str | None = None,
        *,
        person_id: str | None = None,
        external_id: str | None = None,
        consent: Mapping[str, Any] | None = None,
        new: bool = False,
    ) -> Request[results.Event]:
        """Name an event and enroll its face. By default, the name is the one that it has."""
        body = _omit_none(
            person=name,
            person_id=person_id,
            external_id=external_id,
            consent=None if consent is None else dict(consent),
            new=new,
        )
        path = _build_path("events", event_id) + "/confirm"
        return Request("POST", path, idempotent=not new, json=body)

    @operation
    def reject_event(self, event_id: str) -> Request[results.Event]:
        """Remove an event's name, and stop its face from matching that person."""
        return Request("POST", _build_path("events", event_id) + "/reject", idempotent=True)

    @paged_operation
    def list_events(
        self,
        *,
        person_id: str | None = None,
        source: str | None = None,
        decision: results.Decision | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
    ) -> PagedRequest[results.Event]:
        """Yield the newest first."""
        times = {"since": since and format_time(since), "until": until and format_time(until)}
        return PagedRequest(
            "/v1/events", _omit_none(person_id=person_id, source=source, decision=decision, **times)
        )

    @stream_operation
    def stream_events(
        self,
        *,
        person_id: str | None = None,
        source: str | None = None,
        decision: results.Decision | None = None,
        since: str | date | None = None,
    ) -> StreamRequest[results.Event]:
        """Yield each event when it is created or its decision changes, resuming after an outage.

        The stream opens at the first iteration. `since` first replays the events from that time.
        """
        filters = _omit_none(
            person_id=person_id,
            source=source,
            decision=decision,
            since=since and format_time(since),
        )
        return StreamRequest("/v1/events/stream", filters)

    @operation
    def get_event(self, event_id: str) -> Request[results.Event]:
        return Request("GET", _build_path("events", event_id))

    @operation
    def get_event_image(self, event_id: str) -> Request[bytes]:
        return Request("GET", _build_path("events", event_id) + "/image")

    @operation
    def delete_event(self, event_id: str) -> Request[None]:
        return Request("DELETE", _build_path("events", event_id))

    @paged_operation
    def list_unknowns(self) -> PagedRequest[results.Unknown]:
        """Yield the clusters of events without a person, most recent first."""
        return PagedRequest("/v1/unknowns")

    @operation
    def enroll_unknown(
        self,
        unknown_id: str,
        name: str | None = None,
        *,
        person_id: str | None = None,
        external_id: str | None = None,
        consent: Mapping[str, Any] | None = None,
        new: bool = False,
        event_ids: Sequence[str] | None = None,
    ) -> Request[results.UnknownEnrollment]:
        """Enroll a cluster's best chips, and name its events, or those among `event_ids`."""
        body = _omit_none(
            person=name,
            person_id=person_id,
            external_id=external_id,
            consent=None if consent is None else dict(consent),
            new=new,
            event_ids=event_ids,
        )
        return Request("POST", _build_path("unknowns", unknown_id) + "/enroll", json=body)

    @operation
    def delete_unknown(
        self, unknown_id: str, *, event_ids: Sequence[str] | None = None
    ) -> Request[None]:
        """Erase a cluster's events, or those among `event_ids`."""
        body = _omit_none(event_ids=event_ids)
        return Request("DELETE", _build_path("unknowns", unknown_id), json=body)

    @paged_operation
    def list_attendance(
        self,
        *,
        since: str | date | None = None,
        until: str | date | None = None,
        timezone: str = "UTC",
        source: str | None = None,
    ) -> PagedRequest[results.AttendanceItem]:
        """Yield an item for each person and day. `until` defaults to today, and `since` to it."""
        return PagedRequest(
            "/v1/attendance", _omit_none(since=since, until=until, timezone=timezone, source=source)
        )

    @operation
    def export_attendance(
        self,
        *,
        since: str | date | None = None,
        until: str | date | None = None,
        timezone: str = "UTC",
        source: str | None = None,
    ) -> Request[bytes]:
        """Return the items of `list_attendance` as a CSV file."""
        params = _omit_none(since=since, until=until, timezone=timezone, source=source)
        return Request("GET", "/v1/attendance", params={**params, "format": "csv"})

    @paged_operation
    def review(self) -> PagedRequest[results.Finding]:
        return PagedRequest("/v1/review")

    @operation
    def dismiss(self, finding_id: str) -> Request[None]:
        return Request("POST", _build_path("review", finding_id) + "/dismiss", idempotent=True)

    @paged_operation
    def list_map_points(self) -> PagedRequest[results.MapPoint]:
        """Yield each sample's two GILTSA coordinates. There are none below 20 samples."""
        return PagedRequest("/v1/map")

    @operation
    def model(self) -> Request[results.ModelStatus]:
        return Request("GET", "/v1/model")

    @operation
    def retrain(self, method: str | None = None) -> Request[results.Job]:
        return Request("POST", "/v1/admin/retrain", json=_omit_none(method=method))

    @operation
    def get_last_retrain(self) -> Request[results.Job | None]:
        return Request("GET", "/v1/admin/retrain")

    @operation
    def get_mqtt_status(self) -> Request[results.MqttStatus]:
        return Request("GET", "/v1/admin/mqtt")

    @operation
    def job(self, job_id: str) -> Request[results.Job]:
        return Request("GET", _build_path("admin/jobs", job_id))

    @paged_operation
    def list_collections(self) -> PagedRequest[results.Collection]:
        return PagedRequest("/v1/collections")

    @operation
    def get_collection(self) -> Request[results.CollectionSummary]:
        """Return the id, current name and liveness setting of this client's collection."""
        return Request("GET", "/v1/collection")

    @operation
    def create_collection(self, /, name: str, **settings: Any) -> Request[results.Collection]:
        return Request("POST", "/v1/collections", json={"name": name, **settings})

    @operation
    def update_collection(
        self, /, name: str, *, false_match_rate: float | None = None, **settings: Any
    ) -> Request[results.Collection]:
        """Set `false_match_rate`, `require_consent` or any of the `*_retention_days`."""
        body = _omit_none(false_match_rate=false_match_rate) | settings
        return Request("PATCH", _build_path("collections", name), idempotent=True, json=body)

    @operation
    def delete_collection(self, name: str) -> Request[None]:
        return Request("DELETE", _build_path("collections", name))

    @operation
    def get_key_scope(self) -> Request[results.KeyScope]:
        """Return the role and collection of this client's API key, and the server's notice."""
        return Request("GET", "/v1/key")

    @paged_operation
    def keys(self) -> PagedRequest[results.Key]:
        return PagedRequest("/v1/admin/keys")

    @operation
    def create_key(
        self,
        role: str,
        *,
        label: str = "",
        collection: str | None = None,
        source: str | None = None,
        liveness: results.LivenessMode | None = None,
    ) -> Request[results.IssuedKey]:
        """Issue an API key for `collection`: by default this client's, or "*" for all."""
        body = _omit_none(
            role=role, collection=collection, label=label, source=source, liveness=liveness
        )
        return Request("POST", "/v1/admin/keys", json=body)

    @paged_operation
    def list_webhooks(self) -> PagedRequest[results.Webhook]:
        return PagedRequest("/v1/admin/webhooks")

    @operation
    def create_webhook(
        self,
        url: str,
        *,
        event_types: Sequence[str] | None = None,
        max_age_seconds: int | None = None,
    ) -> Request[results.CreatedWebhook]:
        """Only this result has the signing `secret`."""
        body = _omit_none(url=url, event_types=event_types, max_age_seconds=max_age_seconds)
        return Request("POST", "/v1/admin/webhooks", json=body)

    @operation
    def update_webhook(
        self,
        webhook_id: str,
        *,
        enabled: bool | None = None,
        event_types: Sequence[str] | None = None,
        max_age_seconds: int | None = None,
    ) -> Request[results.Webhook]:
        body = _omit_none(enabled=enabled, event_types=event_types, max_age_seconds=max_age_seconds)
        path = _build_path("admin/webhooks", webhook_id)
        return Request("PATCH", path, idempotent=True, json=body)

    @operation
    def test_webhook(self, webhook_id: str) -> Request[results.WebhookTestResult]:
        """Send one message of type `webhook.test`. A failed delivery raises no error."""
        return Request("POST", _build_path("admin/webhooks", webhook_id) + "/test")

    @operation
    def delete_webhook(self, webhook_id: str) -> Request[None]:
        return Request("DELETE", _build_path("admin/webhooks", webhook_id))

    @paged_operation
    def list_cameras(self) -> PagedRequest[results.Camera]:
        return PagedRequest("/v1/cameras")

    @operation
    def get_camera(self, camera_id: str) -> Request[results.Camera]:
        return Request("GET", _build_path("cameras", camera_id))

    @operation
    def create_camera(self, /, name: str, url: str, **settings: Any) -> Request[results.Camera]:
        """`settings` are the other fields of a camera, such as `fps` and `liveness`."""
        return Request("POST", "/v1/cameras", json={"name": name, "url": url, **settings})

    @operation
    def update_camera(self, /, camera_id: str, **settings: Any) -> Request[results.Camera]:
        """Set any argument of `create_camera`. `region=None` selects the whole frame."""
        return Request("PATCH", _build_path("cameras", camera_id), idempotent=True, json=settings)

    @operation
    def delete_camera(self, camera_id: str) -> Request[None]:
        return Request("DELETE", _build_path("cameras", camera_id))

    @operation
    def test_camera(
        self,
        url: str | None = None,
        *,
        camera_id: str | None = None,
        verify_tls: bool | None = None,
    ) -> Request[results.CameraTestResult]:
        """Connect once. A failed connection raises no error."""
        body = _omit_none(url=url, camera_id=camera_id, verify_tls=verify_tls)
        return Request("POST", "/v1/cameras/test", json=body)

    @operation
    def get_camera_snapshot(self, camera_id: str, *, max_size: int | None = None) -> Request[bytes]:
        """Return the latest frame as a JPEG."""
        path = _build_path("cameras", camera_id) + "/snapshot"
        return Request("GET", path, params=_omit_none(max_size=max_size))

    @operation
    def get_camera_view(
        self, camera_id: str, *, max_size: int | None = None
    ) -> Request[results.CameraView]:
        path = _build_path("cameras", camera_id) + "/view"
        return Request("GET", path, params=_omit_none(max_size=max_size))

    @operation
    def enroll_camera_track(
        self, /, camera_id: str, track_id: str, name: str | None = None, **fields: Any
    ) -> Request[results.Enrollment]:
        """Enroll a track of `get_camera_view`. `fields` are those of `confirm_event`."""
        path = _build_path("cameras", camera_id) + _build_path("tracks", track_id).removeprefix(
            "/v1"
        )
        return Request("POST", f"{path}/enroll", json=_omit_none(person=name) | fields)

    @operation
    def calibrate_liveness(
        self, source: str, *, live: Sequence[Photo] = (), attack: Sequence[Photo] = ()
    ) -> Request[results.LivenessCalibrationResult]:
        """Add examples from the camera `source` to those that it has, and refit it."""
        uploads = [Upload("live", photo) for photo in live]
        uploads += [Upload("attack", photo) for photo in attack]
        if not uploads:
            raise TypeError("calibrate_liveness() requires at least one live or attack photo")
        path = "/v1/admin/liveness/calibrate"
        return Request("POST", path, idempotent=True, data={"source": source}, uploads=uploads)

    @paged_operation
    def list_liveness_calibrations(self) -> PagedRequest[results.LivenessCalibration]:
        return PagedRequest("/v1/admin/liveness")

    @operation
    def delete_liveness_calibration(self, source: str) -> Request[None]:
        return Request("DELETE", _build_path("admin/liveness", source))

    @paged_operation
    def list_audit_entries(
        self, *, person_id: str | None = None, action: str | None = None
    ) -> PagedRequest[results.AuditEntry]:
        """Yield the newest first: of this client's `collection` if that is set, else of all."""
        return PagedRequest("/v1/admin/audit", _omit_none(person_id=person_id, action=action))

    @operation
    def revoke_key(self, key_id: str) -> Request[None]:
        return Request("DELETE", _build_path("admin/keys", key_id))


def _build_path(resource: str, identifier: str) -> str:
    """Percent-encode `identifier`, including dots: `..` would address the parent resource."""
    return f"/v1/{resource}/{quote(identifier, safe='').replace('.', '%2E')}"


def _omit_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _build_import_body(
    person: Mapping[str, Any], samples: Sequence[Mapping[str, Any]], restore_erased: bool
) -> dict[str, Any]:
    return {
        "person": dict(person),
        "samples": [dict(sample) for sample in samples],
        "restore_erased": restore_erased,
    }
