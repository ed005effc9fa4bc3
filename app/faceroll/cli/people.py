"""`faceroll people`: list, update, merge, export and delete."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from faceroll.cli.common import (
    ArchiveArgument,
    CollectionOption,
    ConsentOption,
    ExpiresOption,
    ExternalIdOption,
    ForceOption,
    JsonOption,
    UrlOption,
    check_output_file,
    forward_options_to_subcommand,
    open_client,
)
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import escape_control_characters, print_escaped, print_json, print_table
from faceroll.cli.spreadsheet_options import (
    EncodingOption,
    IdColumnOption,
    NameColumnOption,
    SheetOption,
    build_read_options,
)

if TYPE_CHECKING:
    from faceroll.client.client import Client
    from faceroll.client.results import PersonRecord

NAME_HELP = "The full name, an external id, or the id."
NameArgument = Annotated[str, Argument(help=NAME_HELP)]

people_app = typer.Typer(help="List, change, export and delete people.")


@people_app.callback(invoke_without_command=True)
@people_app.command("list")
def list_people(
    context: typer.Context,
    search: Annotated[str, Option("--search", help="Part of a name or external id.")] = "",
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the enrolled people."""
    if context.invoked_subcommand:
        forward_options_to_subcommand(context)
        return
    with open_client(url, collection) as client:
        people = list(client.people(search))
    if as_json:
        print_json(people)
    else:
        rows = [(p["name"], p["external_id"] or "", p["sample_count"], p["id"]) for p in people]
        print_table(("Name", "External id", "Photos", "Id"), rows)


@people_app.command("rename")
def rename_person(
    name: NameArgument, new_name: str, collection: CollectionOption = None, url: UrlOption = None
) -> None:
    """Rename a person."""
    with open_client(url, collection) as client:
        person = client.update_person(_get_person(client, name)["id"], name=new_name)
    print_escaped(f"Renamed to {person['name']}.")


@people_app.command("update")
def update_person(
    name: NameArgument,
    external_id: ExternalIdOption = None,
    consent_date: ConsentOption = None,
    expires_at: ExpiresOption = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
) -> None:
    """Set a person's external id, consent or expiry. An empty value removes one."""
    options = {"external_id": external_id, "consent": consent_date, "expires_at": expires_at}
    values: dict[str, Any] = {
        key: text or None for key, text in options.items() if text is not None
    }
    if not values:
        exit_with_error("pass --external-id, --consent or --expires", ExitCode.USAGE)
    with open_client(url, collection) as client:
        person = _get_person(client, name)
        if consent_date:
            values["consent"] = {**(person["consent"] or {}), "given_at": consent_date}
        client.update_person(person["id"], **values)
    print_escaped(f"Updated {person['name']}.")


@people_app.command("export")
def export_person(
    name: NameArgument,
    file: ArchiveArgument,
    overwrite: ForceOption = False,
    collection: CollectionOption = None,
    url: UrlOption = None,
) -> None:
    """Write everything that is held about one person."""
    from faceroll.transfer.archive import write_atomically

    check_output_file(file, overwrite)
    with open_client(url, collection) as client, write_atomically(file) as temporary_path:
        temporary_path.write_bytes(client.export_person(_get_person(client, name)["id"]))
    print_escaped(f"Wrote {file}.")


@people_app.command("merge")
def merge_people(
    name: NameArgument,
    into: NameArgument,
    prefer: Annotated[
        Literal["source", "target"] | None,
        Option("--prefer", help="Whose metadata to keep where it differs: NAME's or INTO's."),
    ] = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
) -> None:
    """Move NAME's photos and metadata to INTO, and delete NAME."""
    with open_client(url, collection) as client:
        source, target = _get_person(client, name), _get_person(client, into)
        person = client.merge(source["id"], into=target["id"], prefer=prefer)
    print_escaped(f"Merged into {person['name']}. Photos: {person['sample_count']}.")


@people_app.command("delete")
def delete_person(
    name: Annotated[str | None, Argument(help=NAME_HELP)] = None,
    file: Annotated[
        Path | None,
        Option("--from", exists=True, dir_okay=False, help="A spreadsheet of people to erase."),
    ] = None,
    confirmed: Annotated[bool, Option("--yes", "-y", help="Skip the confirmation.")] = False,
    is_dry_run: Annotated[bool, Option("--dry-run", help="Only list who would be erased.")] = False,
    ignore_missing: Annotated[
        bool, Option("--ignore-missing", help="Skip the rows of people who are not enrolled.")
    ] = False,
    id_heading: IdColumnOption = None,
    name_headings: NameColumnOption = None,
    sheet_name: SheetOption = None,
    encoding: EncodingOption = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
) -> None:
    """Erase a person and their photos, or everyone in a spreadsheet."""
    if file and name is None:
        from faceroll.cli.spreadsheet import delete_listed_people

        read_options = build_read_options(
            {"id": id_heading, "name": name_headings, "photo": "", "consent": "", "expiry": ""},
            sheet_name,
            encoding,
        )
        delete_listed_people(
            file,
            read_options,
            collection,
            url,
            confirmed=confirmed,
            is_dry_run=is_dry_run,
            ignore_missing=ignore_missing,
        )
        return
    if file or name is None:
        exit_with_error("pass exactly one of NAME and --from FILE", ExitCode.USAGE)
    if any((ignore_missing, id_heading, name_headings, sheet_name, encoding)):
        exit_with_error("the spreadsheet options require --from FILE", ExitCode.USAGE)
    with open_client(url, collection) as client:
        person = _get_person(client, name)
        if is_dry_run:
            print_escaped(f"Would erase {person['name']}.")
            return
        if not confirmed:
            prompt = escape_control_characters(f"Permanently erase {person['name']}?")
            typer.confirm(prompt, abort=True)
        client.delete_person(person["id"])
    print_escaped(f"Erased {person['name']}.")


def _get_person(client: Client, name: str) -> PersonRecord:
    from faceroll.client.errors import PersonNotFound
    from faceroll.names import build_match_key, casefold_name

    match_key = build_match_key(name)
    people = list(client.people(name.strip()))
    namesakes = [p for p in people if build_match_key(p["name"]) == match_key]
    exact_matches = [p for p in namesakes if casefold_name(p["name"]) == casefold_name(name)]
    id_matches = [p for p in people if p["external_id"] == name and p not in namesakes]
    if not all(person["external_id"] for person in namesakes):
        namesakes = exact_matches or namesakes
    match namesakes + id_matches:
        case [person]:
            return person
        case [_, *_]:
            exit_with_error(f"{name!r} means several people. Pass an external id or the id.")
    try:
        return client.person(name)
    except PersonNotFound:
        return exit_with_error(f"no person is named {name!r}. `faceroll people` lists the names.")
