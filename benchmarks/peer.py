"""Serve a third-party face recognizer on loopback, behind faceroll's enroll and identify routes.

  opencv   cv2.FaceDetectorYN and cv2.FaceRecognizerSF; cosine >= 0.363, from OpenCV's docs
  arcface  cv2.FaceDetectorYN and w600k_mbf.onnx; cosine >= 0.4, as in InsightFace Server
  dlib     the models of the face_recognition package; Euclidean distance <= 0.6, its default

Inference runs in one single-threaded process per core, on images downscaled to 640 pixels.
A video is analyzed at 5 frames per second, and every face in those frames is embedded.
Templates are not persisted, and requests are not authenticated.
"""

import asyncio
import multiprocessing
import os
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import cv2
import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI, Form, HTTPException, UploadFile

from benchmarks.harness import create_parser, parse_arguments
from benchmarks.peer_video import iter_sampled_images, link_faces
from faceroll_core.imaging.face import Box
from faceroll_core.model_registry import SFACE, YUNET

MAX_IMAGE_SIDE = 640
MIN_YUNET_SCORE = 0.6
ARCFACE_FILE_NAME = "w600k_mbf.onnx"


class PeerFace(NamedTuple):
    box: Box
    embedding: np.ndarray


class PeerImage(NamedTuple):
    width: int
    height: int
    faces: list[PeerFace]


def decode_bgr(data: bytes) -> np.ndarray | None:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def downscale_image(image: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `image` with its longer side at most MAX_IMAGE_SIDE, and the scale applied."""
    scale = MAX_IMAGE_SIDE / max(image.shape[:2])
    if scale >= 1:
        return image, 1.0
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


class OpenCvDetector:
    def __init__(self, models_directory: Path) -> None:
        self._yunet = cv2.FaceDetectorYN.create(
            str(models_directory / YUNET.name), "", (320, 320), score_threshold=MIN_YUNET_SCORE
        )

    def detect_faces(self, image: np.ndarray) -> np.ndarray:
        """Return (n, 15) rows: the box, five landmarks and the score."""
        height, width = image.shape[:2]
        self._yunet.setInputSize((width, height))
        _, detections = self._yunet.detect(image)
        return np.empty((0, 15)) if detections is None else detections


class OpenCvEngine:
    threshold: ClassVar[float] = 0.363
    # Packages that uv layers over the project's environment. In OpenCV 5.1,
    # cv2.FaceRecognizerSF.feature fails an assertion on the quantized SFace file.
    requirements: ClassVar[tuple[str, ...]] = ("opencv-contrib-python-headless<5",)
    needs_models_directory: ClassVar[bool] = True

    def __init__(self, models_directory: Path) -> None:
        self._detector = OpenCvDetector(models_directory)
        self.sface = cv2.FaceRecognizerSF.create(str(models_directory / SFACE.name), "")

    def extract_faces(self, image: np.ndarray) -> list[PeerFace]:
        faces = []
        for detection in self._detector.detect_faces(image):
            embedding = self.embed_chip(self.sface.alignCrop(image, detection)).ravel()
            faces.append(PeerFace(Box(*detection[:4]), embedding / np.linalg.norm(embedding)))
        return faces

    def embed_chip(self, chip: np.ndarray) -> np.ndarray:
        return self.sface.feature(chip)

    @staticmethod
    def compute_scores(templates: np.ndarray, probe: np.ndarray) -> np.ndarray:
        return templates @ probe


class ArcFaceEngine(OpenCvEngine):
    """Reuses OpenCV's alignment: SFace and ArcFace take the same 112×112 chip."""

    threshold = 0.4
    requirements = ()

    def __init__(self, models_directory: Path) -> None:
        super().__init__(models_directory)
        session_options = onnxruntime.SessionOptions()
        session_options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            models_directory / ARCFACE_FILE_NAME, session_options
        )
        self._input_name = self._session.get_inputs()[0].name

    def embed_chip(self, chip: np.ndarray) -> np.ndarray:
        rgb_planes = chip.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
        return self._session.run(None, {self._input_name: rgb_planes / 127.5 - 1})[0]


class DlibEngine:
    threshold = -0.6  # scores are negated distances
    requirements = ("dlib-bin", "face_recognition_models")
    needs_models_directory = False

    def __init__(self, _models_directory: Path | None) -> None:
        import dlib

        # Located without importing the package, which needs the discontinued pkg_resources.
        package = distribution("face_recognition_models")
        directory = package.locate_file("face_recognition_models/models")
        self._detect = dlib.get_frontal_face_detector()
        self._locate_landmarks = dlib.shape_predictor(
            f"{directory}/shape_predictor_5_face_landmarks.dat"
        )
        self._network = dlib.face_recognition_model_v1(
            f"{directory}/dlib_face_recognition_resnet_model_v1.dat"
        )

    def extract_faces(self, image: np.ndarray) -> list[PeerFace]:
        image, faces = np.ascontiguousarray(image[..., ::-1]), []
        for rectangle in self._detect(image, upsample_num_times=1):
            landmarks = self._locate_landmarks(image, rectangle)
            embedding = self._network.compute_face_descriptor(image, landmarks, num_jitters=1)
            box = Box(rectangle.left(), rectangle.top(), rectangle.width(), rectangle.height())
            faces.append(PeerFace(box, np.array(embedding)))
        return faces

    @staticmethod
    def compute_scores(templates: np.ndarray, probe: np.ndarray) -> np.ndarray:
        return -np.linalg.norm(templates - probe, axis=1)


