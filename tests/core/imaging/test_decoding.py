import io
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from faceroll_core.imaging.decoding import ImageTooLargeError, UnreadableImageError, decode_image
from faceroll_core.imaging.pyramid import ImagePyramid
from tests.core.imaging.images import MAX_PIXELS, compute_mean_error, to_bgr
from tests.photos import require_shared_path
from tests.pictures import encode_image, open_orl_image

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"]
TINTED_IMAGE = Image.fromarray(np.asarray(open_orl_image(1, 1)) // 4 * 3 + np.uint8([60, 30, 0]))
ENCODED_IMAGES = {
    image_format: encode_image(TINTED_IMAGE, image_format) for image_format in FORMATS
}
ENCODED_IMAGES["progressive"] = encode_image(TINTED_IMAGE, "JPEG", progressive=True)
ENCODED_IMAGES["cmyk"] = encode_image(TINTED_IMAGE.convert("CMYK"), "JPEG")
ENCODED_IMAGES["mpo"] = encode_image(
    TINTED_IMAGE, "MPO", save_all=True, append_images=[ImageOps.invert(TINTED_IMAGE)]
)


def decode_pixels(data):
    return decode_image(data, MAX_PIXELS).get_pixels()


@pytest.mark.parametrize("image_format", ENCODED_IMAGES)
def test_each_format_decodes_to_bgr(image_format):
    assert compute_mean_error(decode_pixels(ENCODED_IMAGES[image_format]), to_bgr(TINTED_IMAGE)) < 4


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(image_format, orientation):
    tagged = TINTED_IMAGE.copy()
    tagged.getexif()[ExifTags.Base.Orientation] = orientation
    expected = ImageOps.exif_transpose(tagged)
    image = decode_image(
        encode_image(TINTED_IMAGE, image_format, exif=tagged.getexif().tobytes()), MAX_PIXELS
    )
    assert (image.width, image.height) == expected.size
    assert compute_mean_error(image.get_pixels(), to_bgr(expected)) < 4


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation_is_applied_despite_a_malformed_tag(image_format):
    orientation = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    text_resolution = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + text_resolution + bytes(4)
    pixels = decode_pixels(encode_image(TINTED_IMAGE, image_format, exif=exif))
    assert compute_mean_error(pixels, np.rot90(to_bgr(TINTED_IMAGE), -1)) < 4


def test_palette_transparency_becomes_white():
    assert (decode_pixels(encode_image(Image.new("P", (4, 4)), "PNG", transparency=0)) == 255).all()


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_high_bit_depth_is_scaled_by_bits_in_use(image_format, bits):
    levels = np.asarray(open_orl_image(1, 1).convert("L")).astype(np.uint16) << (bits - 8)
    assert (
        compute_mean_error(
            decode_pixels(encode_image(Image.fromarray(levels), image_format)),
            to_bgr(open_orl_image(1, 1)),
        )
        < 1
    )


def test_transparent_pixels_become_white():
    assert (
        decode_pixels(encode_image(Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "PNG")) == 255
    ).all()


def test_large_jpeg_keeps_full_resolution_after_reduced_decode():
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (1203, 2000)))
    image = decode_image(encode_image(stripes, "JPEG", quality=95), MAX_PIXELS)
    assert image.get_pixels(0.1).shape == (120, 400, 3)
    assert image.get_pixels(0.1).std() < 3
    assert compute_mean_error(image.get_pixels(), to_bgr(stripes)) < 3


def test_pyramid_rereads_only_for_higher_resolution():
    reductions = []

    def read_level(reduction):
        reductions.append(reduction)
        return np.zeros((800 // reduction, 800 // reduction, 3), np.uint8)

    image = ImagePyramid(800, 800, read_level, 8)
    for scale in (0.01, 0.125, 0.4, 0.25, 0.5):
        image.get_pixels(scale)
    assert reductions == [8, 2]


def test_200_megapixels_are_accepted(recwarn):
    image = decode_image(encode_image(Image.new("L", (16000, 12500)), "JPEG"), MAX_PIXELS)
    assert (image.width, image.height) == (16000, 12500)
    assert not recwarn


@pytest.mark.parametrize("side", [15_000, 60_000])
def test_pixel_limit_is_enforced_from_header(side):
    header = (
        ENCODED_IMAGES["BMP"][:18] + struct.pack("<ii", side, side) + ENCODED_IMAGES["BMP"][26:54]
    )
    with pytest.raises(ImageTooLargeError):
        decode_image(header, MAX_PIXELS)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"plain words", "not an image"),
        (encode_image(TINTED_IMAGE, "PCX"), "not an image"),
    ],
    ids=["empty", "text", "unlisted format"],
)
def test_non_image_error_names_the_cause(data, cause):
    with pytest.raises(UnreadableImageError, match=cause):
        decode_image(data, MAX_PIXELS)


