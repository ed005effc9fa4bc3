"""Joins the tracks of overlapping segments, so that each visit is reported once."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from faceroll.cli.output import is_spoof_result
from faceroll.client.results import Box, Track, TrackDetection

DECISION_RANKS = {"uncertain": 0, "unknown": 1, "match": 2}
MAX_CENTER_DISTANCE = 0.5  # face widths


def shift_track(track: Track, offset_s: float) -> Track | None:
    """Drop detections before time 0, which an MP4 edit list hides. Return None if none is left."""

    def shift_time(time: float) -> float:
        return max(0.0, round(time + offset_s, 3))

    detections = [
        detection | {"time": shift_time(detection["time"])}
        for detection in track["detections"]
        if round(detection["time"] + offset_s, 3) >= 0
    ]
    if not detections:
        return None
    decided_at = None if track["decided_at"] is None else shift_time(track["decided_at"])
    return _replace_detections(track, detections) | {"decided_at": decided_at}


def stitch_tracks(earlier_tracks: Sequence[Track], later_tracks: Sequence[Track]) -> list[Track]:
    """Join each later track to the earlier one that it shares the most detections with."""
    tracks = list(earlier_tracks)
    for track in later_tracks:
        counts = [_count_shared_detections(earlier, track) for earlier in earlier_tracks]
        if not any(counts):
            tracks.append(track)
            continue
        index = counts.index(max(counts))
        earlier = tracks[index]
        new_detections = [d for d in track["detections"] if d["time"] > earlier["end"]]
        if _can_join(earlier, track):
            best = max(earlier, track, key=lambda t: DECISION_RANKS[t["decision"]])
            tracks[index] = _replace_detections(best, earlier["detections"] + new_detections)
        elif new_detections:
            tracks.append(_replace_detections(track, new_detections))
    return sorted(tracks, key=lambda track: track["start"])


def interpolate_box(track: Track, time: float) -> Box:
    """Return the box at `time`, or the first or last box if `time` is outside the track."""
    detections = track["detections"]
    index = bisect_left(detections, time, key=lambda detection: detection["time"])
    before, after = detections[max(0, index - 1)], detections[min(index, len(detections) - 1)]
    interval_s = after["time"] - before["time"]
    weight = (time - before["time"]) / interval_s if interval_s else 0

    def interpolate(first: int, second: int) -> int:
        return round(first + weight * (second - first))

    first, second = before["box"], after["box"]
    return Box(
        x=interpolate(first["x"], second["x"]),
        y=interpolate(first["y"], second["y"]),
        width=interpolate(first["width"], second["width"]),
        height=interpolate(first["height"], second["height"]),
    )


def get_box_center(box: Box) -> tuple[float, float]:
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def _can_join(earlier: Track, later: Track) -> bool:
    """A name never passes to another person, to a stranger who follows, or to a spoof."""
    if is_spoof_result(earlier) != is_spoof_result(later):
        return False
    if earlier["person"] and later["person"]:
        return earlier["person"]["id"] == later["person"]["id"]
    return not (earlier["person"] and later["decision"] == "unknown")


def _count_shared_detections(earlier: Track, later: Track) -> int:
    """The times must overlap: a face that only follows at the same position may be another's."""
    if earlier["end"] < later["start"]:
        return 0
    return sum(
        earlier["start"] <= d["time"] <= earlier["end"]
        and math.dist(get_box_center(d["box"]), get_box_center(interpolate_box(earlier, d["time"])))
        < MAX_CENTER_DISTANCE * d["box"]["width"]
        for d in later["detections"]
    )


def _replace_detections(track: Track, detections: list[TrackDetection]) -> Track:
    start, end = detections[0]["time"], detections[-1]["time"]
    return track | {"start": start, "end": end, "detections": detections}
