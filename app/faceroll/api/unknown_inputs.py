"""Rejects inputs that a route does not declare, so that a misspelled one is not ignored."""

from collections.abc import Collection, Iterable

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import APIRoute

from faceroll.errors import ServiceError

# Clients send it with every request, including those that concern no collection.
COMMON_QUERY_PARAMETERS = frozenset({"collection"})
EMPTY_BODIES = (b"", b"{}", b"null")
MAX_REPORTED_NAMES = 5
MAX_REPORTED_NAME_LENGTH = 40


async def reject_unknown_inputs(request: Request) -> None:
    """A dependency of every native router. The body's model checks the body's own fields."""
    route: APIRoute = request.scope["route"]
    query = request.query_params
    if query.keys() - COMMON_QUERY_PARAMETERS:
        reject_unknown_names("query parameter", query, _list_query_parameters(route))
    for name, value in query.multi_items():
        if value != query[name]:
            raise ServiceError("invalid_request", f"{name} has two different values.")
    accepts_body = route.body_field or "requestBody" in (route.openapi_extra or {})
    if not accepts_body and (await request.body()).strip() not in EMPTY_BODIES:
        detail = "This route takes no request body. Send its parameters in the query."
        raise ServiceError("invalid_request", detail)


def reject_unknown_names(kind: str, names: Iterable[str], known_names: Collection[str]) -> None:
    if unknown_names := [name for name in names if name not in known_names]:
        quoted = [repr(n[:MAX_REPORTED_NAME_LENGTH]) for n in unknown_names[:MAX_REPORTED_NAMES]]
        raise ServiceError(
            "invalid_request",
            f"Unknown {kind} {', '.join(quoted)}. Expected: {', '.join(sorted(known_names))}.",
        )


def _list_query_parameters(route: APIRoute) -> set[str]:
    fields = get_flat_params(route.dependant)
    extra_parameters = (route.openapi_extra or {}).get("parameters", ())
    return {
        *COMMON_QUERY_PARAMETERS,
        *(field.alias for field in fields if isinstance(field.field_info, Query)),
        *(parameter["name"] for parameter in extra_parameters if parameter["in"] == "query"),
    }
