"""The request and the response of POST /v1/identify/frame."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from faceroll.api.schemas.fields import Source
from faceroll.api.schemas.forms import ImageField, parse_empty_as_none
from faceroll.api.schemas.requests import LivenessField, StrictModel
from faceroll.api.schemas.responses import Box, Notice, Person, Quality, ResponseModel, Size
from faceroll.events.payloads import OptionalLiveness
from faceroll.services.frame_streams import FrameResult
from faceroll_core.matching.decision import Decision


class FrameForm(StrictModel):
    image: ImageField
    stream: str = Field(
        min_length=1, max_length=64, description="Any id, the same for each frame of one camera"
    )
    source: Annotated[Source | None, BeforeValidator(parse_empty_as_none)] = None
    liveness: LivenessField = None


class FrameFace(ResponseModel):
    track_id: int = Field(description="Constant while the face stays in view, on one replica")
    box: Box
    decision: Decision = Field(description="`uncertain` until the track is decided")
    person: Person | None
    score: float | None = Field(description="An identify key gets it only for a match")
    liveness: OptionalLiveness
    quality: Quality = Field(description="Of the track's best view")


class FrameFaces(ResponseModel):
    image: Size
    faces: list[FrameFace]
    notice: Notice

    @classmethod
    def from_domain(cls, result: FrameResult) -> Self:
        faces = [
            FrameFace.build(
                track, track_id=track.id, box=track.face.box, quality=track.observation.quality
            )
            for track in result.tracks
        ]
        return cls.build(result, faces=faces)
