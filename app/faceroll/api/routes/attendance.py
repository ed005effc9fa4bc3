import datetime as dt
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Response

from faceroll.api.auth import EnrollCollection
from faceroll.api.dependencies import Container
from faceroll.api.schemas.fields import Day, Source
from faceroll.api.schemas.responses import Named, Page, ResponseModel
from faceroll.csv_output import encode_csv
from faceroll.errors import ServiceError
from faceroll.services import attendance

CSV_HEADINGS = ("date", "name", "external_id", "first_time", "last_time", "event_count")

router = APIRouter(prefix="/v1", tags=["events"])


class AttendanceItem(ResponseModel):
    person: Named
    date: dt.date
    first_time: dt.datetime | None
    last_time: dt.datetime | None
    event_count: int

    @classmethod
    def from_domain(cls, item: attendance.AttendanceItem) -> Self:
        first_time, last_time, event_count = item.presence or (None, None, 0)
        return cls.build(item, first_time=first_time, last_time=last_time, event_count=event_count)


@router.get(
    "/attendance",
    operation_id="list_attendance",
    response_model=Page[AttendanceItem],
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def list_attendance(
    container: Container,
    collection: EnrollCollection,
    date: Annotated[Day | None, Query(description="Default: today")] = None,
    since: Annotated[Day | None, Query(description="The first day")] = None,
    until: Annotated[Day | None, Query(description="The last day. Default: today")] = None,
    timezone: Annotated[str, Query(max_length=64, description="An IANA name")] = "UTC",
    source: Source | None = None,
    output_format: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    cursor: str | None = None,
) -> Page[AttendanceItem] | Response:
    """List each person's first and last time on each local day. A CSV has every page."""
    if date and (since or until):
        raise ServiceError("invalid_request", "Send either date, or since and until.")
    zone = _load_timezone(timezone)
    last_day = date or until or dt.datetime.now(zone).date()
    query = attendance.AttendanceQuery(since or last_day, last_day, zone, source)
    if output_format == "json":
        page = container.attendance.list_page(collection, query, limit, cursor)
        return Page[AttendanceItem].from_domain(page, AttendanceItem.from_domain)
    rows = _build_csv_rows(container.attendance.list_all(collection, query), zone)
    headers = {"Content-Disposition": f'attachment; filename="attendance-{query.first_day}.csv"'}
    return Response(encode_csv(CSV_HEADINGS, rows), headers=headers, media_type="text/csv")


def _load_timezone(name: str) -> ZoneInfo:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name)
    raise ServiceError("invalid_request", "timezone must be an IANA name, such as Europe/Paris.")


def _build_csv_rows(
    items: Iterable[attendance.AttendanceItem], zone: ZoneInfo
) -> Iterable[tuple[object, ...]]:
    """Times are local and have no offset, which is the form that Excel reads as a time."""
    for item in items:
        *times, event_count = item.presence or (None, None, 0)
        local_times = [
            time and time.astimezone(zone).replace(tzinfo=None, microsecond=0) for time in times
        ]
        yield item.date, item.person.name, item.person.external_id, *local_times, event_count
