"""The client's exceptions: one class per API error code."""

# ruff: noqa: E701

from typing import Any


class FacerollError(Exception):
    """Base class of the client's exceptions."""

    retry_after_s: float = 0  # the response's Retry-After header; 0 if absent


class Unreachable(FacerollError):
    """The request got no response, or a response that is not from a faceroll server."""


class ApiError(FacerollError):
    """An error response. `problem` is its RFC 9457 document, with extensions such as `boxes`."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status: int = problem["status"]
        self.code: str = problem["code"]
        self.detail: str = problem["detail"]

    def __str__(self) -> str:
        return self.detail


# fmt: off
class BadPhoto(ApiError): """The image was rejected. Retrying with the same image fails again."""
class NotFound(ApiError): ...
class AccessDenied(ApiError): ...
class Unavailable(ApiError): """A temporary failure. A later retry may succeed."""

class BadRequest(ApiError): ...
class Unauthorized(AccessDenied): ...
class Forbidden(AccessDenied): ...
class CollectionNotFound(NotFound): ...
class PersonNotFound(NotFound): ...
class SampleNotFound(NotFound): ...
class FindingNotFound(NotFound): ...
class JobNotFound(NotFound): ...
class KeyNotFound(NotFound): ...
class MethodNotAllowed(ApiError): ...
class NameTaken(ApiError): ...
class AmbiguousName(ApiError): ...
class MetadataConflict(ApiError): ...
class AlreadyEnrolled(BadPhoto): ...
class DefaultCollection(ApiError): ...
class TooLarge(BadPhoto): ...
class UnreadableImage(BadPhoto): ...
class UnsupportedMediaType(ApiError): ...
class InvalidRequest(ApiError): ...
class InvalidName(ApiError): ...
class NoFace(BadPhoto): ...
class SeveralFaces(BadPhoto): ...
class InternalError(ApiError): ...
class Overloaded(Unavailable): ...
class ModelsMissing(Unavailable): ...
class Upgrading(Unavailable): ...
class Starting(Unavailable): ...
class DatabaseUnavailable(Unavailable): ...
class StorageFull(ApiError): ...
# fmt: on

_ERROR_CLASS_BY_CODE: dict[str, type[ApiError]] = {
    "bad_request": BadRequest,
    "unauthorized": Unauthorized,
    "forbidden": Forbidden,
    "not_found": NotFound,
    "collection_not_found": CollectionNotFound,
    "person_not_found": PersonNotFound,
    "sample_not_found": SampleNotFound,
    "finding_not_found": FindingNotFound,
    "job_not_found": JobNotFound,
    "key_not_found": KeyNotFound,
    "method_not_allowed": MethodNotAllowed,
    "name_taken": NameTaken,
    "ambiguous_name": AmbiguousName,
    "metadata_conflict": MetadataConflict,
    "already_enrolled": AlreadyEnrolled,
    "default_collection": DefaultCollection,
    "too_large": TooLarge,
    "unreadable_image": UnreadableImage,
    "unsupported_media_type": UnsupportedMediaType,
    "invalid_request": InvalidRequest,
    "invalid_name": InvalidName,
    "no_face": NoFace,
    "several_faces": SeveralFaces,
    "internal_error": InternalError,
    "overloaded": Overloaded,
    "models_missing": ModelsMissing,
    "upgrading": Upgrading,
    "starting": Starting,
    "database_unavailable": DatabaseUnavailable,
    "storage_full": StorageFull,
}


def error_for(problem: dict[str, Any]) -> ApiError:
    """Build the exception for a problem document. An unknown `code` gives a plain `ApiError`."""
    return _ERROR_CLASS_BY_CODE.get(problem["code"], ApiError)(problem)
