"""Liveness calibration per source."""

from fastapi import APIRouter, Request

from faceroll.api.auth import AdminCollection, CurrentPrincipal
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.openapi import build_openapi_body
from faceroll.api.schemas.forms import EXAMPLE_FIELDS
from faceroll.api.schemas.liveness import (
    CalibrationForm,
    LivenessCalibration,
    LivenessCalibrationResult,
)
from faceroll.api.schemas.responses import Page
from faceroll.api.uploads import is_json, is_multipart, read_fields, validate_form
from faceroll.errors import ServiceError

router = APIRouter(prefix="/v1/admin/liveness", tags=["liveness"])


@router.post(
    "/calibrate",
    operation_id="calibrate_liveness",
    openapi_extra=build_openapi_body(CalibrationForm, accepts_raw_body=False),
)
async def calibrate_source(
    request: Request, container: Container, principal: CurrentPrincipal, collection: AdminCollection
) -> LivenessCalibrationResult:
    """Add examples to those that the source has, and refit it. No photo is stored."""
    if not (is_multipart(request) or is_json(request)):  # a raw body names no kind
        detail = (
            "Content-Type must be multipart/form-data (curl -F live=@me.jpg -F attack=@print.jpg), "
            "or application/json with the photos in base64."
        )
        raise ServiceError("unsupported_media_type", detail)
    fields = await read_fields(request, container.settings, EXAMPLE_FIELDS)
    form = validate_form(request, CalibrationForm, fields)
    principal.resolve_source(form.source)
    calibrated, skipped = await container.liveness_calibration.add_examples(
        collection, form.source, {"live": form.live, "attack": form.attack}
    )
    return LivenessCalibrationResult.from_domain(calibrated, skipped=skipped)


@router.get("", operation_id="list_liveness_calibrations")
def list_calibrations(
    container: Container,
    collection: AdminCollection,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[LivenessCalibration]:
    """List the sources that have examples, by name."""
    page = container.liveness_calibration.list_sources(collection, limit, cursor)
    return Page[LivenessCalibration].from_domain(page, LivenessCalibration.from_domain)


@router.delete("/{source:path}", operation_id="delete_liveness_calibration", status_code=204)
def delete_calibration(
    source: str, container: Container, principal: CurrentPrincipal, collection: AdminCollection
) -> None:
    """Erase the source's examples, so that the default applies again."""
    principal.resolve_source(source)
    container.liveness_calibration.delete_source(collection, source)
