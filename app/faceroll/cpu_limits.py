"""The number of CPUs that this process can keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")


def count_usable_cpus() -> int:
    """Return the size of the affinity mask, capped by the lowest cgroup quota, rounded up."""
    return min([os.process_cpu_count() or 1, *map(math.ceil, _read_cpu_quotas())])


def _read_cpu_quotas() -> Iterator[float]:
    """Yield the quota, in CPUs, of the process's cgroup and of each ancestor that has one."""
    try:
        memberships = CGROUP_MEMBERSHIP_FILE.read_text(errors="surrogateescape").splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        file_names: tuple[str, ...]
        if not controllers:  # cgroup v2
            mount, file_names = CGROUP_ROOT, ("cpu.max",)
        elif "cpu" in controllers.split(","):
            mount, file_names = CGROUP_ROOT / "cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        else:
            continue
        # A container may mount its own cgroup at the root, so missing directories are skipped.
        cgroup = PurePosixPath(path.lstrip("/"))
        for directory in (cgroup, *cgroup.parents):
            with suppress(OSError, ValueError):  # no limit is "max" in v2, and -1 in v1
                text = " ".join((mount / directory / name).read_text() for name in file_names)
                quota_us, period_us = map(int, text.split())
                if quota_us > 0:
                    yield quota_us / period_us
