"""Authenticates every connection before its body is read, and authorizes routes."""

import re
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Query, Request, Security
from fastapi.security import APIKeyHeader, HTTPBearer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from faceroll.api.compat.common import get_dialect
from faceroll.domain import CollectionReference, Role
from faceroll.errors import ServiceError
from faceroll.services.api_keys import ApiKeyService, Principal

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})
PUBLIC_PATH_PREFIXES = ("/console/", "/docs/assets/")
KEY_IN_PATH_PATTERN = re.compile(r"/api/v1/static/([^/]+)/images/[^/]+")

# These declare the schemes in OpenAPI; AuthenticationMiddleware enforces them.
SECURITY_SCHEMES = [
    Security(HTTPBearer(scheme_name="bearer", auto_error=False)),
    Security(APIKeyHeader(name="X-API-Key", scheme_name="header", auto_error=False)),
]


class AuthenticationMiddleware:
    """Sets scope["principal"], and scope["client_id"], which distinguishes keys.

    Only HTTP requests for the public paths may lack a key.
    """

    def __init__(self, app: ASGIApp, api_keys: ApiKeyService) -> None:
        self._app = app
        self._api_keys = api_keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope["principal"], scope["client_id"] = await authenticate_request(
                scope, self._api_keys
            )
        await self._app(scope, receive, send)


async def authenticate_request(
    scope: Scope, api_keys: ApiKeyService
) -> tuple[Principal | None, int | None]:
    path, secrets = scope["path"], _list_header_keys(Headers(scope=scope))
    if scope["type"] == "http":
        if path in PUBLIC_PATHS or path.startswith(PUBLIC_PATH_PREFIXES):
            return None, None
        if match := KEY_IN_PATH_PATTERN.fullmatch(path):
            secrets = [match[1]]
        if not secrets and get_dialect(path) == "compreface":
            raise ServiceError("bad_request", "Missing header: x-api-key", compreface_code=20)
    for secret in secrets:
        try:
            return await api_keys.authenticate(secret), hash(secret)
        except ServiceError as error:
            if error.code != "unauthorized":
                raise
    if scope["type"] == "http" and get_dialect(path) == "deepstack":
        return None, None  # those routes also authenticate with a form field
    return await api_keys.authenticate(""), None  # raises `unauthorized`


def _list_header_keys(headers: Headers) -> list[str]:
    """X-API-Key is first, because an authenticating proxy may add its own Bearer token."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    values = headers.get("x-api-key", ""), token if scheme.lower() == "bearer" else ""
    return [value.strip() for value in values if value.strip()]


CollectionQuery = Annotated[
    str | None, Query(description="The gallery's name or id. Default: the key's own, or `default`")
]


async def _get_principal(request: Request) -> Principal:
    return request.scope["principal"]


async def _get_admin_principal(request: Request) -> Principal:
    request.scope["principal"].require_role("admin")
    return request.scope["principal"]


def _require_collection(role: Role) -> Callable[..., Awaitable[CollectionReference]]:
    async def authorize(
        request: Request, collection: CollectionQuery = None
    ) -> CollectionReference:
        return request.scope["principal"].authorize_collection(collection, role)

    return authorize


CurrentPrincipal = Annotated[Principal, Depends(_get_principal)]
AdminPrincipal = Annotated[Principal, Depends(_get_admin_principal)]
# A route obtains its collection only by declaring the role that it requires.
IdentifyCollection = Annotated[CollectionReference, Depends(_require_collection("identify"))]
EnrollCollection = Annotated[CollectionReference, Depends(_require_collection("enroll"))]
AdminCollection = Annotated[CollectionReference, Depends(_require_collection("admin"))]
