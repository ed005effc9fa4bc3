"""Terminal output. Results go to stdout; progress and warnings go to stderr."""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unicodedata import category

import typer

# Control characters, surrogates, and the line and paragraph separators.
ESCAPED_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def print_to_stderr(message: str) -> None:
    typer.echo(message, err=True)


def is_spoof_result(result: Mapping[str, Any]) -> bool:
    """`result` is a face, a track or a verification."""
    return (result.get("liveness") or {}).get("result") == "spoof"


def format_decision(result: Mapping[str, Any]) -> str:
    return "spoof" if is_spoof_result(result) else result["decision"]


def escape_control_characters(value: object) -> str:
    """Return `str(value)` with terminal control characters and line breaks escaped."""
    if (text := str(value)).isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if category(character) in ESCAPED_CATEGORIES else character
        for character in text
    )


def print_escaped(text: str) -> None:
    typer.echo(escape_control_characters(text))


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print one line per row. Cells are never parsed as markup, wrapped or truncated."""
    table = [list(map(escape_control_characters, row)) for row in (headings, *rows)]
    column_widths = [max(map(_measure_width, column)) for column in zip(*table, strict=True)]
    lines = (
        "  ".join(
            cell + " " * (width - _measure_width(cell))
            for cell, width in zip(row, column_widths, strict=True)
        ).rstrip()
        for row in table
    )
    typer.echo("\n".join(lines))


def _measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def track_progress[T](items: Iterable[T], description: str, total: int) -> Iterable[T]:
    """Show a progress bar while iterating, if stderr is a terminal and `total` is at least 2."""
    if not sys.stderr.isatty() or total < 2:
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True), transient=True)


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that sets the completed amount. The bar needs a terminal on stderr.

    It is indeterminate if `total` is None.
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, SpinnerColumn

    columns = SpinnerColumn(), *Progress.get_default_columns()
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(escape(escape_control_characters(description)), total=total)
        yield lambda completed: progress.update(task, completed=completed)


def print_grouped_warnings(
    label: str, warnings: Iterable[tuple[object, str]], max_examples: int
) -> None:
    """Group (source, message) pairs by message, and print up to `max_examples` sources of each."""
    sources_by_message = defaultdict(list)
    for source, message in warnings:
        sources_by_message[message].append(escape_control_characters(source))
    for message, sources in sources_by_message.items():
        lines = [f"{label} {len(sources)} ({escape_control_characters(message)}):"]
        lines += sources[:max_examples]
        if len(sources) > max_examples:
            lines.append(f"and {len(sources) - max_examples} more")
        print_to_stderr("\n  ".join(lines))
