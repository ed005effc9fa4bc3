"""The PNG and WebP fast paths must give the same pixels and errors as Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from faceroll_core.imaging import containers, decoding, png
from faceroll_core.imaging.containers import PNG_SIGNATURE, load_raster
from faceroll_core.imaging.decoding import UnreadableImageError, decode_image
from faceroll_core.imaging.png import decode_truecolor_png
from tests.core.imaging.images import MAX_PIXELS
from tests.pictures import encode_image


def build_chunk(chunk_type, content):
    body = chunk_type + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))


def build_png(width, channel_count, filter_types, trailer=b""):
    """Return a PNG of random filtered bytes, in two IDAT chunks, with one row per filter type."""
    shape = len(filter_types), 1 + width * channel_count
    rows = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    rows[:, 0] = filter_types
    stream = zlib.compress(rows.tobytes())
    header = struct.pack(">IIBB3x", width, len(rows), 8, 2 if channel_count == 3 else 6)
    chunks = [(b"IHDR", header), (b"IDAT", stream[:9]), (b"IDAT", stream[9:])]
    body = b"".join(build_chunk(*chunk) for chunk in chunks)
    return PNG_SIGNATURE + body + trailer + build_chunk(b"IEND", b"")


def create_noise_image(mode):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8))
    return image.convert(mode)


def decode_or_get_error(data):
    try:
        return decode_image(data, MAX_PIXELS).get_pixels().tolist()
    except (UnreadableImageError, decoding.ImageTooLargeError) as error:
        return str(error)


def assert_same_results_as_pillow(files, monkeypatch):
    results = list(map(decode_or_get_error, files))
    monkeypatch.setattr(containers, "decode_truecolor_png", lambda *_: None)
    monkeypatch.setattr(containers, "_decode_opaque_webp", lambda *_: None)
    for index, (data, result) in enumerate(zip(files, results, strict=True)):
        assert result == decode_or_get_error(data), index


@pytest.mark.parametrize("channel_count", [3, 4])
@pytest.mark.parametrize("width", [1, 2, 301])
@pytest.mark.parametrize("first_filter_type", range(5))
def test_every_png_filter_matches_pillow(channel_count, width, first_filter_type):
    data = build_png(width, channel_count, (first_filter_type + np.arange(40)) % 5)
    samples = decode_truecolor_png(Image.open(io.BytesIO(data)), data)
    np.testing.assert_array_equal(samples, np.asarray(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize("max_level_pixels", [decoding.MAX_LEVEL_PIXELS, 100])
def test_variants_match_pillow(max_level_pixels, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_LEVEL_PIXELS", max_level_pixels)
    image, translucent, exif = create_noise_image("RGB"), create_noise_image("RGBA"), Image.Exif()
    translucent.putalpha(create_noise_image("L"))
    exif[0x0112] = 6
    files = [
        build_png(5, 3, [4, 5, 4]),  # an undefined filter type
        build_png(5, 3, [4, 4], trailer=build_chunk(b"eXIf", exif.tobytes()[6:])),
        encode_image(image, "PNG", transparency=image.getpixel((0, 0))),
        encode_image(image, "WEBP", lossless=True),
    ]
    for image_format in ("PNG", "WEBP"):
        opaque_files = [
            encode_image(image, image_format, exif=exif),
            encode_image(image.convert("RGBA"), image_format),
        ]
        assert all(load_raster(data)[0].read_bgr for data in opaque_files)
        files += [
            *opaque_files,
            encode_image(translucent, image_format),
            encode_image(image, image_format, save_all=True, append_images=[image.rotate(180)]),
        ]
    assert_same_results_as_pillow(files, monkeypatch)


@pytest.mark.parametrize("image_format", ["PNG", "WEBP"])
def test_damaged_files_match_pillow(image_format, monkeypatch, capfd):
    data = encode_image(create_noise_image("RGB").resize((8, 6)), image_format)
    files = [data[:size] for size in range(1, len(data))]
    files += [data[:i] + bytes([data[i] ^ 0x11]) + data[i + 1 :] for i in range(len(data))]
    assert_same_results_as_pillow(files, monkeypatch)
    assert not capfd.readouterr().err


def test_png_with_an_inconsistent_header_matches_pillow_within_bounds(monkeypatch):
    """The checksums are valid, and the kernels run as Python, which checks every index."""
    for name in ("_reverse_filters", "_reverse_paeth_filter", "_reconstruct_sample"):
        monkeypatch.setattr(png, name, getattr(png, name).py_func)
    generator, files = np.random.default_rng(0), []
    for _ in range(300):
        width, height = generator.integers(1, 5, 2)
        color_type, is_interlaced = generator.choice([2, 6]), generator.random() < 0.1
        row_size = 1 + width * (3 if color_type == 2 else 4)
        size = height * row_size + generator.choice([0, 0, 0, -1, 1, -row_size, row_size])
        rows = generator.integers(0, 256, size, np.uint8)
        rows[::row_size] %= 5
        header = struct.pack(">IIBB2xB", width, height, 8, color_type, is_interlaced)
        chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(rows.tobytes())), (b"IEND", b"")]
        files.append(PNG_SIGNATURE + b"".join(build_chunk(*chunk) for chunk in chunks))
    with np.errstate(over="ignore"):
        assert_same_results_as_pillow(files, monkeypatch)
