"""The responses of detect, identify and verify."""

from typing import Annotated, Any, Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from faceroll.api.schemas.responses import (
    Box,
    Candidate,
    Notice,
    Person,
    Quality,
    ResponseModel,
    Size,
)
from faceroll.events.payloads import OptionalLiveness
from faceroll.services import recognition, verification
from faceroll_core.arrays import FloatArray
from faceroll_core.matching.decision import Decision

Landmarks = Annotated[
    list[list[float]],
    Field(description="Five [x, y] in pixels: both eyes, the nose tip, both mouth corners"),
]


def _round_values(values: FloatArray, digit_count: int) -> list[Any]:
    """Round as float64: a rounded float32 would still serialize with 17 digits."""
    return values.astype(float).round(digit_count).tolist()


class Face(ResponseModel):
    box: Box
    landmarks: Landmarks
    quality: Quality
    liveness: OptionalLiveness
    decision: Decision
    person: Person | None
    candidates: list[Candidate]

    @classmethod
    def from_domain(cls, identified: recognition.IdentifiedFace) -> Self:
        person = identified.candidates[0].person if identified.decision == "match" else None
        landmarks = _round_values(identified.face.landmarks, 1)
        return cls.build(identified, box=identified.face.box, landmarks=landmarks, person=person)


class Pose(ResponseModel):
    yaw: float = Field(description="Degrees; positive if turned toward the image's right")
    pitch: float = Field(description="Degrees; positive if tilted up")
    roll: float = Field(description="Degrees; positive if clockwise")


class DetectedFace(ResponseModel):
    box: Box
    confidence: float = Field(description="The detector's score, from 0 to 1")
    landmarks: Landmarks
    pose: Pose
    quality: Quality
    liveness: OptionalLiveness
    embedding: list[float] | SkipJsonSchema[None] = Field(
        None, description="A unit vector, if requested", exclude_if=lambda value: value is None
    )

    @classmethod
    def from_domain(cls, analyzed: recognition.AnalyzedFace) -> Self:
        face, embedding = analyzed.face, analyzed.embedding
        return cls.build(
            analyzed,
            box=face.box,
            confidence=round(face.confidence, 4),
            landmarks=_round_values(face.landmarks, 1),
            embedding=None if embedding is None else _round_values(embedding, 6),
        )


class Detection(ResponseModel):
    image: Size
    faces: list[DetectedFace]
    fingerprint: str | SkipJsonSchema[None] = Field(
        None,
        description="Embeddings are comparable only if their fingerprints are equal",
        exclude_if=lambda value: value is None,
    )
    notice: Notice

    @classmethod
    def from_domain(cls, result: recognition.AnalysisResult) -> Self:
        faces = [DetectedFace.from_domain(face) for face in result.faces]
        return cls.build(result, image=result.detection.image, faces=faces)


class Faces(ResponseModel):
    image: Size
    model_version: int
    threshold: float = Field(description="The minimum score of a match")
    faces: list[Face]
    profile: str
    notice: Notice

    @classmethod
    def from_domain(cls, result: recognition.IdentificationResult, notice: str | None) -> Self:
        faces = [Face.from_domain(face) for face in result.faces]
        image, profile = result.detection.image, result.detection.profile_name
        return cls.build(result, image=image, faces=faces, profile=profile, notice=notice)


class Verification(ResponseModel):
    decision: Decision
    score: float
    threshold: float
    box: Box
    liveness: OptionalLiveness
    notice: Notice

    @classmethod
    def from_domain(cls, result: verification.VerificationResult) -> Self:
        return cls.build(
            result.decisions[0],
            box=result.detection.faces[0].box,
            liveness=result.livenesses[0],
            notice=result.notice,
        )
