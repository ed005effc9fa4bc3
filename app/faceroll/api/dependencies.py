"""Parameter types that routes share."""

from typing import Annotated

from fastapi import Depends, Query, Request

from faceroll.container import ServiceContainer


async def _get_container(request: Request) -> ServiceContainer:
    return request.app.state.container


Container = Annotated[ServiceContainer, Depends(_get_container)]
PageLimit = Annotated[int, Query(ge=1, le=1000)]
