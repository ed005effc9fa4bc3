"""The TOML manifest that describes an ONNX embedding model. docs/models.md lists its keys."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
)

from faceroll_core.embedder_spec import ARCFACE_LANDMARKS, EmbedderError, EmbedderSpec, InputFormat
from faceroll_core.model_registry import EMBEDDER_FILES

MAX_MANIFEST_BYTES = 64 * 2**10
MAX_LANDMARK_FRACTION = 2  # with a larger coordinate, the landmarks are in pixels
BACKSLASH_ADVICE = "Write a path with forward slashes, or in single quotes"

Side = Annotated[int, Field(ge=32, le=512)]
Point = tuple[float, float]


def _repeat_scalar(count: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value] * count)


def _convert_to_uppercase(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


def _check_path(value: str) -> str:
    if min(value) < " ":  # as in "models\net.onnx"
        raise ValueError(f"{value!r} has a control character. {BACKSLASH_ADVICE}")
    return value


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: str | None = Field(None, pattern=r"^[\w. -]{1,64}$")
    file: Annotated[str, Field(min_length=1), AfterValidator(_check_path)]
    license: str | None = None  # for the reader
    input_size: Annotated[tuple[Side, Side], _repeat_scalar(2)]
    channel_order: Annotated[Literal["RGB", "BGR"], BeforeValidator(_convert_to_uppercase)]
    mean: Annotated[tuple[float, float, float], _repeat_scalar(3)]
    std: Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], _repeat_scalar(3)]
    landmarks: tuple[Point, Point, Point, Point, Point] | None = None


def read_manifest(path: Path) -> EmbedderSpec:
    manifest = _parse_manifest(path)
    width, height = manifest.input_size
    landmarks = manifest.landmarks or ARCFACE_LANDMARKS
    if max(map(max, landmarks)) > MAX_LANDMARK_FRACTION:
        landmarks = tuple((x / width, y / height) for x, y in landmarks)
    name = manifest.name or path.stem
    # Unlike Path.expanduser, this does not raise for a file name that starts with a tilde.
    file_path = os.path.expanduser(manifest.file.replace("\\", "/"))  # noqa: PTH111
    return EmbedderSpec(
        path.name if name.lower() in EMBEDDER_FILES else name,  # which are reserved
        str((path.parent / file_path).absolute()),
        InputFormat(width, height, manifest.channel_order, manifest.mean, manifest.std, landmarks),
    )


def _parse_manifest(path: Path) -> Manifest:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_MANIFEST_BYTES + 1)
        if len(content) > MAX_MANIFEST_BYTES:
            raise EmbedderError(f"the manifest exceeds {MAX_MANIFEST_BYTES} bytes")
        return Manifest.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except OSError as error:
        raise EmbedderError(f"the manifest cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        raise EmbedderError("the manifest is not UTF-8, which TOML requires") from error
    except tomllib.TOMLDecodeError as error:
        advice = f". {BACKSLASH_ADVICE}" if "\\" in error.doc else ""
        raise EmbedderError(f"the manifest is not valid TOML ({error}){advice}") from error
    except ValidationError as error:
        messages = dict.fromkeys(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())
        raise EmbedderError("; ".join(messages)) from error
