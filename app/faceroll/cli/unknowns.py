"""`faceroll unknowns`: list, enroll and delete."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from faceroll.cli.common import (
    CollectionOption,
    ConsentOption,
    ExternalIdOption,
    JsonOption,
    UrlOption,
    forward_options_to_subcommand,
    open_client,
)
from faceroll.cli.failure import exit_with_error
from faceroll.cli.output import print_escaped, print_json, print_table

if TYPE_CHECKING:
    from faceroll.client.client import Client

IdArgument = Annotated[str, Argument(metavar="ID", help="From `faceroll unknowns`.")]
EventsOption = Annotated[
    list[str] | None, Option("--event", metavar="ID", help="Only this event. Repeatable.")
]

unknowns_app = typer.Typer(help="List, enroll and delete unknown faces.")


@unknowns_app.callback(invoke_without_command=True)
@unknowns_app.command("list")
def list_unknowns(
    context: typer.Context,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the events without a person, grouped by face, most recent first."""
    if context.invoked_subcommand:
        forward_options_to_subcommand(context)
        return
    with open_client(url, collection) as client:
        unknowns = list(client.list_unknowns())
    if as_json:
        print_json(unknowns)
        return
    rows = [
        (u["id"], u["event_count"], _format_time(u["first_time"]), _format_time(u["last_time"]))
        for u in unknowns
    ]
    print_table(("Id", "Visits", "First", "Last"), rows)


@unknowns_app.command("enroll")
def enroll_unknown(
    unknown_id: IdArgument,
    name: Annotated[str, Argument(help="A new or existing name.")],
    event_ids: EventsOption = None,
    external_id: ExternalIdOption = None,
    consent_date: ConsentOption = None,
    is_new: Annotated[bool, Option("--new", help="Fail if the name exists.")] = False,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Enroll an unknown face's best images, and name its events."""
    with open_client(url, collection) as client:
        result = client.enroll_unknown(
            unknown_id,
            name,
            external_id=external_id,
            consent={"given_at": consent_date} if consent_date else None,
            new=is_new,
            event_ids=event_ids,
        )
    if as_json:
        print_json(result)
        return
    counts = f"Photos: {len(result['sample_ids'])}. Events: {len(result['event_ids'])}."
    print_escaped(f"Enrolled {result['person']['name']}. {counts}")


@unknowns_app.command("delete")
def delete_unknown(
    unknown_id: IdArgument,
    event_ids: EventsOption = None,
    confirmed: Annotated[bool, Option("--yes", "-y", help="Skip the confirmation.")] = False,
    collection: CollectionOption = None,
    url: UrlOption = None,
) -> None:
    """Erase an unknown face's events."""
    with open_client(url, collection) as client:
        if not confirmed:
            event_ids = event_ids or _get_event_ids(client, unknown_id)
            typer.confirm(f"Events: {len(event_ids)}. Permanently erase them?", abort=True)
        client.delete_unknown(unknown_id, event_ids=event_ids)
    print_escaped("Erased.")


def _get_event_ids(client: Client, unknown_id: str) -> list[str]:
    unknown = next((item for item in client.list_unknowns() if item["id"] == unknown_id), None)
    if unknown is None:
        exit_with_error(f"no unknown face has the id {unknown_id!r}")
    return unknown["event_ids"]


def _format_time(text: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M}"
