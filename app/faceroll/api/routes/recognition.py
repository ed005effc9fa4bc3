"""The routes that take images."""

from anyio import to_thread
from fastapi import APIRouter, Request

from faceroll.api.auth import CurrentPrincipal, EnrollCollection, IdentifyCollection
from faceroll.api.dependencies import Container
from faceroll.api.openapi import build_openapi_body
from faceroll.api.schemas.forms import DetectForm, EnrollForm, IdentifyForm, PreviewForm, VerifyForm
from faceroll.api.schemas.recognition import Detection, Faces, Verification
from faceroll.api.schemas.responses import Enrollment, JpegResponse
from faceroll.api.uploads import get_source_names, read_form
from faceroll.services.identity import PersonReference
from faceroll.services.probes import ProbeImage, RecognitionRequest

router = APIRouter(prefix="/v1", tags=["recognition"])


@router.post("/detect", operation_id="detect", openapi_extra=build_openapi_body(DetectForm))
async def detect_faces(
    request: Request,
    container: Container,
    principal: CurrentPrincipal,
    collection: IdentifyCollection,
) -> Detection:
    """Describe each face, largest first. No gallery is searched, and nothing is stored."""
    form = await read_form(request, DetectForm, container.settings)
    result = await container.recognition.analyze_faces(
        RecognitionRequest(principal, collection, source=form.source, liveness=form.liveness),
        ProbeImage(form.image, form.face),
        include_embeddings=form.embedding,
    )
    return Detection.from_domain(result)


@router.post("/identify", operation_id="identify", openapi_extra=build_openapi_body(IdentifyForm))
async def identify_faces(
    request: Request,
    container: Container,
    principal: CurrentPrincipal,
    collection: IdentifyCollection,
) -> Faces:
    """Identify each face, largest first. Without a source, nothing about the photo is stored."""
    form = await read_form(request, IdentifyForm, container.settings)
    result = await container.recognition.identify_faces(
        RecognitionRequest(
            principal, collection, form.false_match_rate, form.source, form.liveness
        ),
        ProbeImage(form.image, form.face),
        form.top_k,
    )
    return Faces.from_domain(result, container.profiles.notice or result.notice)


@router.post(
    "/enroll", operation_id="enroll", status_code=201, openapi_extra=build_openapi_body(EnrollForm)
)
async def enroll_person(
    request: Request, container: Container, collection: EnrollCollection
) -> Enrollment:
    """Add photos of one person, atomically. Repeating the request adds no duplicates."""
    form = await read_form(request, EnrollForm, container.settings)
    person = PersonReference(
        name=form.person,
        id=form.person_id,
        external_id=form.external_id,
        metadata=form.metadata,
        consent=form.consent.to_domain() if form.consent else None,
        expires_at=form.expires_at,
        must_be_new=form.new,
    )
    # Read first: a failure after the enrollment is committed would report it as not stored.
    page = await to_thread.run_sync(container.collections.list_collections, collection, 1, None)
    result = await container.enrollment.enroll_images(
        collection, person, form.image, form.face, source_names=get_source_names(request)
    )
    return Enrollment.from_domain(result, page.items[0].profile, container.profiles.notice)


@router.post("/verify", operation_id="verify", openapi_extra=build_openapi_body(VerifyForm))
async def verify_face(
    request: Request,
    container: Container,
    principal: CurrentPrincipal,
    collection: IdentifyCollection,
) -> Verification:
    """Compare the photo's largest face with an enrolled person, or with a second photo."""
    form = await read_form(request, VerifyForm, container.settings)
    service = container.verification
    recognition_request = RecognitionRequest(
        principal, collection, form.false_match_rate, form.source, form.liveness
    )
    probe = ProbeImage(form.image, form.face, field="image").select_one_face()
    if form.reference is None:
        result = await service.verify_against_person(
            recognition_request, probe, form.person or None, form.external_id
        )
    else:
        reference = ProbeImage(
            form.reference, form.reference_face, field="reference"
        ).select_one_face()
        result = await service.verify_against_image(recognition_request, probe, reference)
    return Verification.from_domain(result)


@router.post(
    "/preview",
    operation_id="preview",
    response_class=JpegResponse,
    openapi_extra=build_openapi_body(PreviewForm),
)
async def render_preview(request: Request, container: Container) -> JpegResponse:
    """Return the photo as the server decodes it: upright, as JPEG. Nothing is stored."""
    form = await read_form(request, PreviewForm, container.settings)
    return JpegResponse(await container.recognition.render_preview(form.image, form.max_size))