ENGINES = {"opencv": OpenCvEngine, "arcface": ArcFaceEngine, "dlib": DlibEngine}

_worker_engine: OpenCvEngine | DlibEngine  # one per worker process


def initialize_worker(engine_name: str, models_directory: Path | None) -> None:
    global _worker_engine
    cv2.setNumThreads(1)
    _worker_engine = ENGINES[engine_name](models_directory)


def analyze_image(data: bytes) -> PeerImage | None:
    """Run in a worker. Return boxes in original pixels, or None if `data` cannot be decoded."""
    if (image := decode_bgr(data)) is None:
        return None
    return analyze_pixels(image)


def analyze_video(data: bytes) -> list[tuple[float, PeerImage]]:
    """Run in a worker."""
    return [(time, analyze_pixels(image)) for time, image in iter_sampled_images(data)]


def analyze_pixels(image: np.ndarray) -> PeerImage:
    downscaled, scale = downscale_image(image)
    faces = [
        PeerFace(Box(*(float(value) / scale for value in box)), embedding)
        for box, embedding in _worker_engine.extract_faces(downscaled)
    ]
    return PeerImage(image.shape[1], image.shape[0], faces)


@dataclass
class PeerGallery:
    names: list[str] = field(default_factory=list)
    templates: list[np.ndarray] = field(default_factory=list)


def create_app(engine_name: str, models_directory: Path | None) -> FastAPI:
    engine = ENGINES[engine_name]
    galleries: dict[str, PeerGallery] = defaultdict(PeerGallery)
    pool = ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"),
        initializer=initialize_worker,
        initargs=(engine_name, models_directory),
    )

    @asynccontextmanager
    async def manage_pool(_: FastAPI) -> AsyncIterator[None]:
        with pool:
            pool.submit(int).result()  # fails the startup if the engine cannot be loaded
            yield

    async def analyze_upload(upload: UploadFile) -> PeerImage:
        loop = asyncio.get_running_loop()
        if image := await loop.run_in_executor(pool, analyze_image, await upload.read()):
            return image
        raise HTTPException(415, "cv2.imdecode cannot decode the image.")

    def search_gallery(gallery: PeerGallery, face: PeerFace) -> dict[str, Any]:
        result = {"box": face.box._asdict(), "decision": "unknown", "person": None}
        if not gallery.names:
            return result | {"candidates": []}
        scores = engine.compute_scores(np.stack(gallery.templates), face.embedding)
        index = scores.argmax()
        candidate = {"person": {"name": gallery.names[index]}, "score": float(scores[index])}
        if candidate["score"] >= engine.threshold:
            result |= {"decision": "match", "person": candidate["person"]}
        return result | {"candidates": [candidate]}

    app = FastAPI(lifespan=manage_pool)

    @app.get("/readyz")
    @app.get("/v1/model")
    async def get_status() -> dict[str, int]:
        return {"pending": 0}

    @app.post("/v1/collections", status_code=201)
    async def create_collection() -> None:
        """Do nothing: a gallery is created on first use."""

    @app.delete("/v1/collections/{name}", status_code=204)
    async def delete_collection(name: str) -> None:
        galleries.pop(name, None)

    @app.post("/v1/enroll", status_code=201)
    async def enroll_image(
        image: UploadFile, person: Annotated[str, Form()], collection: str = "default"
    ) -> None:
        width, height, faces = await analyze_upload(image)
        if not faces:
            raise HTTPException(422, "No face was detected.")
        center_face = min(faces, key=lambda face: face.box.get_center_distance(width, height))
        galleries[collection].names.append(person)
        galleries[collection].templates.append(center_face.embedding)

    @app.post("/v1/identify")
    async def identify_image(image: UploadFile, collection: str = "default") -> dict[str, Any]:
        width, height, faces = await analyze_upload(image)
        return {
            "image": {"width": width, "height": height},
            "faces": [search_gallery(galleries[collection], face) for face in faces],
        }

    @app.post("/v1/identify/video")
    async def identify_video(video: UploadFile, collection: str = "default") -> dict[str, Any]:
        loop, gallery = asyncio.get_running_loop(), galleries[collection]
        frames = await loop.run_in_executor(pool, analyze_video, await video.read())
        results = [
            (t, [search_gallery(gallery, face) for face in image.faces]) for t, image in frames
        ]
        return {"tracks": link_faces(results)}

    return app


def main() -> None:
    parser = create_parser(__doc__, requires_data=False)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("--port", type=int, default=8100)
    parser.add_argument(
        "--no-install", action="store_true", help="assume that the engine's packages are installed"
    )
    arguments, resources = parse_arguments(parser)
    engine = ENGINES[arguments.engine]
    if engine.requirements and not arguments.no_install:
        uv_options = [f"--with={requirement}" for requirement in engine.requirements]
        command = ["python", "-m", "benchmarks.peer", *sys.argv[1:], "--no-install"]
        os.execvp("uv", ["uv", "run", "--quiet", "--no-sync", *uv_options, *command])
    models_directory = resources.models_directory if engine.needs_models_directory else None
    app = create_app(arguments.engine, models_directory)
    uvicorn.run(app, host="127.0.0.1", port=arguments.port, log_level="warning")


if __name__ == "__main__":
    main()
