"""The request and response of POST /v1/identify/video."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field

from faceroll.api.schemas.fields import Source, UtcTime
from faceroll.api.schemas.forms import parse_empty_as_none
from faceroll.api.schemas.requests import FpirField, LivenessField, StrictModel
from faceroll.api.schemas.responses import Box, Notice, Person, ResponseModel
from faceroll.events.payloads import OptionalLiveness
from faceroll.services.video import VideoResult
from faceroll_core.matching.decision import Decision
from faceroll_core.tracking.tracker import DEFAULT_FPS

MIN_FPS, MAX_FPS = 1, 30

Seconds = Annotated[float, AfterValidator(lambda seconds: round(seconds, 3))]


class VideoForm(StrictModel):
    video: bytes
    fps: float = Field(DEFAULT_FPS, ge=MIN_FPS, le=MAX_FPS, description="Frames analyzed a second")
    false_match_rate: FpirField | None = None
    source: Annotated[Source | None, BeforeValidator(parse_empty_as_none)] = None
    liveness: LivenessField = None
    start_time: Annotated[UtcTime | None, BeforeValidator(parse_empty_as_none)] = Field(
        None, description="When the first frame was recorded, for events. Needs the enroll role"
    )


class Video(ResponseModel):
    width: int
    height: int
    duration: Seconds = Field(description="Of the part that could be read")
    truncated: bool = Field(description="The file ends before the recording does")
    damaged_frame_count: int = Field(
        description="Frames that were decoded with errors, or not at all"
    )


class TrackDetection(ResponseModel):
    time: Seconds
    box: Box


class Track(ResponseModel):
    start: Seconds
    end: Seconds
    decision: Decision
    person: Person | None
    score: float | None
    liveness: OptionalLiveness
    decided_at: Seconds | None = Field(description="When a camera would have announced `decision`")
    detections: list[TrackDetection]


class VideoIdentification(ResponseModel):
    video: Video
    tracks: list[Track]
    notice: Notice

    @classmethod
    def from_domain(cls, result: VideoResult, notice: str | None) -> Self:
        video = Video.build(result, truncated=result.is_truncated)
        return cls.build(result, video=video, notice=notice)
