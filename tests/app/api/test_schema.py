"""Schemathesis, seeded, over everything that the OpenAPI schema describes."""

import subprocess
import sys

from tests.service import ADMIN_KEY, run_server_process


def test_no_request_gets_a_server_error_or_in_without_a_key(storage_options, tmp_path):
    with run_server_process(**storage_options) as api:
        api.enroll_many(range(1, 4))
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
            *(
                "--header",
                f"Authorization: Bearer {ADMIN_KEY}",
                "--seed",
                "1",
                "--max-examples",
                "12",
            ),
            *("--checks", "not_a_server_error,ignored_auth,response_schema_conformance"),
            *("--exclude-operation-id", "stream_events"),  # its response never ends
            *("--exclude-operation-id", "create_webhook"),  # the server would call generated URLs
            *("--exclude-operation-id", "create_camera", "--exclude-operation-id", "test_camera"),
            *("--phases", "coverage,fuzzing", "--suppress-health-check", "all"),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"/v1/admin/keys"' in api.log.read_text()
