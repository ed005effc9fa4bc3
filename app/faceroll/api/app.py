"""Assembles the ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from starlette.middleware.cors import CORSMiddleware

from faceroll.api import auth, problems
from faceroll.api.body_limits import BodyLimitMiddleware
from faceroll.api.compat import compreface_gallery, compreface_recognition, deepstack
from faceroll.api.compat.common import PathNormalizationMiddleware
from faceroll.api.console import mount_console
from faceroll.api.interactive_docs import mount_interactive_docs
from faceroll.api.request_logging import RequestLoggingMiddleware
from faceroll.api.routes import (
    attendance,
    audit,
    cameras,
    collections,
    event_stream,
    events,
    feedback,
    frames,
    health,
    keys,
    liveness,
    model,
    mqtt,
    people,
    recognition,
    samples,
    unknowns,
    video,
    webhooks,
)
from faceroll.api.unknown_inputs import reject_unknown_inputs
from faceroll.container import ServiceContainer


def create_app(container: ServiceContainer) -> FastAPI:
    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        container.start()
        yield
        container.stop()

    app = FastAPI(
        title="faceroll",
        summary="Face enrollment and identification",
        version=version("faceroll"),
        lifespan=manage_lifespan,
        servers=[{"url": "."}],  # relative to /openapi.json, which may be under a sub-path
        docs_url=None,
        redoc_url=None,
        # Spans would record paths and queries, which contain names.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        responses={"default": {"model": problems.Problem, "description": "An error"}},
    )
    app.state.container = container
    dependencies = [*auth.SECURITY_SCHEMES, Depends(reject_unknown_inputs)]
    for module in (
        recognition,
        video,
        people,
        samples,
        collections,
        model,
        mqtt,
        keys,
        audit,
        webhooks,
        cameras,
        liveness,
        event_stream,  # before `events`, whose /{event_id} also matches /stream
        events,
        attendance,
        feedback,
        frames,
        unknowns,
    ):
        app.include_router(module.router, dependencies=dependencies)
    for public_module in (health, compreface_recognition, compreface_gallery, deepstack):
        app.include_router(public_module.router)
    mount_console(app)
    mount_interactive_docs(app)
    problems.install_error_handlers(app)

    # Innermost first.
    app.add_middleware(BodyLimitMiddleware, container=container)
    app.add_middleware(auth.AuthenticationMiddleware, api_keys=container.api_keys)
    app.add_middleware(problems.ErrorMiddleware)
    app.add_middleware(PathNormalizationMiddleware)
    if container.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=container.settings.cors_origins,
            allow_methods=["*"],
            allow_headers=[
                "Authorization",
                "Content-Type",
                "X-API-Key",
                "X-Request-ID",
                "Last-Event-ID",
            ],
            expose_headers=["Retry-After", "X-Request-ID"],
        )
    app.add_middleware(RequestLoggingMiddleware, metrics=container.metrics)
    return app
