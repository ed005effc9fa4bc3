"""Track resident memory while four clients send mixed requests with images of mixed sizes."""

import random
import statistics
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.harness import (
    LFW_HELD_OUT,
    Dataset,
    create_parser,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import create_frame, encode_image, list_first_photos
from benchmarks.services import ServiceClient, label_photos, map_concurrently, run_faceroll

WARM_UP_REQUEST_COUNT = 2000
REQUESTS_PER_READING = 200
READINGS_PER_MEDIAN = 5
IMAGE_COUNT = 120
GALLERY_PERSON_COUNT = 20


def create_images(dataset: Dataset) -> list[bytes]:
    """Return an image with no face, an invalid file, and photos of which 1 in 40 is large."""
    rng = random.Random(0)
    images = [create_frame((320, 240), None, np.random.default_rng(0)), b"not an image"]
    for index, photo in enumerate(list_first_photos(dataset)[:IMAGE_COUNT]):
        is_large = index % 40 == 0
        side = rng.randrange(1500, 3500) if is_large else rng.randrange(120, 420)
        image = Image.open(photo).resize((side, side + rng.randrange(40)))
        image_format = "JPEG" if is_large else rng.choice(["JPEG", "PNG", "WEBP"])
        images.append(encode_image(image, image_format))
    return images


def send_random_request(
    client: ServiceClient, images: list[bytes], enrolled_name: str, seed: int
) -> None:
    rng = random.Random(seed)
    image, draw = rng.choice(images), rng.random()
    if draw < 0.5:
        response = client.post_image("/v1/identify", image)
    elif draw < 0.55:
        response = client.post_image("/v1/verify", image, person=enrolled_name)
    elif draw < 0.6:
        response = client.post_image("/v1/enroll", image, person=f"person {seed}", face="center")
        if response.is_success:
            person_id = response.json()["person"]["id"]
            response = client.send_request("DELETE", f"/v1/people/{person_id}")
    else:
        path = rng.choice(["/v1/people", "/v1/model", "/metrics", f"/v1/people/{seed}"])
        response = client.send_request("GET", path)
    if response.is_server_error:
        response.raise_for_status()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--requests", type=int, default=20_000, help="count after the warm-up")
    arguments, resources = parse_arguments(parser)
    images = create_images(resources.load_dataset(LFW_HELD_OUT))
    orl_people = list(resources.load_dataset("orl").values())[:GALLERY_PERSON_COUNT]
    gallery = label_photos(photo for photos in orl_people for photo in photos[:5])
    readings_mb = []
    with run_faceroll(resources) as client:
        client.enroll_gallery(gallery)
        send_request = partial(send_random_request, client, images, gallery[0][0])
        for start in range(0, WARM_UP_REQUEST_COUNT + arguments.requests, REQUESTS_PER_READING):
            map_concurrently(send_request, range(start, start + REQUESTS_PER_READING))
            readings_mb.append(client.get_resident_megabytes())
    warm_up_readings_mb = readings_mb[: WARM_UP_REQUEST_COUNT // REQUESTS_PER_READING]
    initial_mb = statistics.median(warm_up_readings_mb[-READINGS_PER_MEDIAN:])
    final_mb = statistics.median(readings_mb[-READINGS_PER_MEDIAN:])
    print_header("After warm-up, MB", "Final, MB", "Peak, MB", "Growth")
    growth = final_mb / initial_mb - 1
    print_row(round(initial_mb), round(final_mb), round(max(readings_mb)), f"{growth:.1%}")


if __name__ == "__main__":
    main()