@pytest.mark.parametrize("image_format", ENCODED_IMAGES)
@pytest.mark.parametrize("fraction", [0.1, 0.4])
def test_truncated_file_is_rejected(image_format, fraction):
    with pytest.raises(UnreadableImageError, match="truncated"):
        decode_image(
            ENCODED_IMAGES[image_format][: int(fraction * len(ENCODED_IMAGES[image_format]))],
            MAX_PIXELS,
        )


def test_truncated_heic_is_rejected():
    with pytest.raises(UnreadableImageError, match="truncated"):
        decode_image(
            require_shared_path("data/formats/RGB_10__128x128.heif").read_bytes()[:6000], MAX_PIXELS
        )


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(ENCODED_IMAGES)), st.integers(0, 300), st.integers(0, 255))
def test_corrupt_byte_decodes_or_raises_a_declared_error(image_format, index, value):
    data = bytearray(ENCODED_IMAGES[image_format])
    data[index] = value
    try:
        image = decode_image(bytes(data), 10**6)
    except UnreadableImageError, ImageTooLargeError:
        return
    assert image.get_pixels().shape == (image.height, image.width, 3)


def test_all_encodings_of_one_sample_decode_alike():
    expected = to_bgr(Image.open(require_shared_path("data/formats/hopper.ppm")))
    paths = set(require_shared_path("data/formats").glob("hopper*")) - {
        require_shared_path("data/formats/hopper_gray.jpg")
    }
    assert len(paths) == 15
    for path in paths:
        assert compute_mean_error(decode_pixels(path.read_bytes()), expected) < 9, path.name


def test_samples_match_opencv():
    patterns = ["hopper_gray.jpg", "*cmyk*", "*.mpo", "*.pgm", "pngsuite/*.png"]
    paths = [
        path for pattern in patterns for path in require_shared_path("data/formats").glob(pattern)
    ]
    assert len(paths) == 35
    for path in paths:
        expected = cv2.imread(str(path))
        channels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        if path.suffix == ".png" and channels.shape[2:] == (4,):
            opacity = channels[..., 3:] / np.iinfo(channels.dtype).max
            expected = expected * opacity + 255 * (1 - opacity)
        assert compute_mean_error(decode_pixels(path.read_bytes()), expected) < 1.5, path.name


def test_16_bit_tiff_with_10_bits_in_use_is_rescaled():
    path = require_shared_path("data/formats/16bit.cropped.tif")
    levels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    assert compute_mean_error(decode_pixels(path.read_bytes())[..., 0], levels * (255 / 1023)) < 0.5


def test_heic_samples_decode_to_their_gradients():
    gray = decode_pixels(require_shared_path("data/formats/L_8__128x128.heif").read_bytes())
    assert compute_mean_error(gray[:, 64, 0], np.linspace(0, 255, 128)) < 2
    color = decode_pixels(require_shared_path("data/formats/RGB_10__128x128.heif").read_bytes())
    np.testing.assert_allclose(color[-1, 0], (255, 255, 0), atol=5)  # cyan
    np.testing.assert_allclose(color[0, -1], (0, 0, 255), atol=5)  # red


def test_avif_rotation_is_applied():
    pixels = decode_pixels(require_shared_path("data/formats/rot1mir0.avif").read_bytes())
    assert pixels.shape == (427, 640, 3)
    assert pixels[:40, :, 0].mean() > pixels[-40:, :, 0].mean() + 80  # sky over a field


def test_heic_is_decoded_by_a_maintained_libheif():
    assert tuple(map(int, pillow_heif.libheif_version().split("."))) > (1, 23, 0)
    buffer = io.BytesIO()
    Image.new("RGB", (64, 48), (200, 30, 30)).save(buffer, "HEIF")
    np.testing.assert_allclose(decode_pixels(buffer.getvalue())[24, 32], (30, 30, 200), atol=4)
