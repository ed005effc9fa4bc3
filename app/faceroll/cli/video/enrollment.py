"""`enroll NAME VIDEO`: selects a few varied, good frames of the video's one person."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, NoReturn

import cv2
import numpy as np

from faceroll.cli.failure import exit_with_error
from faceroll.cli.output import escape_control_characters
from faceroll.cli.video.identification import format_track, identify_video_file
from faceroll.cli.video.stitching import get_box_center, interpolate_box
from faceroll.client.client import Client
from faceroll.client.errors import BadPhoto
from faceroll.client.results import Box, Track
from faceroll.transfer.face_comparison import is_same_face
from faceroll.transfer.outcomes import Outcome, enroll_photo, format_skip_reason
from faceroll_core.arrays import FloatArray, ImageArray, l2_normalize
from faceroll_core.video.decoding import VideoDecoder
from faceroll_core.video.demuxing import open_demuxer

MAX_CANDIDATE_COUNT = 24  # shared between the tracks
MIN_CANDIDATES_PER_TRACK = 2
MAX_SELECTED_COUNT = 5
MIN_RELATIVE_QUALITY = 0.8  # of the best candidate's
MAX_SIMILARITY = 0.95  # a frame that is closer than this to a selected one adds nothing
CROP_RADIUS = 1.0  # face sizes
MAX_CENTER_OFFSET = 0.25  # of the crop's side; a face beyond it is a neighbor's
JPEG_QUALITY = 95


@dataclass(frozen=True, eq=False)
class FaceCrop:
    """The tracked face is the one at the center."""

    track_index: int
    time: float
    jpeg: bytes
    quality: float
    embedding: FloatArray


def enroll_videos(
    client: Client, name: str, paths: Sequence[Path], track_number: int | None, **attributes: Any
) -> Iterator[Outcome]:
    """Every video is checked for several people before anything is enrolled."""
    crops_by_path: dict[Path, list[FaceCrop]] = {}
    for path in paths:
        try:
            crops_by_path[path] = _select_crops(client, path, track_number)
        except BadPhoto as error:
            yield Outcome.from_skip(path, format_skip_reason(error))
    for path, crops in crops_by_path.items():
        if not crops:
            yield Outcome.from_skip(path, "no face found")
        for crop in crops:
            photo = io.BytesIO(crop.jpeg)
            photo.name = source = f"{path} at {crop.time:.1f} s"
            yield enroll_photo(client, name, source, photo, "center", **attributes)


def _select_crops(client: Client, path: Path, track_number: int | None) -> list[FaceCrop]:
    """Exit if the video has several people and `track_number`, counted from 1, is None."""
    tracks = identify_video_file(client, path)["tracks"]
    if not tracks:
        return []
    if track_number is not None:
        if track_number > len(tracks):
            _exit_with_track_list(path, f"has no track {track_number}", tracks)
        return _select_varied_crops(_extract_crops(client, path, [tracks[track_number - 1]]))
    if any(later["start"] <= earlier["end"] for earlier, later in combinations(tracks, 2)):
        _exit_with_track_list(path, "shows several people", tracks)
    crops = _extract_crops(client, path, tracks)
    best_crops = {crop.track_index: crop for crop in sorted(crops, key=lambda crop: crop.quality)}
    reference = max(crops, key=lambda crop: crop.quality, default=None)
    for crop in best_crops.values():
        if reference and crop.track_index != reference.track_index:
            result = client.verify(
                crop.jpeg, reference=reference.jpeg, face="center", reference_face="center"
            )
            if not is_same_face(result):
                _exit_with_track_list(path, "may show several people", tracks)
    return _select_varied_crops(crops)


def _exit_with_track_list(path: Path, reason: str, tracks: Sequence[Track]) -> NoReturn:
    lines = [f"{path} {reason}. Choose a track with --track NUMBER:"]
    for number, track in enumerate(tracks, 1):
        x, y = get_box_center(interpolate_box(track, (track["start"] + track["end"]) / 2))
        lines.append(f"  {number}: {format_track(track)}, near x={x:.0f}, y={y:.0f}")
    exit_with_error("\n".join(map(escape_control_characters, lines)))


def _extract_crops(client: Client, path: Path, tracks: Sequence[Track]) -> list[FaceCrop]:
    """Measure evenly spaced detections of each track."""
    count_per_track = max(MIN_CANDIDATES_PER_TRACK, MAX_CANDIDATE_COUNT // len(tracks))
    boxes_by_time = defaultdict[float, list[tuple[int, Box]]](list)
    for track_index, track in enumerate(tracks):
        detections = track["detections"]
        indices = np.unique(np.linspace(0, len(detections) - 1, count_per_track).round())
        for detection in (detections[int(index)] for index in indices):
            boxes_by_time[detection["time"]].append((track_index, detection["box"]))
    times, crops = sorted(boxes_by_time, reverse=True), []
    with path.open("rb") as file, open_demuxer(file) as demuxer:
        for frame in VideoDecoder(demuxer, None).iter_frames():
            while times and times[-1] <= frame.time + 0.002:  # times are rounded to 1 ms
                for track_index, box in boxes_by_time[times.pop()]:
                    pixels = _crop_around_box(frame.get_image().get_pixels(), box)
                    crops.append(_measure_crop(client, track_index, frame.time, pixels))
            if not times:
                break
    return [crop for crop in crops if crop]


def _crop_around_box(pixels: ImageArray, box: Box) -> ImageArray:
    side = round(2 * CROP_RADIUS * max(box["width"], box["height"]))
    center = tuple(map(round, get_box_center(box)))
    return np.asarray(cv2.getRectSubPix(pixels, (side | 1, side | 1), center), np.uint8)


def _measure_crop(
    client: Client, track_index: int, time: float, pixels: ImageArray
) -> FaceCrop | None:
    jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
    try:
        faces = client.detect(jpeg, embedding=True)["faces"]
    except BadPhoto:
        return None
    side = len(pixels)
    centered_faces = [
        face
        for face in faces
        if np.abs(np.subtract(get_box_center(face["box"]), side / 2)).max()
        < MAX_CENTER_OFFSET * side
    ]
    if len(centered_faces) != 1:
        return None
    [face] = centered_faces
    embedding = l2_normalize(np.array([face["embedding"]]))[0]
    return FaceCrop(track_index, time, jpeg, face["quality"]["score"], embedding)


def _select_varied_crops(crops: Sequence[FaceCrop]) -> list[FaceCrop]:
    """Start with the best crop, then add the good one that is least like those selected."""
    if not crops:
        return []
    selected = [max(crops, key=lambda crop: crop.quality)]
    candidates = [c for c in crops if c.quality >= MIN_RELATIVE_QUALITY * selected[0].quality]

    def compute_similarity(crop: FaceCrop) -> float:
        return max(float(crop.embedding @ other.embedding) for other in selected)

    while len(selected) < MAX_SELECTED_COUNT:
        candidate = min(candidates, key=compute_similarity)
        if compute_similarity(candidate) > MAX_SIMILARITY:
            break
        selected.append(candidate)
    return sorted(selected, key=lambda crop: crop.time)
