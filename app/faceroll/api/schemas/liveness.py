"""The bodies of the liveness calibration routes."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from faceroll.api.schemas.fields import Source
from faceroll.api.schemas.requests import StrictModel
from faceroll.api.schemas.responses import ResponseModel
from faceroll.runtime.liveness_calibrations import CalibratedSource
from faceroll.services.liveness_calibration import ExampleKind, SkipReason
from faceroll_core.liveness.calibration import CalibrationMethod
from faceroll_core.liveness.validation import ValidationReason

REASON_DETAILS: dict[ValidationReason, str] = {
    "beats_default": "The calibration beats the default on these examples, and is in use.",
    "default_is_as_good": "The default is at least as good on these examples, and stays in use.",
    "too_few_examples": (
        "The default stays in use until there are two different views each of live faces and of "
        "attacks. Add examples, and change the distance and angle between them."
    ),
    "not_separable": (
        "The live and attack examples cannot be told apart, so the default stays in use. "
        "Check that none was sent as the wrong kind."
    ),
}


class CalibrationForm(StrictModel):
    source: Source
    live: list[bytes] = Field(default_factory=list, description="Photos of people at the camera")
    attack: list[bytes] = Field(default_factory=list, description="Photos of prints and screens")

    @model_validator(mode="after")
    def _require_photos(self) -> Self:
        if not (self.live or self.attack):
            raise ValueError("send at least one photo as live or attack")
        return self


class LivenessCalibration(ResponseModel):
    source: str
    kept: bool = Field(description="Whether it is in use instead of the default")
    reason: ValidationReason
    detail: str = Field(description="`reason` as a sentence")
    method: CalibrationMethod | None
    apcer: float | None = Field(description="Attacks that are live, cross-validated")
    bpcer: float | None = Field(description="Live faces that are not, cross-validated")
    default_apcer: float | None = Field(description="Of the default, on the same examples")
    default_bpcer: float | None
    live_count: int = Field(description="Stored examples, of this and earlier requests")
    attack_count: int
    updated_at: datetime

    @classmethod
    def from_domain(cls, calibrated: CalibratedSource, **fields: object) -> Self:
        report = calibrated.report
        for prefix, rates in (("", report.rates), ("default_", report.default_rates)):
            fields[f"{prefix}apcer"] = rates and round(rates.apcer, 4)
            fields[f"{prefix}bpcer"] = rates and round(rates.bpcer, 4)
        return cls.build(
            report,
            source=calibrated.source,
            kept=report.calibration is not None,
            detail=REASON_DETAILS[report.reason],
            updated_at=calibrated.updated_at,
            **fields,
        )


class SkippedPhoto(ResponseModel):
    kind: ExampleKind
    index: int = Field(description="Zero-based, among the request's photos of this kind")
    reason: SkipReason


class LivenessCalibrationResult(LivenessCalibration):
    skipped: list[SkippedPhoto]
