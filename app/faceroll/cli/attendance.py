"""`faceroll attendance`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from faceroll.cli.common import (
    CollectionOption,
    ForceOption,
    JsonOption,
    UrlOption,
    check_output_file,
    open_client,
)
from faceroll.cli.output import print_escaped, print_json, print_table


def list_attendance(
    since: Annotated[str | None, Option("--since", metavar="DATE", help="The first day.")] = None,
    until: Annotated[
        str | None,
        Option("--until", "--date", metavar="DATE", help="The last or only day. [default: today]"),
    ] = None,
    timezone: Annotated[
        str | None, Option("--timezone", help="An IANA name. [default: this machine's]")
    ] = None,
    source: Annotated[str | None, Option("--source", help="Only this source's events.")] = None,
    csv_path: Annotated[
        Path | None, Option("--csv", metavar="FILE", dir_okay=False, help="Write a file for Excel.")
    ] = None,
    overwrite: ForceOption = False,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List each person's first and last time on each day, with those who were absent."""
    from zoneinfo import ZoneInfo

    from tzlocal import get_localzone_name

    timezone = timezone or get_localzone_name() or "UTC"
    with open_client(url, collection) as client:
        if csv_path:
            check_output_file(csv_path, overwrite)
            csv_path.write_bytes(
                client.export_attendance(since=since, until=until, timezone=timezone, source=source)
            )
            print_escaped(f"Wrote {csv_path}.")
            return
        items = list(
            client.list_attendance(since=since, until=until, timezone=timezone, source=source)
        )
    if as_json:
        print_json(items)
        return

    def format_time(text: str | None) -> str:
        return (
            f"{datetime.fromisoformat(text).astimezone(ZoneInfo(timezone)):%H:%M}"
            if text
            else "absent"
        )

    rows = [
        (
            i["date"],
            i["person"]["name"],
            i["person"]["external_id"] or "",
            format_time(i["first_time"]),
            format_time(i["last_time"]),
            i["event_count"],
        )
        for i in items
    ]
    print_table(("Date", "Name", "External id", f"First ({timezone})", "Last", "Visits"), rows)
