from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from faceroll.api.auth import SECURITY_SCHEMES
from faceroll.api.dependencies import Container

router = APIRouter(tags=["health"])


@router.get("/healthz", operation_id="healthz")
async def check_liveness() -> dict[str, str]:
    """200 while the process serves requests."""
    return {"status": "ok"}


@router.get("/readyz", operation_id="readyz")
def check_readiness(container: Container) -> dict[str, str]:
    """200 while the models, galleries and database can serve. Otherwise `detail` says why."""
    container.check_readiness()
    return {"status": "ready"}


@router.get(
    "/metrics",
    operation_id="metrics",
    response_class=PlainTextResponse,
    dependencies=SECURITY_SCHEMES,
)
def get_metrics(container: Container) -> PlainTextResponse:
    """Prometheus metrics, for a key of any role."""
    text = generate_latest(container.metrics.registry)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
