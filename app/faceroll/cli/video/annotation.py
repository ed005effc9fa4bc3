"""`identify --annotate` for a video: an upright H.264 copy with boxes and names, without audio."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from faceroll.cli.annotation import draw_face
from faceroll.cli.output import show_progress
from faceroll.cli.video.stitching import interpolate_box
from faceroll.client.results import Track, VideoIdentification
from faceroll_core.video.decoding import VideoDecoder
from faceroll_core.video.demuxing import UnreadableVideoError, VideoTooLargeError, open_demuxer
from faceroll_core.video.frames import DecodedFrame

COMMENT_MARKER = "Annotated by faceroll"  # identifies a file that may be overwritten
TIME_BASE = Fraction(1, 1000)
BOX_MARGIN_S = 0.1  # a box is also drawn this long before and after its track
ENCODER_OPTIONS = {"preset": "veryfast", "crf": "21"}


def write_annotated_video(video: Path, result: VideoIdentification, output_path: Path) -> None:
    """An interrupted run leaves no partial file at `output_path`."""
    width, height = (
        max(2, side // 2 * 2) for side in (result["video"]["width"], result["video"]["height"])
    )
    with (
        TemporaryDirectory(prefix=".faceroll-", dir=output_path.parent) as directory,
        video.open("rb") as file,
        open_demuxer(file) as demuxer,
        show_progress(f"Annotating {video.name}", result["video"]["duration"]) as set_progress,
    ):
        temporary_path = Path(directory) / output_path.name
        with av.open(temporary_path.absolute(), "w") as container:
            container.metadata["comment"] = COMMENT_MARKER
            stream = container.add_stream("libx264", options=ENCODER_OPTIONS)
            encoder = stream.cctx
            encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
            encoder.time_base = TIME_BASE
            encoder.framerate = demuxer.stream.average_rate or encoder.framerate
            encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
            pts = -1
            for frame in VideoDecoder(demuxer, None).iter_frames():
                output_frame = av.VideoFrame.from_image(
                    _draw_tracks(frame, result["tracks"])
                ).reformat(
                    width,
                    height,
                    "yuv420p",
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                )
                output_frame.pts = pts = max(pts + 1, round(frame.time / TIME_BASE))
                output_frame.time_base = TIME_BASE
                container.mux(stream.encode(output_frame))
                set_progress(frame.time)
            container.mux(stream.encode())
        temporary_path.replace(output_path)


def is_annotated_video(path: Path) -> bool:
    try:
        with path.open("rb") as file, open_demuxer(file) as demuxer:
            metadata = {key.lower(): value for key, value in demuxer.container.metadata.items()}
    except OSError, UnreadableVideoError, VideoTooLargeError:
        return False
    return metadata.get("comment") == COMMENT_MARKER


def _draw_tracks(frame: DecodedFrame, tracks: Sequence[Track]) -> Image.Image:
    pixels = frame.get_image().get_pixels()
    image = Image.frombytes("RGB", (frame.width, frame.height), pixels.tobytes(), "raw", "BGR")
    for track in tracks:
        if track["start"] - BOX_MARGIN_S <= frame.time <= track["end"] + BOX_MARGIN_S:
            draw_face(image, interpolate_box(track, frame.time), track)
    return image
