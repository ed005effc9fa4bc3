"""Identifies a video of any length, by sending it in overlapping segments."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any

from faceroll.cli.output import (
    escape_control_characters,
    format_decision,
    print_to_stderr,
    show_progress,
)
from faceroll.cli.video.stitching import shift_track, stitch_tracks
from faceroll.client import errors
from faceroll.client.client import Client
from faceroll.client.results import LivenessMode, Track, VideoIdentification
from faceroll_core.video.demuxing import (
    UnreadableVideoError,
    VideoSummary,
    VideoTooLargeError,
    open_demuxer,
    summarize_video,
)
from faceroll_core.video.segments import split_video

SEGMENT_DURATION_S = 60
DEFAULT_MAX_REQUEST_BYTES = 150 * 2**20  # until the server reports a lower limit
SEGMENT_SIZE_FRACTION = 1 / 3  # of a request; the rest is for the last GOP and the overlap


def identify_video_file(
    client: Client,
    path: Path,
    *,
    fps: float | None = None,
    source: str | None = None,
    liveness: LivenessMode | None = None,
    start_time: datetime | None = None,
) -> VideoIdentification:
    """Raise `BadPhoto` if the file is rejected, here or by the server."""
    try:
        with path.open("rb") as file:
            summary = summarize_video(file)
            label = f"Identifying {path.name}"
            # Progress advances by segments, so a single one would stay at 0%.
            total_s = summary.duration_s if summary.duration_s > SEGMENT_DURATION_S else None
            with show_progress(label, total_s) as set_progress:
                send = partial(
                    _send_video,
                    client,
                    file,
                    summary,
                    set_progress,
                    start_time,
                    fps=fps,
                    source=source,
                    liveness=liveness,
                )
                try:
                    result = send(DEFAULT_MAX_REQUEST_BYTES)
                except errors.TooLarge as error:
                    if "max_bytes" not in error.problem:
                        raise
                    result = send(min(DEFAULT_MAX_REQUEST_BYTES, error.problem["max_bytes"]))
    except (UnreadableVideoError, VideoTooLargeError) as error:
        is_too_large = isinstance(error, VideoTooLargeError)
        status, code = (413, "too_large") if is_too_large else (415, "unreadable_video")
        problem = {"status": status, "code": code, "detail": f"Cannot decode the video: {error}."}
        raise errors.error_for(problem) from None
    _print_warnings(path, result)
    return result


def format_track(track: Track) -> str:
    label = format_decision(track)
    description = f"{track['person']['name']} ({track['score']:.2f})" if track["person"] else label
    return f"{format_video_time(track['start'])}-{format_video_time(track['end'])} {description}"


def format_video_time(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _send_video(
    client: Client,
    file: IO[bytes],
    summary: VideoSummary,
    set_progress: Callable[[float], None],
    start_time: datetime | None,
    max_request_bytes: int,
    **options: Any,
) -> VideoIdentification:
    segment_bytes = int(SEGMENT_SIZE_FRACTION * max_request_bytes)
    if summary.duration_s <= SEGMENT_DURATION_S and file.seek(0, 2) <= 2 * segment_bytes:
        file.seek(0)
        return client.identify_video(file, start_time=start_time, **options)
    # One timeline for all segments, so that their events are merged and separated correctly.
    if start_time is None and client.get_key_scope()["role"] != "identify":
        start_time = datetime.now(UTC) - timedelta(seconds=summary.duration_s)
    results: list[VideoIdentification] = []
    tracks: list[Track] = []
    with open_demuxer(file) as demuxer:
        for segment in split_video(demuxer, SEGMENT_DURATION_S, segment_bytes):
            offset_s = segment.start_timestamp - summary.start_timestamp
            segment_start_time = start_time and start_time + timedelta(seconds=offset_s)
            result = client.identify_video(segment.data, start_time=segment_start_time, **options)
            shifted_tracks = (shift_track(track, offset_s) for track in result["tracks"])
            tracks = stitch_tracks(tracks, list(filter(None, shifted_tracks)))
            results.append(result | {"tracks": []})
            set_progress(offset_s + result["video"]["duration"])
    video = results[0]["video"] | {
        "duration": round(summary.duration_s, 3),
        "truncated": summary.is_truncated,
        "damaged_frame_count": sum(result["video"]["damaged_frame_count"] for result in results),
    }
    return results[-1] | {"video": video, "tracks": tracks}


def _print_warnings(path: Path, result: VideoIdentification) -> None:
    video, prefix = result["video"], f"Warning: {escape_control_characters(path)}"
    if video["truncated"]:
        end = format_video_time(video["duration"])
        print_to_stderr(f"{prefix} is truncated. It was read up to {end}.")
    elif video["damaged_frame_count"]:
        print_to_stderr(f"{prefix} has damaged frames ({video['damaged_frame_count']}).")
