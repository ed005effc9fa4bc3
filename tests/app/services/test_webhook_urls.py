"""The address rules, as functions: nothing here resolves a name or connects."""

import pytest

from faceroll.errors import ServiceError
from faceroll.events.webhook_urls import normalize_url, redact_url
from faceroll.network_addresses import select_allowed_addresses

LINK_LOCAL_HOSTS = [
    *("169.254.1.2", "169.254.1.2.", "169.254.258", "2851995906", "0xa9fe0102", "0xA9.0xFE.1.2"),
    *("0251.0376.1.2", "%31%36%39.254.1.2", "[fe80::1]", "[FEBF::1]", "[fe80::1%25eth0]"),
    *("[::ffff:169.254.1.2]", "[::ffff:a9fe:102]", "[::169.254.1.2]", "[64:ff9b::a9fe:102]"),
    "[2002:a9fe:102::]",
]
MALFORMED_URLS = ["", "door", "ftp://a/", "http://", "http://a:0", "http://a:70000", "http://a..b"]


@pytest.mark.parametrize("url", [*(f"http://{h}/" for h in LINK_LOCAL_HOSTS), *MALFORMED_URLS])
def test_a_link_local_or_malformed_url_is_rejected_without_being_quoted(url):
    with pytest.raises(ServiceError) as error:
        normalize_url(url.replace("//", "//user:password@"))
    assert "password" not in error.value.detail


@pytest.mark.parametrize(
    "host", ["127.0.0.1:8123", "[::1]", "192.168.1.9", "10.0.0.1", "[fd12::1]", "hub.local"]
)
def test_lan_and_loopback_urls_are_allowed(host):
    assert normalize_url(f"https://{host}/a?b=c") == f"https://{host}/a?b=c"


def test_the_link_local_addresses_of_a_name_are_dropped():
    addresses = ["fe80::1%eth0", "169.254.1.2", "192.168.1.9", "::ffff:169.254.1.2", "::1"]
    assert select_allowed_addresses(addresses) == ["192.168.1.9", "::1"]


def test_credentials_are_masked():
    assert redact_url("https://token@[::1]:8/a%20b?key=c") == "https://***@[::1]:8/a%20b?***"
