"""`faceroll webhooks`, which requires an admin key."""

from typing import Annotated

import typer
from typer import Argument, Option

from faceroll.cli.common import (
    CollectionOption,
    JsonOption,
    UrlOption,
    forward_options_to_subcommand,
    open_client,
)
from faceroll.cli.failure import exit_with_error
from faceroll.cli.output import escape_control_characters, print_json, print_table, print_to_stderr

WebhookIdArgument = Annotated[str, Argument(metavar="ID")]

webhooks_app = typer.Typer(help="List, create, test and delete webhooks.")


@webhooks_app.callback(invoke_without_command=True)
@webhooks_app.command("list")
def list_webhooks(
    context: typer.Context,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the webhooks, with the last error of each."""
    if context.invoked_subcommand:
        forward_options_to_subcommand(context)
        return
    with open_client(url, collection) as client:
        webhooks = list(client.list_webhooks())
    if as_json:
        print_json(webhooks)
        return
    rows = [
        (
            webhook["id"],
            webhook["url"],
            ",".join(webhook["event_types"]),
            "yes" if webhook["enabled"] else "no",
            webhook["pending_count"],
            webhook["expired_count"],
            (webhook["last_success_time"] or "")[:19],
            f"{(webhook['last_error_time'] or '')[:19]} {webhook['last_error'] or ''}",
        )
        for webhook in webhooks
    ]
    headings = "Id", "URL", "Types", "Enabled", "Pending", "Expired"
    print_table((*headings, "Last success (UTC)", "Last error (UTC)"), rows)


@webhooks_app.command("create")
def create_webhook(
    receiver_url: Annotated[str, Argument(metavar="RECEIVER_URL")],
    event_types: Annotated[
        list[str] | None,
        Option("--type", help="Repeatable. [default: face.matched and face.unknown]"),
    ] = None,
    max_age_seconds: Annotated[
        int | None,
        Option("--max-age", metavar="SECONDS", help="Send no older message. [default: 60]"),
    ] = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a webhook and print its signing secret."""
    with open_client(url, collection) as client:
        webhook = client.create_webhook(
            receiver_url, event_types=event_types or None, max_age_seconds=max_age_seconds
        )
    if as_json:
        print_json(webhook)
    else:
        typer.echo(webhook["secret"])
        print_to_stderr(f"The secret is shown only once. Id: {webhook['id']}.")


@webhooks_app.command("test")
def send_test_message(
    webhook_id: WebhookIdArgument,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a test message. The exit code is 1 if the receiver does not accept it."""
    with open_client(url, collection) as client:
        result = client.test_webhook(webhook_id)
    if as_json:
        print_json(result)
    if not result["delivered"]:
        exit_with_error(escape_control_characters(result["error"]))
    if not as_json:
        typer.echo(f"Delivered: HTTP {result['status']}.")


@webhooks_app.command("enable")
def enable_webhook(
    webhook_id: WebhookIdArgument, collection: CollectionOption = None, url: UrlOption = None
) -> None:
    """Enable a disabled webhook, for future events."""
    with open_client(url, collection) as client:
        client.update_webhook(webhook_id, enabled=True)
    typer.echo("Enabled.")


@webhooks_app.command("delete")
def delete_webhook(
    webhook_id: WebhookIdArgument, collection: CollectionOption = None, url: UrlOption = None
) -> None:
    """Delete a webhook and its pending messages."""
    with open_client(url, collection) as client:
        client.delete_webhook(webhook_id)
    typer.echo("Deleted.")
