"""Small files that declare images which are expensive to decode."""

import re
import struct
import zlib

from PIL import Image
from PIL.ExifTags import Base

from tests.pictures import encode_image

SIDE = 14_100  # 199 megapixels
TINY_IMAGE = Image.new("RGB", (64, 64), "teal")


def build_png_chunk(chunk_type, payload=b""):
    checksum = zlib.crc32(chunk_type + payload)
    return struct.pack(">I4s", len(payload), chunk_type) + payload + struct.pack(">I", checksum)


def build_png(width, height, bit_depth=8, color_type=6, extra_chunks=b""):
    header = struct.pack(">IIBB3x", width, height, bit_depth, color_type)
    chunks = build_png_chunk(b"IHDR", header) + extra_chunks
    return b"\x89PNG\r\n\x1a\n" + chunks + build_png_chunk(b"IDAT", zlib.compress(bytes(999)))


def build_animated_png(side):
    frame_control = struct.pack(">5IHHBB", 0, side, side, 0, 0, 1, 1, 1, 0)
    chunks = build_png_chunk(b"acTL", struct.pack(">II", 2, 0))
    return build_png(side, side, extra_chunks=chunks + build_png_chunk(b"fcTL", frame_control))


def build_webp(side):
    """A valid lossless image of one color: each of its five prefix codes has one symbol."""
    stream = struct.pack("<BII", 0x2F, (side - 1) * (2**14 + 1), 0x11111 << 3) + bytes(9)
    return struct.pack("<4sI8sI", b"RIFF", 12 + len(stream), b"WEBPVP8L", len(stream)) + stream


def build_animated_webp(side):
    frames = [TINY_IMAGE.point(lambda level: 255 - level)]
    data = encode_image(TINY_IMAGE, "WEBP", save_all=True, append_images=frames)
    return data[:24] + 2 * (side - 1).to_bytes(3, "little") + data[30:]


def build_gif(frame_side):
    """The frame is larger than the 1×1 screen, and has a disposal buffer."""
    frame = b"!\xf9\x04\x08\0\0\0\0," + struct.pack("<4HB", 0, 0, frame_side, frame_side, 0)
    return b"GIF89a\1\0\1\0\0\0\0" + frame + b"\2\2D\1\0;"


def build_jpeg(side, mode="RGB", **options):
    data = encode_image(TINY_IMAGE.convert(mode), "JPEG", **options)
    return data.replace(struct.pack(">BHH", 8, 64, 64), struct.pack(">BHH", 8, side, side))


def build_jpeg_with_scans(side, scan_count):
    data = build_jpeg(side, "L", progressive=True)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * scan_count + data[-2:]


def build_heif(image_format, side):
    return declare_heif_side(
        encode_image(TINY_IMAGE.convert("RGBA"), image_format, chroma=444), side
    )


def declare_heif_side(data, side):
    return re.sub(rb"(?s)(?<=ispe\0\0\0\0).{8}", struct.pack(">II", side, side), data)


def build_tiff(tags, payload=bytes(64)):
    """Each value of `tags` is a number, or (field type, count). `payload` is at offset 8."""
    tags = {Base.ImageWidth: 8, Base.ImageLength: 8, Base.StripOffsets: 8, **tags}
    entries = (
        struct.pack("<HHII", number, *((*value, 8) if isinstance(value, tuple) else (4, 1, value)))
        for number, value in sorted(tags.items())
    )
    directory = struct.pack("<H", len(tags)) + b"".join(entries) + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(payload)) + payload + directory


def build_run_length_bmp(side):
    header = struct.pack("<2sI4xIIiiHHI12xI4x", b"BM", 0, 62, 40, side, side, 1, 4, 2, 2)
    return header + b"\1\2\3\0\4\5\6\0" + (b"\xff\1" * (side // 255 + 1) + b"\0\0") * side


def build_oversized_images():
    deflate_rgba = {
        Base.Compression: 8,
        Base.PhotometricInterpretation: 2,
        Base.BitsPerSample: 16,
        Base.SamplesPerPixel: 4,
    }
    return {
        "WebP": build_webp(SIDE),
        "animated WebP": build_animated_webp(SIDE),
        "tall PNG": build_png(1, 199_000_000),
        "wide 16-bit PNG": build_png(199_000_000, 1, 16),
        "animated PNG": build_animated_png(SIDE),
        "PNG of tiny chunks": build_png(8, 8, extra_chunks=build_png_chunk(b"abCd") * 300_000),
        "GIF": build_gif(23_000),
        "JPEG of 20,000 scans": build_jpeg_with_scans(SIDE, 20_000),
        "JPEG of tiny segments": b"\xff\xd8" + b"\xff\xfe\0\2" * 10**6 + build_jpeg(64)[2:],
        "progressive CMYK JPEG": build_jpeg(SIDE, "CMYK", progressive=True),
        "TIFF of one strip": build_tiff(
            {**deflate_rgba, Base.ImageWidth: SIDE, Base.ImageLength: SIDE}
        ),
        "TIFF of one huge tile": build_tiff(
            {**deflate_rgba, Base.TileWidth: 16_000, Base.TileLength: 16_000}
        ),
        "TIFF of tiny strips": build_tiff({Base.StripOffsets: (3, 10**6)}, bytes(2 * 10**6)),
        "run-length BMP": build_run_length_bmp(SIDE),
        "ASCII PPM": b"P3 %d %d 255 0 0 0" % (SIDE, SIDE),
        "HEIC": build_heif("HEIF", SIDE),
        "AVIF": build_heif("AVIF", SIDE),
    }
