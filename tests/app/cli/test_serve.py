import socket
import stat

from tests.photos import read_orl_image
from tests.service import run_cli, run_server_process


def test_first_start_creates_private_key_and_data_survives_kill(tmp_path):
    data_directory = tmp_path / "data"
    with run_server_process(data_directory, admin_key=None) as api:
        api.key = key = run_cli("admin-key", data_dir=data_directory).stdout.strip()
        api.enroll(5, name="Ada Quill")
        assert api.get("/v1/people", q="Ada Quill")["total"] == 1
    assert stat.S_IMODE((data_directory / "admin-key").stat().st_mode) == 0o600
    assert stat.S_IMODE((data_directory / "faceroll.db").stat().st_mode) == 0o600
    assert not any(secret in api.log.read_text() for secret in (key, "Ada", "Quill"))
    with run_server_process(data_directory, admin_key=None) as api:
        api.key = key
        assert api.identify_name(read_orl_image(5, 7)) == "Ada Quill"


def test_startup_failure_reports_its_cause(tmp_path):
    settings = {"data_dir": tmp_path, "profile": "classic"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port_in_use_result = run_cli("serve", port=listener.getsockname()[1], **settings)
    (tmp_path / "notes").write_text("not a database" * 100)
    results = {
        "Try --port": port_in_use_result,
        "FACEROLL_PORT": run_cli("serve", port="eighty", **settings),
        "not a database": run_cli("serve", database_url=f"sqlite:///{tmp_path}/notes", **settings),
    }
    for expected_message, result in results.items():
        assert result.returncode != 0
        assert expected_message in result.stderr
        assert "Traceback" not in result.stderr
