"""The terminal side of importing a directory: the conflict prompt and the hint about ids."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from faceroll.cli.output import escape_control_characters, print_to_stderr, track_progress

if TYPE_CHECKING:
    from faceroll.client.client import Client, FaceChoice
    from faceroll.transfer.directories import PhotoListing
    from faceroll.transfer.directory_import import ConflictAction
    from faceroll.transfer.name_groups import NameGroup
    from faceroll.transfer.outcomes import Outcome

MAX_PROMPT_LINES = 10
ACTIONS_BY_ANSWER: dict[str, ConflictAction] = {"1": "merge", "2": "separate", "3": "skip"}

ConflictOption = Annotated[
    Literal["merge", "separate", "skip"] | None,
    typer.Option(
        "--on-conflict",
        help="For files such as Ada_1.jpg and Ada_2.jpg whose faces differ. "
        "[default: ask in a terminal, else separate]",
    ),
]


def import_directory(
    client: Client,
    root: Path,
    listing: PhotoListing,
    face: FaceChoice,
    thread_count: int,
    conflict_action: ConflictAction | None,
) -> Iterator[Outcome]:
    from faceroll.transfer.directory_import import DirectoryImporter
    from faceroll.transfer.file_names import parse_file_name
    from faceroll.transfer.outcomes import Outcome

    top_level_paths = (path for _, path in listing.photos if path.parent == root)
    if id_paths := [path for path in top_level_paths if parse_file_name(path.stem).is_id]:
        print_to_stderr(
            f"File names such as {id_paths[0].name} look like ids, and become people's names. "
            "To get names from a spreadsheet, use `faceroll import FILE --photos DIR`."
        )
    ask_user = _ask_conflict_action if sys.stdin.isatty() and sys.stderr.isatty() else None
    importer = DirectoryImporter(
        client, face, thread_count, track_progress, conflict_action, ask_user
    )
    yield from (Outcome.from_skip(path, reason) for path, reason in listing.skipped)
    yield from importer.import_photos(root, listing.photos)


def _ask_conflict_action(group: NameGroup) -> ConflictAction:
    lines = [f"{person['name']} (enrolled)" for person in group.base_people]
    for member in sorted(group.members, key=lambda member: not member.is_disputed):
        lines += [f"{path.name} -> {member.target.name}" for path in member.paths]
    if len(lines) > MAX_PROMPT_LINES:
        lines[MAX_PROMPT_LINES:] = [f"and {len(lines) - MAX_PROMPT_LINES} more"]
    heading = "These names are similar, but the faces differ:"
    print_to_stderr("\n  ".join([heading, *map(escape_control_characters, lines)]))
    name = escape_control_characters(group.select_merged_target().name)
    question = f"1: one person ({name}), 2: separate people, as listed, 3: skip"
    while (
        answer := typer.prompt(question, default="2", err=True).strip()
    ) not in ACTIONS_BY_ANSWER:
        print_to_stderr("Answer 1, 2 or 3.")
    return ACTIONS_BY_ANSWER[answer]
