"""The route that takes a video file."""

from anyio import to_thread
from fastapi import APIRouter, Request

from faceroll.api.auth import CurrentPrincipal, IdentifyCollection
from faceroll.api.dependencies import Container
from faceroll.api.http_protocol import VIDEO_PATH
from faceroll.api.openapi import build_openapi_video_body
from faceroll.api.schemas.video import VideoForm, VideoIdentification
from faceroll.api.uploads import read_video_fields, validate_form
from faceroll.services.probes import RecognitionRequest
from faceroll.services.video import VideoOptions

router = APIRouter(tags=["recognition"])


@router.post(
    VIDEO_PATH, operation_id="identify_video", openapi_extra=build_openapi_video_body(VideoForm)
)
async def identify_video(
    request: Request,
    container: Container,
    principal: CurrentPrincipal,
    collection: IdentifyCollection,
) -> VideoIdentification:
    """Track each face, and decide once for each track. Without a source, nothing is stored."""
    form = validate_form(request, VideoForm, await read_video_fields(request, container.settings))
    result = await container.video.identify_video(
        RecognitionRequest(
            principal, collection, form.false_match_rate, form.source, form.liveness
        ),
        form.video,
        VideoOptions(form.fps, form.start_time),
        request.is_disconnected,
    )
    return await to_thread.run_sync(
        VideoIdentification.from_domain, result, container.profiles.notice or result.notice
    )
