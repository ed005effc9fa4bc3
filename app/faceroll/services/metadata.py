"""The JSON that callers attach to a person: its limits, and how it is patched and merged."""

import json
from typing import Any, Literal

from faceroll.errors import ServiceError

MAX_NESTING_DEPTH = 32

MergeSide = Literal["source", "target"]


def validate_metadata(metadata: Any, max_kilobytes: int) -> None:
    values_at_depth = [metadata]
    for _ in range(MAX_NESTING_DEPTH + 1):
        values_at_depth = [child for value in values_at_depth for child in _list_children(value)]
    if values_at_depth:
        detail = f"metadata may nest at most {MAX_NESTING_DEPTH} levels deep."
        raise ServiceError("invalid_request", detail)
    try:
        text = json.dumps(metadata, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        byte_count = len(text.encode())
    except ValueError:
        raise ServiceError("invalid_request", "metadata must be valid JSON, without NaN.") from None
    if byte_count > max_kilobytes * 1024:
        detail = f"metadata may be at most {max_kilobytes} kB, got {byte_count} bytes."
        raise ServiceError("too_large", detail)


def apply_merge_patch(value: Any, patch: Any) -> Any:
    """Apply an RFC 7396 merge patch, in which null removes a key."""
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for key, item in patch.items():
        if item is None:
            result.pop(key, None)
        else:
            result[key] = apply_merge_patch(result.get(key), item)
    return result


def merge_metadata(source: Any, target: Any, preferred: MergeSide | None) -> Any:
    """Return the union. Where the values differ, take `preferred`'s, or raise without one."""
    conflict_paths = []

    def merge_values(source: Any, target: Any, path: tuple[str, ...]) -> Any:
        if isinstance(source, dict) and isinstance(target, dict):
            keys = target | source
            return {
                key: merge_values(source.get(key), target.get(key), (*path, key)) for key in keys
            }
        if source is None or target is None:
            return source if target is None else target
        # Python's equality would take true for 1.
        if json.dumps(source, sort_keys=True) != json.dumps(target, sort_keys=True):
            conflict_paths.append(".".join(path))
        return source if preferred == "source" else target

    merged = merge_values(source, target, ())
    if conflict_paths and preferred is None:
        keys = [path for path in conflict_paths if path]
        location = f" at {', '.join(keys)}" if keys else ""
        detail = f"The two people's metadata differs{location}. Set prefer to source or target."
        raise ServiceError("metadata_conflict", detail, keys=keys)
    return merged


def _list_children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []
