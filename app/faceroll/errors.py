"""The error codes of the API, and the exceptions that carry them."""

from typing import Any, Literal

ErrorCode = Literal[
    "bad_request",
    "unauthorized",
    "forbidden",
    "not_found",
    "collection_not_found",
    "person_not_found",
    "sample_not_found",
    "event_not_found",
    "unknown_not_found",
    "finding_not_found",
    "job_not_found",
    "key_not_found",
    "webhook_not_found",
    "camera_not_found",
    "calibration_not_found",
    "track_not_found",
    "camera_not_running",
    "camera_on_other_replica",
    "method_not_allowed",
    "name_taken",
    "ambiguous_name",
    "metadata_conflict",
    "external_id_taken",
    "person_erased",
    "consent_required",
    "already_enrolled",
    "default_collection",
    "too_large",
    "unreadable_image",
    "unreadable_video",
    "unsupported_media_type",
    "invalid_request",
    "invalid_name",
    "no_face",
    "several_faces",
    "internal_error",
    "overloaded",
    "models_missing",
    "upgrading",
    "starting",
    "database_unavailable",
    "storage_full",
]

PHOTO_AS_VIDEO_DETAIL = "This route takes a video as `video`. Send a photo to POST /v1/identify."
VIDEO_AS_PHOTO_DETAIL = "This route takes photos. Send a video to POST /v1/identify/video."


class ServiceError(Exception):
    """A request that cannot be served. `extensions` are RFC 9457 extension members.

    `detail` may quote a name, so it is returned to the caller and never logged.
    """

    def __init__(self, code: ErrorCode, detail: str, **extensions: Any) -> None:
        super().__init__(code)
        self.code: ErrorCode = code
        self.detail = detail
        self.extensions = extensions

    def add_context(self, detail: str, **extensions: Any) -> ServiceError:
        """Return a copy with another `detail` and more extension members."""
        return ServiceError(self.code, detail, **self.extensions, **extensions)


class StorageError(ServiceError):
    """A database failure. `driver_message` is for an operator's terminal, never a log."""

    def __init__(self, code: ErrorCode, detail: str, driver_message: str) -> None:
        super().__init__(code, detail)
        self.driver_message = driver_message


def make_overloaded_error() -> ServiceError:
    detail = "The service is at capacity. Retry after the Retry-After interval."
    return ServiceError("overloaded", detail)
