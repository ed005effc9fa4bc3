"""The commands that require an admin key: `retrain`, `keys`, `audit` and `configure`."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

import typer
from typer import Argument, Option

from faceroll.cli.common import (
    CollectionOption,
    JsonOption,
    LivenessOption,
    SourceOption,
    UrlOption,
    forward_options_to_subcommand,
    open_client,
)
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import (
    escape_control_characters,
    print_escaped,
    print_json,
    print_table,
    print_to_stderr,
    track_progress,
)

POLL_INTERVAL_S = 0.1
RATE_FIELDS = ("rank1", "named_right")
PARAMETER_FIELDS = ("threshold", "rerank_weight", "gom_weight")
NULL_RATE_TEXT = "too few photos to estimate"

keys_app = typer.Typer(help="List, create and revoke API keys.")


def retrain_model(
    method: Annotated[
        str | None,
        Option("--method", help="iknda, giltsa, it2flda or f2dlda. [default: unchanged]"),
    ] = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tune the hyperparameters and refit the model. The server keeps serving requests."""
    with open_client(url, collection) as client:
        job = client.retrain(method)

        def poll_progress() -> Iterator[int]:
            nonlocal job
            for percent in range(100):
                while job["state"] in ("queued", "running") and job["progress"] * 100 <= percent:
                    time.sleep(POLL_INTERVAL_S)
                    job = client.job(job["id"])
                yield percent

        list(track_progress(poll_progress(), "Retraining", 100))
    if as_json:
        print_json(job)
    if job["report"] is None:
        exit_with_error(job["error"] or "retraining failed")
    if not as_json:
        print_retrain_report(job["report"]["before"], job["report"]["after"])


def print_retrain_report(before: dict[str, Any], after: dict[str, Any]) -> None:
    def build_row(field: str, null_text: str) -> tuple[object, ...]:
        values = before.get(field), after.get(field)
        return field, *(null_text if value is None else value for value in values)

    rows = [
        ("method", before["settings"]["method"], after["settings"]["method"]),
        *(build_row(field, NULL_RATE_TEXT) for field in RATE_FIELDS),
        *(build_row(field, "-") for field in PARAMETER_FIELDS if after.get(field) is not None),
    ]
    print_table(("", "Before", "After"), rows)
    if before.get("summary") and before["summary"] != after.get("summary"):
        print_escaped(f"Before: {before['summary']}")
    if after.get("summary"):
        print_escaped(f"After: {after['summary']}")


def list_audit_entries(
    person_id: Annotated[str | None, Option("--person-id", help="Only this person's.")] = None,
    action: Annotated[str | None, Option("--action", help="Such as person.deleted.")] = None,
    limit: Annotated[int, Option("--limit", min=0, help="Entries to list; 0 for all.")] = 100,
    collection: Annotated[str | None, Option("--collection", help="[default: all]")] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List changes, exports and key operations, newest first."""
    with open_client(url, collection) as client:
        all_entries = client.list_audit_entries(person_id=person_id, action=action)
        entries = list(islice(all_entries, limit or None))
    if as_json:
        print_json(entries)
        return
    rows = [
        (
            e["time"][:19],
            e["action"],
            e["key_label"] or e["key_id"],
            e["collection"] or "",
            e["person_id"] or "",
        )
        for e in entries
    ]
    print_table(("Time (UTC)", "Action", "Key", "Collection", "Person"), rows)


def configure_collection(
    require_consent: Annotated[
        bool | None,
        Option("--require-consent/--no-require-consent", help="Refuse people without consent."),
    ] = None,
    retention_days: Annotated[
        float | None,
        Option(
            "--person-retention-days", min=0, help="Erase people unseen this long; 0 for never."
        ),
    ] = None,
    event_days: Annotated[
        float | None, Option("--event-retention-days", min=0, help="Keep events this long.")
    ] = None,
    unknown_days: Annotated[
        float | None,
        Option("--unknown-retention-days", min=0, help="Keep strangers' faces this long."),
    ] = None,
    false_match_rate: Annotated[float | None, Option("--false-match-rate")] = None,
    liveness: LivenessOption = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
) -> None:
    """Change a collection's settings."""
    settings: dict[str, Any] = {
        "require_consent": require_consent,
        "event_retention_days": event_days,
        "unknown_retention_days": unknown_days,
        "liveness": liveness,
        "false_match_rate": false_match_rate,
    }
    if retention_days is not None:
        settings["person_retention_days"] = retention_days or None
    elif all(value is None for value in settings.values()):
        exit_with_error("pass a setting to change; --help lists them", ExitCode.USAGE)
    with open_client(url, collection) as client:
        name = collection or client.get_key_scope()["collection"] or "default"
        client.update_collection(name, **settings)
    print_escaped(f"Updated {name}.")


@keys_app.callback(invoke_without_command=True)
@keys_app.command("list")
def list_keys(context: typer.Context, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """List the issued API keys."""
    if context.invoked_subcommand:
        forward_options_to_subcommand(context)
        return
    with open_client(url, None) as client:
        keys = list(client.keys())
    if as_json:
        print_json(keys)
    else:
        rows = [(key["id"], key["role"], key["collection"] or "any", key["label"]) for key in keys]
        print_table(("Id", "Role", "Collection", "Label"), rows)


@keys_app.command("create")
def create_key(
    role: Annotated[str, Argument(help="identify, enroll or admin.")],
    label: Annotated[str, Option("--label", help="A description of the key's purpose.")] = "",
    source: SourceOption = None,
    liveness: LivenessOption = None,
    collection: Annotated[
        str | None,
        Option(
            "--collection", help="Its collection, or '*' for all. [default: default; all for admin]"
        ),
    ] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Issue an API key and print it."""
    with open_client(url, None) as client:
        issued_key = client.create_key(
            role, label=label, collection=collection, source=source, liveness=liveness
        )
    if as_json:
        print_json(issued_key)
    else:
        typer.echo(issued_key["key"])
        scope = escape_control_characters(issued_key["collection"] or "all")
        print_to_stderr(f"The key is shown only once. Id: {issued_key['id']}. Collection: {scope}.")


@keys_app.command("revoke")
def revoke_key(key_id: Annotated[str, Argument(metavar="ID")], url: UrlOption = None) -> None:
    """Revoke an API key, with immediate effect."""
    with open_client(url, None) as client:
        client.revoke_key(key_id)
    typer.echo("Revoked.")
