import io
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from faceroll_core.tracking.motion import LUMA_SIDE, WHOLE_FRAME, MotionGate
from faceroll_core.video.frames import DecodedFrame, get_pixel_aspect_ratio
from faceroll_core.video.sampling import FrameClock, FrameSampler
from tests.videos import encode_video, render_frame

UPRIGHT = render_frame([(1, 1, 20, 30)])


def decode_first_frame(data):
    with av.open(io.BytesIO(data)) as container:
        stream = container.streams.video[0]
        return DecodedFrame(next(container.decode(stream)), 0, get_pixel_aspect_ratio(stream))


def assert_shows_pixels(frame, expected):
    assert (frame.height, frame.width) == expected.shape[:2]
    assert cv2.absdiff(frame.get_image().get_pixels(), expected).mean() < 3
    luma = frame.get_luma(80)
    assert (luma.shape, luma.dtype) == ((60, 80), np.uint8)
    gray = cv2.resize(expected[..., 0], (80, 60), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(luma, gray).mean() < 3


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_display_matrix_is_applied(quarter_turns, is_mirrored):
    stored = np.rot90(UPRIGHT[:, ::-1] if is_mirrored else UPRIGHT, -quarter_turns)
    data = encode_video([stored], rotation=90 * quarter_turns, is_mirrored=is_mirrored)
    assert_shows_pixels(decode_first_frame(data), UPRIGHT)


def test_non_square_pixels_are_stretched_before_rotation():
    stored = cv2.resize(np.rot90(UPRIGHT, -1), (120, 320), interpolation=cv2.INTER_AREA)
    data = encode_video([stored], rotation=90, pixel_aspect_ratio=Fraction(2))
    assert_shows_pixels(decode_first_frame(data), UPRIGHT)


@pytest.mark.parametrize(
    "pixel_format",
    "yuv420p yuvj422p yuv420p10le yuv444p12be nv12 p010le yuyv422 gray gray16le rgb24 gbrp".split(),  # noqa: SIM905
)
def test_pixel_formats_give_the_same_levels(pixel_format):
    color_range = "JPEG" if pixel_format.startswith(("yuvj", "g", "rgb")) else "MPEG"
    frame = av.VideoFrame.from_ndarray(UPRIGHT, "bgr24")
    frame = frame.reformat(format=pixel_format, dst_color_range=color_range)
    assert_shows_pixels(DecodedFrame(frame, 0), UPRIGHT)


def test_large_frame_is_converted_at_reduced_size_until_full_resolution_is_requested():
    pixels = np.zeros((1080, 1920, 3), np.uint8)
    pixels[:, ::2] = 255
    image = DecodedFrame(av.VideoFrame.from_ndarray(pixels, "bgr24"), 0).get_image()
    assert image.get_level(0.5).shape == (540, 960, 3)
    assert np.array_equal(image.get_pixels(), pixels)


@pytest.mark.parametrize("size", [(1920, 1080), (3842, 2162)])
def test_reduced_level_keeps_the_colors(size):
    pixels = np.full((size[1], size[0], 3), (40, 90, 200), np.uint8)
    frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
    frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="JPEG")
    level = DecodedFrame(frame, 0).get_image().get_pixels(0.25)
    assert np.abs(level - np.array([40, 90, 200])).max() <= 4


def test_sensor_noise_is_not_motion():
    generator, gate = np.random.default_rng(0), MotionGate(WHOLE_FRAME)
    motions = []
    for _ in range(4):
        pixels = generator.normal(120, 4, (720, 1280)).astype(np.uint8)
        frame = DecodedFrame(av.VideoFrame.from_ndarray(pixels, "gray"), 0)
        motions.append(gate.find_motion(frame.get_luma(LUMA_SIDE)))
    assert motions == [WHOLE_FRAME, None, None, None]


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([7, 7.1, 7.5, 9], [0, 0.1, 0.5, 2]),
        ([None, None, 5, 5.2], [0, 0.04, 0.08, 0.28]),
        ([0, 0.1, None, 0.3], [0, 0.1, 0.2, 0.3]),
        ([50, 50.1, 0, 0.1], [0, 0.1, 0.2, 0.3]),
        ([0, 0.1, 9000, 9000.1], [0, 0.1, 0.2, 0.3]),
        ([0, 0.2, 0.1, 0.3], [0, 0.2, 0.2, 0.3]),
        ([3, 3, 3], [0, 0.04, 0.08]),
    ],
)
def test_clock_repairs_timestamps(timestamps, expected):
    clock = FrameClock()
    assert [clock.convert_timestamp(t) for t in timestamps] == pytest.approx(expected)


@pytest.mark.parametrize(("source_fps", "expected_count"), [(2, 20), (5, 50), (12, 50), (30, 50)])
def test_sampler_selects_the_target_rate(source_fps, expected_count):
    sampler = FrameSampler(5)
    times = [round(index / source_fps, 3) for index in range(10 * source_fps)]
    assert sum(map(sampler.select_frame, times)) == expected_count
