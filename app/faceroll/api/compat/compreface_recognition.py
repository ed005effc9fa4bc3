"""CompreFace's recognition, detection and verification routes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from faceroll.api.compat.common import (
    build_request,
    compute_detection_probability,
    compute_similarity,
    format_corners,
)
from faceroll.api.compat.compreface_requests import (
    RecognitionOptions,
    make_compreface_error,
    map_base64_errors,
    read_upload,
)
from faceroll.errors import ServiceError
from faceroll.services.probes import DetectionResult, ProbeImage, RecognitionRequest
from faceroll.services.recognition import IdentifiedFace, RecognitionService
from faceroll.services.verification import VerificationService
from faceroll_core.imaging.face import Box, Face
from faceroll_core.imaging.pyramid import ImagePyramid

router = APIRouter(prefix="/api/v1", include_in_schema=False)

JsonObject = dict[str, Any]

# On each side, as CompreFace's default detector pads. Clients have minimum areas that assume it.
HORIZONTAL_PADDING, VERTICAL_PADDING = 0.22, 0.10


@dataclass(frozen=True)
class RequestContext:
    """The authorization and options of one request, and the formatting that they select."""

    request: RecognitionRequest
    options: RecognitionOptions
    recognition: RecognitionService
    verification: VerificationService

    def build_probe(
        self, data: bytes, *, is_face_crop: bool = False, requires_one_face: bool = False
    ) -> ProbeImage:
        def filter_faces(_: object, all_faces: Sequence[Face]) -> Sequence[Face]:
            minimum = self.options.min_probability
            faces = [face for face in all_faces if compute_detection_probability(face) >= minimum]
            if not faces:
                raise ServiceError("no_face", "No face is found in the given image")
            if requires_one_face and len(faces) > 1:
                raise ServiceError("several_faces", "More than one face is in the source image")
            return faces[: self.options.max_faces]

        return ProbeImage(data, "whole" if is_face_crop else None, filter_faces)

    def format_faces(
        self, detection: DetectionResult, extra_fields: Sequence[JsonObject] = ()
    ) -> list[JsonObject]:
        execution_time = {
            "detector": round(1e3 * (detection.end_time - detection.start_time), 1),
            "calculator": round(1e3 * (time.perf_counter() - detection.end_time), 1),
        }
        items = []
        for index, face in enumerate(detection.faces):
            corners = format_corners(_pad_box(face.box, detection.image))
            box = {"probability": compute_detection_probability(face), **corners}
            item: JsonObject = {"box": box, **(extra_fields[index] if extra_fields else {})}
            if self.options.includes_landmarks:
                item["landmarks"] = face.landmarks.round().astype(int).tolist()
            if self.options.includes_status:
                item["execution_time"] = execution_time
            items.append(item)
        return items

    def format_versions(self, detection: DetectionResult) -> JsonObject:
        if not self.options.includes_status:
            return {}
        plugin = f"faceroll.{detection.profile_name} {version('faceroll')}"
        return {"plugins_versions": {"detector": plugin, "calculator": plugin}}

    def build_response(
        self, detection: DetectionResult, extra_fields: Sequence[JsonObject] = ()
    ) -> JSONResponse:
        faces = self.format_faces(detection, extra_fields)
        return JSONResponse({"result": faces, **self.format_versions(detection)})


@router.post("/recognition/recognize")
async def recognize_faces(request: Request) -> JSONResponse:
    context, [image] = await _read_request(request, "file")
    probe = context.build_probe(image, is_face_crop=context.options.is_face_crop)
    with map_base64_errors(request):
        result = await context.recognition.identify_faces(
            context.request, probe, context.options.prediction_count
        )
    subjects = [{"subjects": _format_subjects(face, result.threshold)} for face in result.faces]
    return context.build_response(result.detection, subjects)


@router.post("/detection/detect")
async def detect_faces(request: Request) -> JSONResponse:
    context, [image] = await _read_request(request, "file")
    with map_base64_errors(request):
        detection = await context.recognition.detect_faces(
            context.request, context.build_probe(image)
        )
    return context.build_response(detection)


@router.post("/recognition/faces/{image_id}/verify")
async def verify_subject(image_id: str, request: Request) -> JSONResponse:
    context, [image] = await _read_request(request, "file")
    with map_base64_errors(request):
        result = await context.verification.verify_against_sample(
            context.request, context.build_probe(image), image_id
        )
    may_list_people = context.request.principal.has_role("enroll")
    extra_fields = [
        {
            "subject": result.person_name if may_list_people or item.decision == "match" else None,
            "similarity": compute_similarity(*item),
        }
        for item in result.decisions
    ]
    return context.build_response(result.detection, extra_fields)


@router.post("/verification/verify")
async def verify_images(request: Request) -> JSONResponse:
    context, images = await _read_request(request, "source_image", "target_image")
    source_image, target_image = images
    with map_base64_errors(request):
        result = await context.verification.verify_against_image(
            context.request,
            context.build_probe(target_image),
            context.build_probe(source_image, requires_one_face=True),
        )
    assert result.reference is not None
    similarities = [{"similarity": compute_similarity(*item)} for item in result.decisions]
    body = {
        "source_image_face": context.format_faces(result.reference)[0],
        "face_matches": context.format_faces(result.detection, similarities),
        **context.format_versions(result.detection),
    }
    return JSONResponse({"result": [body]})


@router.post("/recognition/embeddings/recognize")
@router.post("/recognition/embeddings/faces/{image_id}/verify")
@router.post("/verification/embeddings/verify")
async def reject_embeddings() -> None:
    detail = "Embeddings from another model are not comparable with faceroll's. Send the photo."
    raise make_compreface_error(0, detail)


async def _read_request(request: Request, *field_names: str) -> tuple[RequestContext, list[bytes]]:
    principal = request.scope["principal"]
    collection = principal.authorize_collection(request.query_params.get("collection"), "identify")
    images, parameters = await read_upload(request, *field_names)
    context = RequestContext(
        build_request(principal, collection, parameters),
        RecognitionOptions.parse(parameters),
        request.app.state.container.recognition,
        request.app.state.container.verification,
    )
    return context, images


def _pad_box(box: Box, image: ImagePyramid) -> Box:
    x_padding = round(HORIZONTAL_PADDING * box.width)
    y_padding = round(VERTICAL_PADDING * box.height)
    left, top = max(0, box.x - x_padding), max(0, box.y - y_padding)
    right = min(image.width, box.x + box.width + x_padding)
    bottom = min(image.height, box.y + box.height + y_padding)
    return Box(left, top, right - left, bottom - top)


def _format_subjects(face: IdentifiedFace, threshold: float) -> list[JsonObject]:
    """Only the first candidate can be a match, whatever the others scored."""
    return [
        {
            "subject": candidate.person.name,
            "similarity": compute_similarity(
                "unknown" if rank else face.decision, candidate.score, threshold
            ),
        }
        for rank, candidate in enumerate(face.candidates)
    ]
