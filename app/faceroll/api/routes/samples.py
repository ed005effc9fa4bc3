"""Enrolled samples: single ones, the review list, the map, and export and import."""

from typing import Annotated

from fastapi import APIRouter, Query

from faceroll.api.auth import EnrollCollection
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.requests import SampleChange
from faceroll.api.schemas.responses import Finding, JpegResponse, OwnedSample, Page, Point
from faceroll.api.schemas.transfer import (
    Exported,
    Import,
    ImportBatch,
    ImportBatchReceipt,
    ImportReceipt,
)

router = APIRouter(prefix="/v1")


@router.get("/samples/{sample_id}", operation_id="get_sample", tags=["samples"])
def get_sample(sample_id: str, container: Container, collection: EnrollCollection) -> OwnedSample:
    return OwnedSample.build(container.samples.get_sample(collection, sample_id))


@router.get(
    "/samples/{sample_id}/image",
    operation_id="get_sample_image",
    tags=["samples"],
    response_class=JpegResponse,
)
def get_sample_image(
    sample_id: str, container: Container, collection: EnrollCollection
) -> JpegResponse:
    """Return the stored face chip, byte for byte. The uploaded photo is never stored."""
    return JpegResponse(container.samples.get_chip_jpeg(collection, sample_id))


@router.patch("/samples/{sample_id}", operation_id="move_sample", tags=["samples"])
def move_sample(
    sample_id: str, body: SampleChange, container: Container, collection: EnrollCollection
) -> OwnedSample:
    """Move a sample to another person."""
    return OwnedSample.build(container.samples.move_sample(collection, sample_id, body.person_id))


@router.delete(
    "/samples/{sample_id}", operation_id="delete_sample", tags=["samples"], status_code=204
)
def delete_sample(sample_id: str, container: Container, collection: EnrollCollection) -> None:
    """The person remains, even if this was their last sample."""
    container.samples.delete_sample(collection, sample_id)


@router.get("/review", operation_id="review", tags=["review"])
async def list_findings(
    container: Container,
    collection: EnrollCollection,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Finding]:
    """List probable errors in the gallery, wrong labels first."""
    page = await container.review.list_findings(collection, limit, cursor)
    return Page[Finding].from_domain(page, Finding.from_domain)


@router.post(
    "/review/{finding_id}/dismiss", operation_id="dismiss_finding", tags=["review"], status_code=204
)
def dismiss_finding(finding_id: str, container: Container, collection: EnrollCollection) -> None:
    """Exclude a finding from the list permanently."""
    container.review.dismiss_finding(collection, finding_id)


@router.get("/map", operation_id="get_map", tags=["review"])
def get_map(
    container: Container,
    collection: EnrollCollection,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 2000,
    cursor: str | None = None,
) -> Page[Point]:
    """List the samples' GILTSA coordinates, oldest first. Empty below 20 samples."""
    page = container.samples.list_with_coordinates(collection, limit, cursor)
    return Page[Point].from_domain(page, Point.from_domain)


@router.get("/export", operation_id="export_samples", tags=["transfer"])
def export_samples(
    container: Container,
    collection: EnrollCollection,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Exported]:
    """List every sample with its chip, oldest first."""
    page = container.exports.export_samples(collection, limit, cursor)
    return Page[Exported].from_domain(page, Exported.from_domain)


@router.post("/import", operation_id="import_samples", tags=["transfer"], status_code=201)
async def import_samples(
    body: Import, container: Container, collection: EnrollCollection
) -> ImportReceipt:
    """Enroll one person's exported samples. Repeating the request adds no duplicates."""
    result = await container.enrollment.import_samples(collection, *body.to_domain())
    return ImportReceipt.from_domain(result)


@router.post("/import/batch", operation_id="import_batch", tags=["transfer"], status_code=201)
async def import_batch(
    body: ImportBatch, container: Container, collection: EnrollCollection
) -> ImportBatchReceipt:
    """Store several bodies of `POST /v1/import` in order, and embed them on every core.

    The batch stops at the first import that fails, so `receipts` may be shorter than `imports`.
    If that is the first import, the response is its error.
    """
    imports = [item.to_domain() for item in body.imports]
    results = await container.enrollment.import_batch(collection, imports)
    return ImportBatchReceipt(receipts=list(map(ImportReceipt.from_domain, results)))
