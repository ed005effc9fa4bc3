import base64
import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.pictures import encode_image, open_orl_image
from tests.service import ApiClient, parse_problem

PHOTO = open_orl_image(1, 1).resize((184, 224))


def open_preview(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "image/jpeg")
    return Image.open(io.BytesIO(response.content), formats=["JPEG"])


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP", "HEIF", "TIFF"])
def test_preview_is_upright_and_has_no_metadata(api, image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    data = encode_image(PHOTO.rotate(90, expand=True), image_format, exif=exif.tobytes())
    preview = open_preview(api.post_images("/v1/preview", data))
    assert np.abs(np.asarray(preview, int) - np.asarray(PHOTO)).mean() < 4
    assert not preview.getexif()
    identification = api.post_images("/v1/identify", data).json()
    assert identification["image"] == {"width": preview.width, "height": preview.height}


def test_max_size_limits_the_longer_side_in_each_body_encoding(api):
    data = encode_image(PHOTO)
    responses = [
        api.post_images("/v1/preview", data, max_size=112),
        api(
            "POST", "/v1/preview", json={"image": base64.b64encode(data).decode(), "max_size": 112}
        ),
        api("POST", "/v1/preview", {"max_size": 112}, {"Content-Type": "image/png"}, content=data),
    ]
    assert [open_preview(response).size for response in responses] == [(92, 112)] * 3
    panorama = encode_image(Image.new("L", (4000, 1)))
    assert open_preview(api.post_images("/v1/preview", panorama)).size == (1600, 1)


def test_preview_rejects_invalid_requests(api):
    data = encode_image(PHOTO)
    assert parse_problem(api.post_images("/v1/preview", b"text")) == (415, "unreadable_image")
    for max_size in (15, 4097):
        response = api.post_images("/v1/preview", data, max_size=max_size)
        assert parse_problem(response) == (422, "invalid_request")
    response = ApiClient(api.http, key="wrong").post_images("/v1/preview", data)
    assert parse_problem(response) == (401, "unauthorized")


def test_identify_key_may_request_a_preview(api):
    key = api("POST", "/v1/admin/keys", json={"role": "identify"}).raise_for_status().json()["key"]
    response = ApiClient(api.http, api.collection, key).post_images(
        "/v1/preview", encode_image(PHOTO)
    )
    assert open_preview(response).size == PHOTO.size
