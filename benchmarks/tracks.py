"""Identify the people in a labelled video, with faceroll and with a peer, side by side.

The directory holds video.mp4, labels.csv (frame, person, x, y, width, height) and
gallery/PERSON/PHOTO. Each half of the people is enrolled in turn; the other half are impostors.

  named              fraction of enrolled people who have a track with their name
  wrong_names        tracks named as another person, impostors included
  false_unknowns     tracks of enrolled people that are decided `unknown`
  impostors_unknown  fraction of impostors who have a track that is decided `unknown`
  tracks_per_person  1 is ideal
  unlabelled_tracks  tracks on no labelled face
  time_to_name_s     median, from a person's first labelled frame to `decided_at`
  cpu_s              of the service's processes, for one request
"""

import csv
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import Dataset, create_parser, parse_arguments, print_header, print_row
from benchmarks.services import (
    SERVICE_HELP,
    Json,
    ServiceClient,
    add_key_option,
    create_temporary_collection,
    label_photos,
    open_service,
)
from faceroll.cli.video.stitching import get_box_center
from faceroll_core.model_registry import DEFAULT_PROFILE

BACKGROUND_PERSON_COUNT = 500
VIDEO_TIMEOUT_S = 1800


class VideoLabels:
    def __init__(self, path: Path, fps: float) -> None:
        self.first_times: dict[str, float] = {}
        self._fps = fps
        self._faces_by_frame = defaultdict[int, list[tuple[str, Json]]](list)
        with path.open() as file:
            for row in csv.DictReader(file):
                frame_index, person = int(row.pop("frame")), row.pop("person")
                box = {name: float(value) for name, value in row.items()}
                self._faces_by_frame[frame_index].append((person, box))
                self.first_times.setdefault(person, frame_index / fps)

    def find_person(self, track: Json) -> str | None:
        """Return the person whose labelled face is under most of the track's detections."""
        votes = Counter(filter(None, map(self._find_nearest_person, track["detections"])))
        return max(votes, key=votes.get, default=None)

    def _find_nearest_person(self, detection: Json) -> str | None:
        center = get_box_center(detection["box"])
        faces = self._faces_by_frame[round(detection["time"] * self._fps)]
        distance, width, person = min(
            ((math.dist(center, get_box_center(box)), box["width"], name) for name, box in faces),
            default=(0, 0, None),
        )
        return person if distance < width / 2 else None


class VideoRun(NamedTuple):
    enrolled_names: set[str]
    tracks: list[Json]
    cpu_s: float


def read_cpu_seconds(client: ServiceClient) -> float:
    """Return NaN for a service that was given by its URL."""
    if client.process_id is None:
        return math.nan
    process = psutil.Process(client.process_id)
    all_times = (p.cpu_times() for p in (process, *process.children(recursive=True)))
    return sum(times.user + times.system for times in all_times)


def run_video(
    service: ServiceClient, gallery: Dataset, distractors: list[Path], video: bytes
) -> VideoRun:
    with create_temporary_collection(service) as client:
        photos = [photo for photos in gallery.values() for photo in photos]
        client.enroll_gallery(label_photos(photos + distractors))
        start_cpu_s = read_cpu_seconds(client)
        response = client.send_request(
            "POST", "/v1/identify/video", files={"video": video}, timeout=VIDEO_TIMEOUT_S
        )
        cpu_s = read_cpu_seconds(client) - start_cpu_s
    return VideoRun(set(gallery), response.raise_for_status().json()["tracks"], cpu_s)


def compute_figures(runs: Sequence[VideoRun], labels: VideoLabels) -> dict[str, float]:
    """Each person must be enrolled in exactly one of `runs`."""
    outcomes = [
        (track, person := labels.find_person(track), person in run.enrolled_names)
        for run in runs
        for track in run.tracks
    ]
    labelled = [outcome for outcome in outcomes if outcome[1]]
    name_times, wrong_name_count = defaultdict[str, list[float]](list), 0
    for track, person, _ in labelled:
        if track["person"] and track["person"]["name"] == person:
            name_times[person].append(track["decided_at"] - labels.first_times[person])
        elif track["person"]:
            wrong_name_count += 1
    unknowns = [(p, is_enrolled) for t, p, is_enrolled in labelled if t["decision"] == "unknown"]
    person_count = sum(len(run.enrolled_names) for run in runs)
    return {
        "named": len(name_times) / person_count,
        "wrong_names": wrong_name_count,
        "false_unknowns": sum(is_enrolled for _, is_enrolled in unknowns),
        "impostors_unknown": len({p for p, is_enrolled in unknowns if not is_enrolled})
        / person_count,
        "tracks_per_person": len(labelled) / len(runs) / person_count,
        "unlabelled_tracks": len(outcomes) - len(labelled),
        "time_to_name_s": statistics.median([min(t) for t in name_times.values()] or [math.nan]),
        "cpu_s": statistics.mean(run.cpu_s for run in runs),
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("directory", nargs="?", default="video/chokepoint", help="in --data-dir")
    parser.add_argument(
        "--services", nargs="+", default=[DEFAULT_PROFILE.name, "opencv"], help=SERVICE_HELP
    )
    parser.add_argument("--label-fps", type=float, default=30, help="of labels.csv (30)")
    parser.add_argument("--background", help="a data set, of which 500 people are also enrolled")
    add_key_option(parser)
    arguments, resources = parse_arguments(parser)

    directory = resources.require_path(arguments.directory)
    labels = VideoLabels(directory / "labels.csv", arguments.label_fps)
    people = list(resources.load_dataset(f"{arguments.directory}/gallery").items())
    background = resources.load_dataset(arguments.background) if arguments.background else {}
    distractors = [photos[0] for photos in background.values()][:BACKGROUND_PERSON_COUNT]
    video = (directory / "video.mp4").read_bytes()
    with ExitStack() as stack:
        clients = [
            stack.enter_context(open_service(resources, service, arguments.key))
            for service in arguments.services
        ]
        # The services alternate, so that drift in the machine's speed does not bias `cpu_s`.
        runs_by_half = [
            [run_video(client, dict(half), distractors, video) for client in clients]
            for half in (people[::2], people[1::2])
        ]
    columns = [compute_figures(runs, labels) for runs in zip(*runs_by_half, strict=True)]
    print_header("Figure", *arguments.services)
    for name in columns[0]:
        print_row(f"`{name}`", *(f"{round(column[name], 3):g}" for column in columns))


if __name__ == "__main__":
    main()
