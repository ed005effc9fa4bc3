"""CompreFace's subjects and faces, which map to people and samples."""

import math

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from faceroll.api.auth import AdminCollection, EnrollCollection
from faceroll.api.compat.compreface_requests import (
    RecognitionOptions,
    get_subject,
    make_compreface_error,
    map_base64_errors,
    parse_number,
    read_json,
    read_subject,
    read_upload,
    require_subject,
)
from faceroll.api.dependencies import Container
from faceroll.api.uploads import get_source_names
from faceroll.domain import Sample
from faceroll.errors import ServiceError
from faceroll.services.identity import PersonReference

router = APIRouter(prefix="/api/v1", include_in_schema=False)

SUBJECTS_PATH, FACES_PATH = "/recognition/subjects", "/recognition/faces"
DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 20, 2000


@router.get(SUBJECTS_PATH)
def list_subjects(container: Container, collection: EnrollCollection) -> dict[str, list[str]]:
    return {"subjects": list(dict.fromkeys(container.people.list_names(collection)))}


@router.post(SUBJECTS_PATH, status_code=201)
async def add_subject(
    request: Request, container: Container, collection: EnrollCollection
) -> dict[str, str]:
    name = await read_subject(request)
    person = await run_in_threadpool(container.people.create_person, collection, name)
    return {"subject": person.name}


@router.put(SUBJECTS_PATH + "/{name:path}")
async def rename_subject(
    name: str, request: Request, container: Container, collection: EnrollCollection
) -> dict[str, bool]:
    new_name = await read_subject(request)
    rename = container.people.rename_by_name
    return {"updated": await run_in_threadpool(rename, collection, name, new_name)}


@router.delete(SUBJECTS_PATH + "/{name:path}")
def delete_subject(name: str, container: Container, collection: EnrollCollection) -> dict[str, str]:
    if deleted := container.people.delete_by_name(collection, require_subject(name)):
        return {"subject": deleted.person.name}
    raise ServiceError("person_not_found", "No subject has this name.")


@router.delete(SUBJECTS_PATH)
def delete_all_subjects(container: Container, collection: AdminCollection) -> dict[str, int]:
    """Requires the admin role, because the SDK sends the same request for an empty name."""
    return {"deleted": container.people.delete_all_people(collection)}


@router.post(FACES_PATH, status_code=201)
async def add_face(
    request: Request, container: Container, collection: EnrollCollection
) -> dict[str, str]:
    images, parameters = await read_upload(request, "file")
    person = PersonReference(name=get_subject(parameters, missing_code=33))
    RecognitionOptions.parse(parameters)  # unused here, but an invalid one is an error
    with map_base64_errors(request):
        result = await container.enrollment.enroll_images(
            collection, person, images, source_names=get_source_names(request)
        )
    return _format_face(result.samples[0].sample)


@router.get(FACES_PATH)
def list_faces(
    request: Request, container: Container, collection: EnrollCollection
) -> dict[str, object]:
    query = request.query_params
    page_number = max(0, int(parse_number(query, "page", 0)))
    page_size = int(parse_number(query, "size", DEFAULT_PAGE_SIZE))
    page_size = min(page_size, MAX_PAGE_SIZE) if page_size > 0 else DEFAULT_PAGE_SIZE
    samples, total = container.samples.list_by_offset(
        collection, query.get("subject") or None, page_number * page_size, page_size
    )
    return {
        "faces": [_format_face(sample) for sample in samples],
        "page_number": page_number,
        "page_size": page_size,
        "total_pages": math.ceil(total / page_size),
        "total_elements": total,
    }


@router.delete(FACES_PATH)
def delete_subject_faces(
    request: Request, container: Container, collection: EnrollCollection
) -> dict[str, int]:
    name = get_subject(request.query_params, missing_code=26)
    deleted = container.people.delete_by_name(collection, name)
    return {"deleted": len(deleted.samples) if deleted else 0}


@router.delete(FACES_PATH + "/{image_id:path}")
def delete_face(
    image_id: str, container: Container, collection: EnrollCollection
) -> dict[str, str]:
    if not image_id:
        raise make_compreface_error(26, "image_id must not be empty.")
    return _format_face(container.samples.delete_sample(collection, image_id))


@router.post(FACES_PATH + "/delete")
async def delete_faces(
    request: Request, container: Container, collection: EnrollCollection
) -> list[dict[str, str]]:
    image_ids = await read_json(request)
    if not isinstance(image_ids, list) or not all(isinstance(item, str) for item in image_ids):
        raise make_compreface_error(0, "The body must be a JSON array of image ids.")
    samples = await run_in_threadpool(container.samples.delete_samples, collection, image_ids)
    return [_format_face(sample) for sample in samples]


@router.get(FACES_PATH + "/{image_id}/img")
@router.get("/static/{key}/images/{image_id}")  # AuthenticationMiddleware reads the key
def get_face_image(image_id: str, container: Container, collection: EnrollCollection) -> Response:
    try:
        jpeg = container.samples.get_chip_jpeg(collection, image_id)
    except ServiceError as error:
        if error.code != "sample_not_found":
            raise
        jpeg = b""
    return Response(jpeg, media_type="application/octet-stream")


def _format_face(sample: Sample) -> dict[str, str]:
    return {"image_id": sample.id, "subject": sample.person.name}
