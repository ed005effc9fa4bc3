"""The peers' video method: embed every face in each sampled frame, and link boxes by overlap."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import av
import numpy as np

from faceroll_core.video.sampling import FrameSampler

PEER_FPS = 5
MIN_OVERLAP = 0.15  # intersection over union, with a track's last box
MAX_GAP_S = 1.0

Json = dict[str, Any]


def iter_sampled_images(data: bytes) -> Iterator[tuple[float, np.ndarray]]:
    sampler = FrameSampler(PEER_FPS)
    with av.open(io.BytesIO(data)) as container:
        container.streams.video[0].cctx.thread_count = 1
        for frame in container.decode(video=0):
            if sampler.select_frame(frame.time):
                yield frame.time, frame.to_ndarray(format="bgr24", threads=1)


def link_faces(frames: Iterable[tuple[float, list[Json]]]) -> list[Json]:
    """Each face is a result of /v1/identify. A track takes the first name that it is given."""
    tracks: list[Json] = []
    for time, faces in frames:
        open_tracks = [track for track in tracks if time - track["end"] <= MAX_GAP_S]
        for face in faces:
            overlaps = [
                compute_overlap(face["box"], t["detections"][-1]["box"]) for t in open_tracks
            ]
            if max(overlaps, default=0) >= MIN_OVERLAP:
                track = open_tracks.pop(int(np.argmax(overlaps)))
            else:
                track = {"start": time, "decision": "unknown", "person": None, "detections": []}
                tracks.append(track)
            track["end"] = time
            track["detections"].append({"time": time, "box": face["box"]})
            if face["person"] and not track["person"]:
                track.update(decision="match", person=face["person"], decided_at=time)
    return tracks


def compute_overlap(first: Json, second: Json) -> float:
    intersection = 1.0
    for start, size in ("x", "width"), ("y", "height"):
        end = min(box[start] + box[size] for box in (first, second))
        intersection *= max(0, end - max(first[start], second[start]))
    return intersection / (sum(b["width"] * b["height"] for b in (first, second)) - intersection)
