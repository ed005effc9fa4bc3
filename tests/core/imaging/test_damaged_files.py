import struct

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base
from PIL.PngImagePlugin import PngInfo

from faceroll_core.imaging.decoding import UnreadableImageError, decode_image
from tests.core.imaging.images import MAX_PIXELS, compute_mean_error, to_bgr
from tests.oversized_images import build_tiff, declare_heif_side
from tests.photos import require_shared_path
from tests.pictures import encode_image, open_orl_image

PHOTO = open_orl_image(1, 1).resize((368, 448))
JPEGS = {
    "baseline": encode_image(PHOTO, "JPEG"),
    "gray": encode_image(PHOTO.convert("L"), "JPEG"),
    "cmyk": encode_image(PHOTO.convert("CMYK"), "JPEG"),
    "restart markers": encode_image(PHOTO, "JPEG", restart_marker_rows=1),
    "progressive": encode_image(PHOTO, "JPEG", progressive=True),
    "with thumbnail": encode_image(PHOTO, "JPEG", comment=encode_image(PHOTO.reduce(8), "JPEG")),
}
VALID_EXIF = b"Exif\0\0" + build_tiff({Base.Software: (2, 32)})


def decode_pixels(data):
    return decode_image(data, MAX_PIXELS).get_pixels()


@pytest.mark.parametrize("encoding", JPEGS)
def test_jpeg_that_is_a_few_bytes_short_is_read(encoding):
    data = JPEGS[encoding]
    expected = decode_pixels(data)
    for missing_count in (1, 2):
        np.testing.assert_array_equal(decode_pixels(data[:-missing_count]), expected)
    np.testing.assert_array_equal(decode_pixels(data[:-100])[:400], expected[:400])


@pytest.mark.parametrize("encoding", JPEGS)
def test_jpeg_that_lacks_much_of_its_data_is_rejected_as_truncated(encoding):
    data = JPEGS[encoding]
    for length in range(3, len(data) // 2, 97):
        with pytest.raises(UnreadableImageError, match="truncated"):
            decode_pixels(data[:length])


@pytest.mark.parametrize("encoding", ["baseline", "progressive"])
def test_video_after_a_jpeg_is_not_parsed_as_scans(encoding):
    motion_photo = JPEGS[encoding] + b"\xff\xda\0\2" * 500
    np.testing.assert_array_equal(decode_pixels(motion_photo), decode_pixels(JPEGS[encoding]))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_unreadable_exif_is_ignored(image_format):
    data = encode_image(PHOTO.reduce(4), image_format, exif=VALID_EXIF, dpi=(72, 72))
    start, expected = data.index(b"II*\0"), decode_pixels(data)
    for damage in (bytes(24), b"II*\0\xff\xff\xff\xff", b"MM\0+" + b"\xff" * 20):
        if image_format == "PNG":  # each chunk has a checksum
            damaged = encode_image(PHOTO.reduce(4), "PNG", exif=damage)
        else:
            damaged = data[:start] + damage + data[start + len(damage) :]
        np.testing.assert_array_equal(decode_pixels(damaged), expected)


@pytest.mark.parametrize("exif_offset", [0, 9, 2**31])
@pytest.mark.parametrize("orientation", [1, 3])
def test_tiff_with_an_unreadable_exif_directory_is_read(exif_offset, orientation):
    tags = {Base.BitsPerSample: 8, Base.PhotometricInterpretation: 1, Base.Orientation: orientation}
    pixels = decode_pixels(build_tiff({**tags, Base.ExifOffset: exif_offset}, bytes(range(64))))
    assert pixels[0, 0, 0] == (0 if orientation == 1 else 63)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_xmp_orientation_is_applied(image_format):
    xmp = b'<x tiff:Orientation="6"/>'
    text = PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    pixels = decode_pixels(encode_image(PHOTO, image_format, xmp=xmp, pnginfo=text))
    assert compute_mean_error(pixels, np.rot90(to_bgr(PHOTO), -1)) < 4


@pytest.mark.parametrize("image_format", ["AVIF", "HEIF"])
def test_frame_larger_than_its_header_declares_is_rejected(image_format):
    options = {"speed": 10, "enc_params": {"preset": "ultrafast"}}
    data = encode_image(Image.new("L", (2200, 2200)), image_format, **options)
    with pytest.raises(UnreadableImageError, match="corrupt"):
        decode_pixels(declare_heif_side(data, 64))


@pytest.mark.parametrize(
    "data",
    [
        build_tiff({Base.DNGVersion: 0x0401}),
        build_tiff({Base.NewSubfileType: 1, Base.SubIFDs: 8}),
        build_tiff({Base.PhotometricInterpretation: 32803}),
        build_tiff({Base.Compression: 65535}),
        build_tiff({}, b"CR\2\0" + bytes(60)),
        b"IIRO" + build_tiff({})[4:],
        b"FUJIFILMCCD-RAW 0201" + JPEGS["baseline"],
        struct.pack(">I", 24) + b"ftypcrx " + bytes(64),
    ],
    ids=["DNG", "NEF or ARW", "color filter array", "PEF", "CR2", "ORF", "RAF", "CR3"],
)
def test_camera_raw_is_rejected_by_name(data):
    with pytest.raises(UnreadableImageError, match="camera RAW"):
        decode_pixels(data)


def test_dng_is_not_read_as_its_thumbnail():
    with pytest.raises(UnreadableImageError, match="camera RAW"):
        decode_pixels(require_shared_path("data/faults/raw-with-thumbnail.dng").read_bytes())


def test_tiff_exported_from_a_raw_is_read():
    data = encode_image(PHOTO, "TIFF", tiffinfo={Base.Make: "NIKON", Base.NewSubfileType: 0})
    np.testing.assert_array_equal(decode_pixels(data), to_bgr(PHOTO))
