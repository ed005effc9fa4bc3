"""Decodes an upload within the configured limits, and selects the faces that a request means."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal

from faceroll.errors import VIDEO_AS_PHOTO_DETAIL, ServiceError, make_overloaded_error
from faceroll.runtime.memory_budget import MemoryBudget
from faceroll.settings import MEGABYTE, Settings
from faceroll_core.imaging.decoding import ImageTooLargeError, UnreadableImageError, plan_decode
from faceroll_core.imaging.face import Face
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.pipeline import FacePipeline, select_center_face
from faceroll_core.video.containers import detect_container_format

FaceChoice = Literal["center", "largest", "whole"] | int | None


class ImageLoader:
    """Decodes uploads. One instance is shared, so that its memory budget covers every request."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.budget = MemoryBudget(settings.max_decode_megabytes * MEGABYTE)

    @contextmanager
    def open_image(self, data: bytes) -> Iterator[ImagePyramid]:
        """Reserve memory for the block, and free the pixels after it. Open one image at a time.

        Levels are decoded lazily, so decoding errors are translated for the whole block.
        """
        try:
            plan = plan_decode(data, self._settings.max_megapixels * 2**20)
            if plan.peak_bytes > self.budget.capacity_bytes:
                raise ImageTooLargeError(
                    f"decoding it needs {math.ceil(plan.peak_bytes / MEGABYTE)} MB of memory;"
                    f" FACEROLL_MAX_DECODE_MEGABYTES is {self._settings.max_decode_megabytes}"
                )
            with self.budget.reserve_bytes(plan.peak_bytes), closing(plan.decode()) as image:
                yield image
        except UnreadableImageError as error:
            if detect_container_format(data):
                raise ServiceError("unreadable_image", VIDEO_AS_PHOTO_DETAIL) from None
            raise ServiceError("unreadable_image", f"Cannot decode the photo: {error}.") from None
        except ImageTooLargeError as error:
            raise ServiceError("too_large", f"Send a smaller photo: {error}.") from None
        except MemoryError:
            raise make_overloaded_error() from None

    @contextmanager
    def open_and_detect(
        self, pipeline: FacePipeline, data: bytes, choice: FaceChoice
    ) -> Iterator[tuple[ImagePyramid, list[Face]]]:
        """Yield the image as `open_image` does, and all of its faces, largest first."""
        with self.open_image(data) as image:
            faces = pipeline.detect_faces(image, whole=choice == "whole")
            if len(faces) > (max_faces := self._settings.max_faces):
                detail = f"The photo has {len(faces)} faces; FACEROLL_MAX_FACES is {max_faces}."
                raise ServiceError("too_large", detail)
            yield image, faces


def select_face(image: ImagePyramid, faces: Sequence[Face], choice: FaceChoice) -> Face:
    if not faces:
        detail = "No face was found. Send a clearer photo, or face=whole if it is a face crop."
        raise ServiceError("no_face", detail)
    boxes = [face.box._asdict() for face in faces]
    if choice is None and len(faces) > 1:
        raise ServiceError(
            "several_faces",
            f"The photo has {len(faces)} faces. Select one with face=center, face=largest, or an "
            "index into `boxes`.",
            boxes=boxes,
        )
    if isinstance(choice, int):
        if choice >= len(faces):
            detail = f"face must be an index from 0 to {len(faces) - 1}, got {choice}."
            raise ServiceError("no_face", detail, boxes=boxes)
        return faces[choice]
    return select_center_face(image, faces) if choice == "center" else faces[0]
