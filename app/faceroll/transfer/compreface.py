"""Copies one gallery from a running CompreFace server through its REST API."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import quote

import httpx2

from faceroll.client import errors
from faceroll.client.client import Client, FaceChoice
from faceroll.client.connection import create_http_client, parse_url
from faceroll.client.retry import create_retrier, parse_retry_after
from faceroll.transfer.outcomes import Outcome, enroll_photo, map_concurrently

PAGE_SIZE = 1000
REQUEST_TIMEOUT_S = 60
# CompreFace's pagination has no stable order, so a single pass can miss faces.
MAX_LISTING_PASSES = 3


class CompreFaceError(Exception):
    pass


class TransientCompreFaceError(CompreFaceError):
    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class CompreFaceClient:
    def __init__(self, url: str, api_key: str) -> None:
        base_url = parse_url(url.strip().rstrip("/").removesuffix("/api/v1"))
        self._http = create_http_client(base_url, api_key.strip(), REQUEST_TIMEOUT_S)

    def close(self) -> None:
        self._http.close()

    def is_storing_images(self) -> bool:
        try:
            return self._fetch_fields("consistence/status", "saveImagesToDB")[0] is not False
        except CompreFaceError:  # older servers lack this route
            return True

    def list_subjects(self) -> list[str]:
        return self._fetch_fields("recognition/subjects", "subjects")[0]

    def list_faces(self) -> tuple[dict[str, str], int]:
        """Return the subject by image id, and the number of faces counted but never listed."""
        subject_by_image_id: dict[str, str] = {}
        for _ in range(MAX_LISTING_PASSES):
            for page_index in count():
                faces, page_count, face_count = self._fetch_fields(
                    f"recognition/faces?page={page_index}&size={PAGE_SIZE}",
                    "faces",
                    "total_pages",
                    "total_elements",
                )
                subject_by_image_id.update((face["image_id"], face["subject"]) for face in faces)
                if not faces or page_index + 1 >= page_count:
                    break
            if len(subject_by_image_id) >= face_count:
                break
        return subject_by_image_id, max(0, face_count - len(subject_by_image_id))

    def download_image(self, image_id: str) -> bytes:
        return self._send_request(f"recognition/faces/{quote(image_id, safe='')}/img").content

    def _fetch_fields(self, path: str, *fields: str) -> list[Any]:
        try:
            body = self._send_request(path).json()
            return [body[field] for field in fields]
        except ValueError, LookupError, TypeError:
            raise CompreFaceError(
                f"the response is not JSON with the fields {', '.join(fields)}. Check the URL"
            ) from None

    def _send_request(self, path: str) -> httpx2.Response:
        retrier = create_retrier(lambda error, _: isinstance(error, TransientCompreFaceError))
        return retrier(self._send_once, path)

    def _send_once(self, path: str) -> httpx2.Response:
        try:
            response = self._http.get(f"/api/v1/{path}")
        except httpx2.RequestError as error:
            raise TransientCompreFaceError(f"no response ({error})") from error
        if response.is_success:
            return response
        message = f"the server returned HTTP {response.status_code}"
        if response.is_server_error or response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
            raise TransientCompreFaceError(message, parse_retry_after(response))
        raise CompreFaceError(f"{message}. Check the URL and the recognition service's API key")


def copy_faces(
    source: CompreFaceClient,
    subject_by_image_id: dict[str, str],
    client: Client,
    face: FaceChoice,
    thread_count: int,
) -> Iterator[Outcome]:
    def copy_face(image_id: str) -> Outcome:
        name = subject_by_image_id[image_id]
        label = f"{name}, image {image_id}"
        try:
            image = source.download_image(image_id)
        except CompreFaceError as error:
            source.list_subjects()  # raises, and aborts the import, if the whole server is down
            return Outcome.from_skip(label, f"download from CompreFace failed: {error}")
        if not image:
            return Outcome.from_skip(label, "CompreFace stored no image")
        return enroll_photo(client, name, label, image, face)

    return map_concurrently(copy_face, subject_by_image_id, thread_count)


def copy_subjects(subjects: list[str], client: Client) -> Iterator[Outcome]:
    """Create the subjects that had no usable image. Yield an outcome for each rejected name."""
    enrolled_names = {person["name"] for person in client.people()}
    for name in subjects:
        try:
            if name not in enrolled_names:
                client.import_person({"name": name}, [])
        except errors.InvalidName as error:
            yield Outcome.from_skip(name, error.detail)
