"""Check that an enrolled photo is identified in each of 28 file formats, orientations and sizes.

Ten people are enrolled. A form passes if it matches the correct person for all three probed photos.
"""

import json
from functools import partial

import httpx2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from benchmarks.harness import Dataset, create_parser, parse_arguments
from benchmarks.images import encode_image, list_first_photos
from benchmarks.services import (
    SERVICE_HELP,
    ServiceClient,
    add_key_option,
    create_temporary_collection,
    label_photos,
    open_service,
)
from faceroll_core.model_registry import DEFAULT_PROFILE

GALLERY_SIZE = 10
PROBE_COUNT = 3
FILE_FORMATS = ("PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
# EXIF orientation -> (mirror, then counterclockwise degrees) that a viewer undoes for that tag.
EXIF_TRANSFORMS = {
    2: (True, 0),
    3: (False, 180),
    4: (True, 180),
    5: (True, 90),
    6: (False, 90),
    7: (True, 270),
    8: (False, 270),
}
# Left, top, right and bottom of the face in an LFW photo, as fractions of its size.
FACE_REGION = np.array([0.3, 0.28, 0.7, 0.76])

encode_jpeg = partial(encode_image, quality=92)
encode_png = partial(encode_image, image_format="PNG")


def encode_with_orientation(photo: Image.Image, orientation: int) -> bytes:
    is_mirrored, degrees = EXIF_TRANSFORMS[orientation]
    if is_mirrored:
        photo = photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return encode_jpeg(photo.rotate(degrees, expand=True), exif=tags)


def encode_forms(photo: Image.Image) -> dict[str, bytes]:
    """Return the files made from an RGB photo, by form name."""
    pillow_heif.register_heif_opener()
    gray = photo.convert("L")
    face_crop = photo.crop(tuple(FACE_REGION * np.tile(photo.size, 2)))
    uhd_frame = Image.new("RGB", (3840, 2160), "gray")
    uhd_frame.paste(photo, ((3840 - photo.width) // 2, (2160 - photo.height) // 2))
    return {
        **{name.lower(): encode_image(photo, name) for name in FILE_FORMATS},
        **{f"exif-{tag}": encode_with_orientation(photo, tag) for tag in EXIF_TRANSFORMS},
        **{
            f"rotated-{degrees}-without-exif": encode_jpeg(photo.rotate(degrees, expand=True))
            for degrees in (90, 180, 270)
        },
        "progressive": encode_image(photo, progressive=True),
        "cmyk": encode_jpeg(photo.convert("CMYK")),
        "rgba": encode_png(photo.convert("RGBA")),
        "palette": encode_png(photo.quantize()),
        "grayscale": encode_image(gray),
        "grayscale-16-bit": encode_png(Image.fromarray(257 * np.array(gray, np.uint16))),
        "underexposed": encode_jpeg(Image.fromarray(np.array(photo) // 5)),
        "face-crop": encode_image(face_crop.resize((8 * face_crop.width, 8 * face_crop.height))),
        "7000x7000": encode_image(photo.resize((7000, 7000))),
        "inset-in-3840x2160": encode_jpeg(uhd_frame),
    }


def is_identified(client: ServiceClient, image: bytes, expected_name: str) -> bool:
    try:
        return client.identify_name(image) == expected_name
    except httpx2.HTTPStatusError:
        return False


def report_forms(service: ServiceClient, dataset: Dataset) -> None:
    gallery = label_photos(list_first_photos(dataset)[:GALLERY_SIZE])
    passed: dict[str, bool] = {}
    with create_temporary_collection(service) as client:
        client.enroll_gallery(gallery)
        for name, path in gallery[:PROBE_COUNT]:
            for form, image in encode_forms(Image.open(path).convert("RGB")).items():
                passed[form] = passed.get(form, True) and is_identified(client, image, name)
    report = {
        "form_count": len(passed),
        "passed_count": sum(passed.values()),
        "failed_forms": [form for form in passed if not passed[form]],
    }
    print(json.dumps(report))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--dataset", default="lfw", help="a directory name in --data-dir (lfw)")
    parser.add_argument("--service", default=DEFAULT_PROFILE.name, help=SERVICE_HELP)
    add_key_option(parser)
    arguments, resources = parse_arguments(parser)
    dataset = resources.load_dataset(arguments.dataset)
    with open_service(resources, arguments.service, arguments.key) as service:
        report_forms(service, dataset)


if __name__ == "__main__":
    main()
