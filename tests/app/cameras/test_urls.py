"""The URL rules, as functions: nothing here resolves a name or connects."""

import pytest

from faceroll.cameras.urls import CameraUrl, normalize_url, redact_url
from faceroll.errors import ServiceError
from tests.app.services.test_webhook_urls import LINK_LOCAL_HOSTS

STORED_URL = "rtsp://admin:secret@door.test/live?token=abc"
REJECTED_URLS = [
    *(f"rtsp://admin:secret@{host}/live" for host in LINK_LOCAL_HOSTS),
    *(
        "",
        "clip.mp4",
        "file:///clip.mp4",
        "concat:a|b",
        "udp://door.test:1",
        "rtsp://",
        "rtsp://a..b",
    ),
    *("rtsp://a:0", "rtsp://a:70000", "rtsp://admin:secret/live", "rtsp://a/b\r\nHeader: secret"),
    *("rtsp://admin:12/secret@door.test/live", "rtsp://admin:a@b?secret@door.test/live"),
    f"rtsp://admin:{'secret' * 30}@door.test/",
]


@pytest.mark.parametrize("url", REJECTED_URLS)
def test_an_unsafe_or_malformed_url_is_rejected_without_being_quoted(url):
    with pytest.raises(ServiceError) as error:
        normalize_url(url)
    assert "secret" not in error.value.detail


@pytest.mark.parametrize(
    ("written", "expected"),
    [("p@ss#1", "p@ss#1"), ("p%40ss%2F%3F", "p@ss/?"), ("100% é:+", "100% é:+"), ("%2540", "%40")],
)
def test_a_password_may_be_raw_or_percent_encoded(written, expected):
    stored = normalize_url(f"RTSP://admin:{written}@[::1]:8554/a b")
    assert normalize_url(stored) == stored
    assert CameraUrl.parse(stored).get_credentials() == (b"admin", expected.encode())
    assert redact_url(stored) == "rtsp://***@[::1]:8554/a%20b"


@pytest.mark.parametrize(
    "url",
    [
        STORED_URL,
        "http://door.test/snap.cgi?user=admin&pwd=secret",
        "rtsp://door.test/user=admin_password=secret_channel=1",
        "rtsps://door.test:7441/Xq7secretB2mK9vTz",
    ],
)
def test_a_masked_url_has_no_credentials_and_restores_the_stored_one(url):
    masked = redact_url(url)
    assert "secret" not in masked and "admin" not in masked
    assert normalize_url(masked, url) == url


def test_stored_credentials_follow_a_new_path():
    expected = "rtsp://admin:secret@door.test:554/sub"
    assert normalize_url("rtsp://***@door.test:554/sub", STORED_URL) == expected


@pytest.mark.parametrize(
    ("url", "stored_url"),
    [
        ("rtsp://***@other.test/live", STORED_URL),
        ("rtsp://other.test/live?***", STORED_URL),
        ("rtsp://***@door.test:8554/live", STORED_URL),
        ("http://***@door.test:554/live", STORED_URL),
        ("rtsp://***@door.test/live", None),
    ],
)
def test_stored_credentials_never_go_to_another_origin(url, stored_url):
    with pytest.raises(ServiceError):
        normalize_url(url, stored_url)


@pytest.mark.parametrize("path", ["a;usr=secret;pw=secret", "user%3Da%26password%3Dsecret"])
def test_abbreviated_and_encoded_path_credentials_are_masked(path):
    url = f"rtsp://camera.test/{path}"
    assert "secret" not in redact_url(url)
    assert normalize_url(redact_url(url), url) == url
