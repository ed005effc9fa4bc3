"""Identification in a stream of uploaded frames."""

from fastapi import APIRouter, Request

from faceroll.api.auth import CurrentPrincipal, IdentifyCollection
from faceroll.api.dependencies import Container
from faceroll.api.openapi import build_openapi_body
from faceroll.api.schemas.frames import FrameFaces, FrameForm
from faceroll.api.uploads import read_form
from faceroll.services.probes import RecognitionRequest

router = APIRouter(prefix="/v1", tags=["recognition"])


@router.post(
    "/identify/frame", operation_id="identify_frame", openapi_extra=build_openapi_body(FrameForm)
)
async def identify_frame(
    request: Request,
    container: Container,
    principal: CurrentPrincipal,
    collection: IdentifyCollection,
) -> FrameFaces:
    """Track the faces through a stream's frames, and return the visible ones, largest first."""
    form = await read_form(request, FrameForm, container.settings)
    result = await container.frame_streams.identify_frame(
        RecognitionRequest(principal, collection, source=form.source, liveness=form.liveness),
        form.stream,
        form.image,
    )
    return FrameFaces.from_domain(result)
