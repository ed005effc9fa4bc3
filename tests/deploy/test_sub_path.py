"""/docs in Chromium, behind a real Caddy that serves faceroll under /faces."""

import os
import shutil
import subprocess
from contextlib import suppress

import httpx2
import pytest
from playwright.sync_api import sync_playwright

from tests.browser import CHROMIUM_PATH
from tests.deploy.test_caddy import find_free_port
from tests.service import run_server_process, wait_until

CADDYFILE = """{
	admin off
}
http://127.0.0.1:PORT {
	bind 127.0.0.1
	handle_path /faces/* {
		reverse_proxy UPSTREAM
	}
}
"""


@pytest.mark.skipif(
    not (shutil.which("caddy") and CHROMIUM_PATH), reason="needs Caddy and Chromium"
)
def test_try_it_out_works_under_a_sub_path(tmp_path):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/faces"
    directories = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))

    def is_proxy_ready():
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/healthz", trust_env=False).is_success

    with run_server_process(tmp_path / "data") as api:
        config = CADDYFILE.replace("PORT", str(port)).replace("UPSTREAM", api.url.rstrip("/"))
        (tmp_path / "Caddyfile").write_text(config)
        with (
            subprocess.Popen(["caddy", "run"], cwd=tmp_path, env=os.environ | directories) as caddy,
            sync_playwright() as playwright,
        ):
            try:
                wait_until(is_proxy_ready)
                page = playwright.chromium.launch(
                    executable_path=CHROMIUM_PATH, args=["--no-proxy-server"]
                ).new_page(locale="en-US")
                page.goto(f"{url}/docs#/health/healthz")
                page.get_by_role("button", name="Try it out").click()
                with page.expect_response("**/healthz") as response:
                    page.get_by_role("button", name="Execute").click()
                assert response.value.url == f"{url}/healthz"
                assert response.value.json() == {"status": "ok"}
            finally:
                caddy.terminate()
