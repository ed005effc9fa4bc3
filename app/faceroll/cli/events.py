"""`faceroll events`."""

from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from faceroll.cli.common import CollectionOption, JsonOption, UrlOption, open_client
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import print_escaped, print_json, print_table

if TYPE_CHECKING:
    from faceroll.client.results import Event

DEFAULT_LIMIT = 100


def list_events(
    follow: Annotated[
        bool, Option("--follow", "-f", help="Print new events as they occur, one per line.")
    ] = False,
    person_id: Annotated[str | None, Option("--person-id", help="Only this person's.")] = None,
    source: Annotated[str | None, Option("--source", help="Only this source's.")] = None,
    decision: Annotated[
        str | None, Option("--decision", help="match, uncertain or unknown.")
    ] = None,
    since: Annotated[
        str | None, Option("--since", metavar="TIME", help="Inclusive; UTC without an offset.")
    ] = None,
    until: Annotated[str | None, Option("--until", metavar="TIME", help="Exclusive.")] = None,
    limit: Annotated[
        int | None,
        Option(
            "--limit", min=0, help="Events to print; 0 for all. [default: 100; 0 with --follow]"
        ),
    ] = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List visits, newest first, or follow them."""
    if follow and until:
        exit_with_error("--follow cannot be combined with --until", ExitCode.USAGE)
    filters: dict[str, Any] = {
        "person_id": person_id,
        "source": source,
        "decision": decision,
        "since": since,
    }
    with open_client(url, collection) as client:
        if follow:
            for event in islice(client.stream_events(**filters), limit or None):
                if as_json:
                    print_json(event)
                else:
                    print_escaped("  ".join(_build_row(event)))
            return
        all_events = client.list_events(**filters, until=until)
        events = list(islice(all_events, DEFAULT_LIMIT if limit is None else limit or None))
    if as_json:
        print_json(events)
    else:
        print_table(("Time", "Source", "Decision", "Name", "Score", "Id"), map(_build_row, events))


def _build_row(event: Event) -> tuple[str, ...]:
    return (
        datetime.fromisoformat(event["time"]).astimezone().isoformat(timespec="seconds"),
        event["source"],
        event["decision"],
        event["person"]["name"] if event["person"] else "-",
        "-" if event["score"] is None else f"{event['score']:.2f}",
        event["id"],
    )
