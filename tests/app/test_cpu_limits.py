import os
import subprocess
import sys

import pytest

from faceroll import cpu_limits
from faceroll.settings import Settings

V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected_count"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "800000 100000\n"}, 3),
        ("4:cpu,cpuacct:/docker/id", {"cpu/cpu.cfs_quota_us": "400000\n", **V1_PERIOD}, 4),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1\n", **V1_PERIOD}, 64),
    ],
)
def test_workers_follow_the_cgroup_quota(tmp_path, monkeypatch, membership, files, expected_count):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cpu_limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cpu_limits, "CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert Settings().workers == expected_count


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_workers_follow_cpu_affinity():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from faceroll.settings import Settings; print(Settings().workers)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"
