"""Keyset pagination with opaque cursors."""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress

from faceroll.domain import Page
from faceroll.errors import ServiceError
from faceroll.names import has_control_characters

MAX_PK_DIGITS = 18


def build_page[Item](
    items: Sequence[Item], limit: int, total: int, get_sort_key: Callable[[Item], object]
) -> Page[Item]:
    """Build a page from up to `limit + 1` items. The extra item shows that a next page exists."""
    if len(items) <= limit:
        return Page(items, total, None)
    sort_key = str(get_sort_key(items[limit - 1]))
    cursor = base64.urlsafe_b64encode(sort_key.encode()).decode().rstrip("=")
    return Page(items[:limit], total, cursor)


def paginate_list[Item](
    items: Sequence[Item], limit: int, cursor: str | None, get_sort_key: Callable[[Item], str]
) -> Page[Item]:
    after = decode_cursor(cursor)
    remaining = sorted((item for item in items if get_sort_key(item) > after), key=get_sort_key)
    return build_page(remaining, limit, len(items), get_sort_key)


def decode_cursor(cursor: str | None) -> str:
    with suppress(ValueError):
        sort_key = base64.urlsafe_b64decode((cursor or "") + "==").decode()
        if not has_control_characters(sort_key):
            return sort_key
    raise make_cursor_error()


def decode_integer_cursor(cursor: str | None) -> int:
    sort_key = decode_cursor(cursor) or "0"
    if not (sort_key.isascii() and sort_key.isdigit() and len(sort_key) <= MAX_PK_DIGITS):
        raise make_cursor_error()
    return int(sort_key)


def make_cursor_error() -> ServiceError:
    return ServiceError("invalid_request", "cursor must be the `next` value of an earlier page.")
