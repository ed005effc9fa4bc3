import asyncio
from collections.abc import Awaitable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.requests import ClientDisconnect

from faceroll.api.auth import AdminCollection
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.cameras import (
    Camera,
    CameraChange,
    CameraTest,
    CameraTestResult,
    CameraView,
    NewCamera,
)
from faceroll.api.schemas.feedback import Confirmation
from faceroll.api.schemas.responses import Enrollment, JpegResponse, Page
from faceroll.cameras.live import PREVIEW_SIZE

MAX_SIZE_QUERY = Query(ge=32, le=8192, description="Of the JPEG's longer side, in pixels")
NO_STORE_HEADERS = {"Cache-Control": "no-store"}

router = APIRouter(prefix="/v1/cameras", tags=["cameras"])


@router.get("", operation_id="list_cameras")
def list_cameras(
    container: Container,
    collection: AdminCollection,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Camera]:
    page = container.cameras.list_cameras(collection, limit, cursor)
    return Page[Camera].from_domain(page, Camera.from_domain)


@router.post("", operation_id="create_camera", status_code=201)
def create_camera(body: NewCamera, container: Container, collection: AdminCollection) -> Camera:
    """Read the stream at `url`, and record each visit as an event whose source is `name`."""
    return Camera.from_domain(container.cameras.create_camera(collection, body.to_domain()))


@router.post("/test", operation_id="test_camera")
async def test_camera(
    body: CameraTest, container: Container, collection: AdminCollection, request: Request
) -> CameraTestResult:
    """Connect once, and return the stream's properties or the error."""
    test = container.live_cameras.test_connection(
        collection, body.camera_id, body.url, body.verify_tls
    )
    return CameraTestResult.from_domain(await _cancel_on_disconnect(request, test))


@router.get("/{camera_id}", operation_id="get_camera")
def get_camera(camera_id: str, container: Container, collection: AdminCollection) -> Camera:
    return Camera.from_domain(container.cameras.get_camera(collection, camera_id))


@router.patch("/{camera_id}", operation_id="update_camera")
def update_camera(
    camera_id: str, body: CameraChange, container: Container, collection: AdminCollection
) -> Camera:
    """`***` in `url` keeps the stored credentials, if the scheme, host and port are unchanged."""
    camera = container.cameras.update_camera(collection, camera_id, body.get_changes())
    return Camera.from_domain(camera)


@router.delete("/{camera_id}", operation_id="delete_camera", status_code=204)
def delete_camera(camera_id: str, container: Container, collection: AdminCollection) -> None:
    container.cameras.delete_camera(collection, camera_id)


@router.get(
    "/{camera_id}/snapshot", operation_id="get_camera_snapshot", response_class=JpegResponse
)
async def get_snapshot(
    camera_id: str,
    container: Container,
    collection: AdminCollection,
    max_size: Annotated[int | None, MAX_SIZE_QUERY] = None,
) -> JpegResponse:
    jpeg = await container.live_cameras.get_snapshot(collection, camera_id, max_size)
    return JpegResponse(jpeg, headers=NO_STORE_HEADERS)


@router.get("/{camera_id}/view", operation_id="get_camera_view")
async def get_view(
    camera_id: str,
    container: Container,
    collection: AdminCollection,
    response: Response,
    max_size: Annotated[int, MAX_SIZE_QUERY] = PREVIEW_SIZE,
) -> CameraView:
    """Return the last analyzed frame, with its tracks."""
    response.headers.update(NO_STORE_HEADERS)
    view, jpeg = await container.live_cameras.get_view(collection, camera_id, max_size)
    return CameraView.from_domain(view, jpeg)


@router.post(
    "/{camera_id}/tracks/{track_id}/enroll", operation_id="enroll_camera_track", status_code=201
)
async def enroll_track(
    camera_id: str,
    track_id: str,
    container: Container,
    collection: AdminCollection,
    body: Confirmation | None = None,
) -> Enrollment:
    """Enroll the best view of a recent track. An empty body confirms its person."""
    person = (body or Confirmation.model_validate({})).to_domain()
    result, profile = await container.live_cameras.enroll_track(
        collection, camera_id, track_id, person
    )
    return Enrollment.from_domain(result, profile, container.profiles.notice)


async def _cancel_on_disconnect[Result](request: Request, work: Awaitable[Result]) -> Result:
    """The body must have been read, so that the next message is the disconnection."""
    task, disconnection = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((task, disconnection), return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnection.cancel()
