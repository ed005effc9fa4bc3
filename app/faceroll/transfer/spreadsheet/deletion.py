"""Resolves a spreadsheet's rows to the enrolled people to erase."""

from collections import defaultdict
from collections.abc import Iterable

from faceroll.client.results import Named
from faceroll.names import build_match_key
from faceroll.transfer.spreadsheet.photos import build_name_key
from faceroll.transfer.spreadsheet.reader import PersonRow, Spreadsheet
from faceroll.transfer.spreadsheet.table import SpreadsheetError

MAX_DELETION_COUNT = 10_000  # the limit of POST /v1/people/delete, which is atomic


def select_people(
    spreadsheet: Spreadsheet, people: Iterable[Named], *, ignore_missing: bool
) -> tuple[list[Named], list[PersonRow]]:
    """Return the people and the ignored rows. Raise unless each row means exactly one person."""
    has_ids = bool(spreadsheet.list_headings("id"))
    if hidden_numbers := [row.number for row in spreadsheet.rows if row.is_hidden]:
        raise SpreadsheetError(
            f"row {hidden_numbers[0]} is hidden or filtered out ({len(hidden_numbers)} in all). "
            "Copy the rows to erase into a file of their own"
        )
    people_by_key = defaultdict(list)
    for person in people:
        key = person["external_id"] if has_ids else build_match_key(person["name"])
        people_by_key[key].append(person)
    selected, missing_rows, problems = [], [], []
    for row in spreadsheet.rows:
        if not (key := row.external_id if has_ids else build_match_key(row.name)):
            problems.append(f"row {row.number} has no {'id' if has_ids else 'name'}")
            continue
        match people_by_key[key]:
            case [] if ignore_missing:
                missing_rows.append(row)
            case []:
                problems.append(
                    f"row {row.number}: {row.external_id or row.name!r} is not enrolled. "
                    "--ignore-missing skips such rows"
                )
            case [person] if row.name and build_name_key(row.name) != build_name_key(
                person["name"]
            ):
                problems.append(
                    f"row {row.number}: the id {key!r} belongs to {person['name']!r}, "
                    f"not {row.name!r}. Correct the row, or pass --name-column ''"
                )
            case [person]:
                selected.append(person)
            case _:
                problems.append(
                    f"row {row.number}: several people are named {row.name!r}. Add an id column"
                )
    if len(selected) > MAX_DELETION_COUNT:
        problems.append(f"it lists more than {MAX_DELETION_COUNT:,} people. Split the file")
    if problems:
        raise SpreadsheetError(*problems)
    return selected, missing_rows
