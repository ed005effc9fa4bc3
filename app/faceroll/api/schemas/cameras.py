"""Request and response bodies of the camera routes."""

from base64 import b64encode
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from faceroll import domain
from faceroll.api.schemas.fields import Source
from faceroll.api.schemas.requests import StrictModel
from faceroll.api.schemas.responses import Box, Named, Notice, Quality, ResponseModel
from faceroll.cameras import analyzer
from faceroll.cameras.live import ConnectionTestResult
from faceroll.cameras.urls import redact_url
from faceroll.events.payloads import OptionalLiveness
from faceroll_core.liveness.decision import LivenessMode
from faceroll_core.matching.decision import Decision
from faceroll_core.tracking.tracker import DEFAULT_FPS, DEFAULT_MIN_FACE_SIZE

REGION_TOLERANCE = 1e-3  # for rounded fractions

Url = Annotated[
    str,
    Field(min_length=1, max_length=2000, description="rtsp, rtsps, or http(s) for MJPEG or a JPEG"),
]
Fps = Annotated[float, Field(ge=1, le=30, description="Frames analyzed per second")]
MinFaceSize = Annotated[int, Field(ge=12, le=2000, description="Pixels, from brow to chin")]


class CameraRegion(StrictModel):
    """Fractions of the frame. A face whose center is outside it is ignored."""

    x: float = Field(ge=0, le=0.99)
    y: float = Field(ge=0, le=0.99)
    width: float = Field(ge=0.01, le=1)
    height: float = Field(ge=0.01, le=1)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if max(self.x + self.width, self.y + self.height) > 1 + REGION_TOLERANCE:
            raise ValueError("x + width and y + height must be at most 1")
        return self

    def to_domain(self) -> domain.CameraRegion:
        return domain.CameraRegion(**dict(self))


class NewCamera(StrictModel):
    name: Source
    url: Url
    verify_tls: bool = Field(True, description="False accepts a self-signed certificate")
    enabled: bool = True
    fps: Fps = DEFAULT_FPS
    region: CameraRegion | None = None
    min_face_size: MinFaceSize = DEFAULT_MIN_FACE_SIZE
    liveness: LivenessMode = "reject_spoof"

    def to_domain(self) -> domain.CameraSettings:
        region = self.region.to_domain() if self.region else None
        return domain.CameraSettings(**self.model_dump(exclude={"region"}), region=region)


class CameraChange(StrictModel):
    name: Source | None = None
    url: Url | None = None
    verify_tls: bool | None = None
    enabled: bool | None = None
    fps: Fps | None = None
    region: CameraRegion | None = Field(None, description="Null is the whole frame")
    min_face_size: MinFaceSize | None = None
    liveness: LivenessMode | None = None

    def get_changes(self) -> dict[str, Any]:
        changes = self.model_dump(exclude_none=True)
        if "region" in self.model_fields_set:
            changes["region"] = self.region.to_domain() if self.region else None
        return changes


class CameraTest(StrictModel):
    url: Url | None = None
    camera_id: str | None = Field(None, description="Supplies `url`, or its masked parts")
    verify_tls: bool | None = None

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if self.url is None and self.camera_id is None:
            raise ValueError("send url or camera_id")
        return self


class Camera(ResponseModel):
    id: str
    name: str
    url: str = Field(description="With `***` for its credentials and its query")
    verify_tls: bool
    enabled: bool
    fps: float
    region: CameraRegion | None
    min_face_size: int
    liveness: LivenessMode
    state: domain.CameraState
    error: str | None = Field(description="Why `state` is `failed`")
    created_at: datetime

    @classmethod
    def from_domain(cls, camera: domain.Camera) -> Self:
        return cls.build(
            camera, **asdict(camera.settings) | {"url": redact_url(camera.settings.url)}
        )


class CameraTestResult(ResponseModel):
    connected: bool
    error: str | None
    width: int | None
    height: int | None
    codec: str | None
    fps: float | None = Field(description="Measured; null for a snapshot URL")
    image: str | None = Field(description="A small JPEG, in base64")

    @classmethod
    def from_domain(cls, result: ConnectionTestResult) -> Self:
        probe = result.probe
        return cls(
            connected=probe is not None,
            error=result.error,
            width=probe.frame.width if probe else None,
            height=probe.frame.height if probe else None,
            codec=probe.codec if probe else None,
            fps=probe.fps if probe else None,
            image=b64encode(result.jpeg).decode() if result.jpeg else None,
        )


class CameraTrack(ResponseModel):
    id: str
    box: Box
    decision: Decision
    person: Named | None
    score: float | None
    liveness: OptionalLiveness
    quality: Quality = Field(description="Of the best view, which is the one enrolled")


class CameraView(ResponseModel):
    image: str = Field(description="A JPEG in base64, scaled down to `max_size`")
    width: int = Field(description="Of the unscaled frame, whose pixels the boxes are in")
    height: int
    tracks: list[CameraTrack]
    notice: Notice

    @classmethod
    def from_domain(cls, view: analyzer.CameraView, jpeg: bytes) -> Self:
        tracks = [
            CameraTrack.build(track, id=id_, box=track.face.box, quality=track.observation.quality)
            for id_, track in view.tracks.items()
        ]
        return cls.build(
            view.frame, image=b64encode(jpeg).decode(), tracks=tracks, notice=view.notice
        )
