"""Serves the web console's static files. The console calls only the public API."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

STATIC_DIRECTORY = Path(__file__).parents[1] / "console"
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'"
)
RESPONSE_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _ConsoleFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(RESPONSE_HEADERS)
        return response


def mount_console(app: FastAPI) -> None:
    files = _ConsoleFiles(directory=STATIC_DIRECTORY)
    app.mount("/console", files)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def get_index_page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)
