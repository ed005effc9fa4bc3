"""DeepStack's face routes."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from faceroll.api.compat.common import (
    build_request,
    compute_detection_probability,
    compute_similarity,
    format_corners,
)
from faceroll.api.dependencies import Container
from faceroll.api.uploads import decode_images, is_multipart, read_parts
from faceroll.domain import Role
from faceroll.errors import ServiceError
from faceroll.names import casefold_name
from faceroll.services.identity import PersonReference
from faceroll.services.probes import ProbeImage, RecognitionRequest
from faceroll.services.recognition import IdentifiedFace

router = APIRouter(prefix="/v1/vision/face", include_in_schema=False)

TEXT_FIELDS = ("api_key", "admin_key", "userid", "min_confidence", "source", "liveness")
MAX_TEXT_BYTES = 2**16
UNKNOWN_USERID = "unknown"


@dataclass(frozen=True)
class AuthorizedForm:
    request: RecognitionRequest
    fields: dict[str, str]
    images: list[bytes]

    def get_probes(self, expected_count: int) -> list[ProbeImage]:
        if len(self.images) != expected_count:
            detail = f"The form must have {expected_count} image file(s), got {len(self.images)}."
            raise ServiceError("invalid_request", detail)
        return [ProbeImage(image) for image in self.images]

    def get_min_confidence(self, default: float) -> float:
        with suppress(ValueError):
            if (value := float(self.fields.get("min_confidence") or default)) <= 1:
                return value
        raise ServiceError("invalid_request", "min_confidence must be a number of at most 1.")

    def get_userid(self) -> str:
        if not self.fields.get("userid", "").strip():
            raise ServiceError("invalid_request", "userid is not specified.")
        return self.fields["userid"]


@router.post("")
async def detect_faces(request: Request, container: Container) -> JSONResponse:
    form = await _read_form(request, container, "identify")
    [probe], min_confidence = form.get_probes(1), form.get_min_confidence(0.55)
    detection = await container.recognition.detect_faces(form.request, probe)
    predictions = [
        {"confidence": confidence, **format_corners(face.box)}
        for face in detection.faces
        if (confidence := compute_detection_probability(face)) >= min_confidence
    ]
    return _build_response(predictions=predictions)


@router.post("/recognize")
async def recognize_faces(request: Request, container: Container) -> JSONResponse:
    form = await _read_form(request, container, "identify")
    [probe], min_confidence = form.get_probes(1), form.get_min_confidence(0.67)
    result = await container.recognition.identify_faces(form.request, probe, top_k=1)
    predictions = [_format_prediction(f, result.threshold, min_confidence) for f in result.faces]
    return _build_response(predictions=predictions)


@router.post("/register")
async def register_faces(request: Request, container: Container) -> JSONResponse:
    form = await _read_form(request, container, "enroll")
    if casefold_name(userid := form.get_userid()) == UNKNOWN_USERID:
        raise ServiceError("invalid_name", "userid cannot be 'unknown', which means no match.")
    if not form.images:
        raise ServiceError("invalid_request", "The form must have at least one image file.")
    result = await container.enrollment.enroll_images(
        form.request.collection, PersonReference(name=userid), form.images, skip_faceless=True
    )
    skipped = {"skipped": result.faceless_indexes} if result.faceless_indexes else {}
    message = "face added" if result.is_new_person else "face updated"
    return _build_response(message=message, **skipped)


@router.post("/list")
async def list_users(request: Request, container: Container) -> JSONResponse:
    form = await _read_form(request, container, "enroll")
    names = await run_in_threadpool(container.people.list_names, form.request.collection)
    return _build_response(faces=names)


@router.post("/delete")
async def delete_user(request: Request, container: Container) -> JSONResponse:
    form = await _read_form(request, container, "enroll")
    collection, userid = form.request.collection, form.get_userid()
    await run_in_threadpool(container.people.delete_by_name, collection, userid)
    return _build_response()


@router.post("/match")
async def match_faces(request: Request, container: Container) -> JSONResponse:
    form = await _read_form(request, container, "identify")
    probe, reference = (probe.select_one_face() for probe in form.get_probes(2))
    try:
        result = await container.verification.verify_against_image(form.request, probe, reference)
    except ServiceError as error:
        if error.code != "no_face":
            raise
        return _build_response(success=False, error=error.detail)
    return _build_response(similarity=compute_similarity(*result.decisions[0]))


async def _read_form(request: Request, container: Container, role: Role) -> AuthorizedForm:
    """Read the body, then authenticate: DeepStack's clients send the key as a form field."""
    fields, images = dict(request.query_params), []
    try:
        if is_multipart(request):
            for name, content, file_name in await read_parts(request, container.settings):
                if name in TEXT_FIELDS:
                    fields[name] = content[:MAX_TEXT_BYTES].decode()
                elif file_name is not None:
                    images.append(content)
        else:
            body = (await request.body())[:MAX_TEXT_BYTES]
            fields.update(parse_qsl(body.decode(), errors="strict"))
    except UnicodeDecodeError:
        raise ServiceError("invalid_request", "Form fields must be UTF-8 text.") from None
    secret = fields.get("api_key", "").strip()
    principal = request.scope["principal"] or await container.api_keys.authenticate(secret)
    await decode_images(images, container.settings)
    collection = principal.authorize_collection(request.query_params.get("collection"), role)
    return AuthorizedForm(build_request(principal, collection, fields), fields, images)


def _format_prediction(
    identified: IdentifiedFace, threshold: float, min_confidence: float
) -> dict[str, Any]:
    corners = format_corners(identified.face.box)
    if identified.decision == "match":
        best = identified.candidates[0]
        if (confidence := compute_similarity("match", best.score, threshold)) >= min_confidence:
            return {"userid": best.person.name, "confidence": confidence, **corners}
    return {"userid": UNKNOWN_USERID, "confidence": 0, **corners}


def _build_response(**fields: Any) -> JSONResponse:
    return JSONResponse({"success": True, **fields, "duration": 0})
