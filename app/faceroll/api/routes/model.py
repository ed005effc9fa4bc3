from fastapi import APIRouter

from faceroll.api.auth import AdminCollection, AdminPrincipal, EnrollCollection
from faceroll.api.dependencies import Container
from faceroll.api.schemas.requests import RetrainRequest
from faceroll.api.schemas.responses import Job, ModelStatus

router = APIRouter(prefix="/v1", tags=["model"])


@router.get("/model", operation_id="get_model")
def get_model(container: Container, collection: EnrollCollection) -> ModelStatus:
    return ModelStatus.from_domain(container.models.get_status(collection))


@router.post("/admin/retrain", operation_id="retrain", status_code=202)
def request_retrain(
    container: Container, collection: AdminCollection, body: RetrainRequest | None = None
) -> Job:
    """Search hyperparameters and refit, in the background."""
    return Job.build(container.models.request_retrain(collection, body.method if body else None))


@router.get("/admin/retrain", operation_id="get_last_retrain")
def get_last_retrain(container: Container, collection: AdminCollection) -> Job | None:
    """Return the collection's latest retrain job, or null if it has none."""
    job = container.models.find_last_job(collection)
    return Job.build(job) if job else None


@router.get("/admin/jobs/{job_id}", operation_id="get_job")
def get_job(job_id: str, principal: AdminPrincipal, container: Container) -> Job:
    return Job.build(container.models.get_job(principal, job_id))
