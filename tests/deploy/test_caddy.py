"""deploy/Caddyfile, run by a real Caddy with every upstream down."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.service import wait_until

CADDYFILE = Path(__file__).parents[2] / "deploy/Caddyfile"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.skipif(not shutil.which("caddy"), reason="needs Caddy on the path")
def test_proxy_errors_log_no_api_key_or_name(tmp_path):
    port = find_free_port()
    test_options = "admin off\nskip_install_trust\nauto_https disable_redirects\n"
    config = (
        CADDYFILE.read_text()
        .replace("replica-1:8000 replica-2:8000", f"127.0.0.1:{find_free_port()}")
        .replace("lb_try_duration 5s", "")
        .replace(
            "default_sni", f"{test_options}default_bind 127.0.0.1\nhttps_port {port}\ndefault_sni"
        )
    )
    (tmp_path / "Caddyfile").write_text(config)
    directories = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    variables = {**os.environ, **directories, "FACEROLL_DOMAIN": "127.0.0.1"}

    def send_request():
        with suppress(httpx2.TransportError):
            return httpx2.get(
                f"https://127.0.0.1:{port}/api/v1/static/path-secret/images/1?q=Quill",
                headers={"X-API-Key": "header-secret"},
                verify=False,
            )

    log_path = tmp_path / "log"
    with (
        log_path.open("w") as log,
        subprocess.Popen(["caddy", "run"], cwd=tmp_path, env=variables, stderr=log) as caddy,
    ):
        try:
            assert wait_until(send_request).status_code in (502, 503)
            wait_until(lambda: "http.log.error" in log_path.read_text())
        finally:
            caddy.terminate()
    for secret in ("header-secret", "path-secret", "Quill"):
        assert secret not in log_path.read_text()
