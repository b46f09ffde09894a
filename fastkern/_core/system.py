"""Facts about this machine: its usable cores and the names of its processors."""

import math
import os
import platform
import sys
from typing import Any

if sys.platform == "darwin":
    import subprocess

_CGROUPS = "/sys/fs/cgroup"
_CPUS = "/sys/devices/system/cpu"
_NVIDIA_GPUS = "/proc/driver/nvidia/gpus"


def _read_system_file(path: str) -> str:
    """Empty if this system lacks the file."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _words_in(path: str) -> list[str]:
    return _read_system_file(path).split()


def physical_cores(cpus: set[int], root: str = _CPUS) -> int:
    """Hardware threads of one core share its vector units, so they count once."""
    lists = ((cpu, _words_in(f"{root}/cpu{cpu}/topology/thread_siblings_list")) for cpu in cpus)
    return len({siblings[0] if siblings else cpu for cpu, siblings in lists})


def cgroup_quota(root: str = _CGROUPS, membership: str = "/proc/self/cgroup") -> float:
    """The CPUs' worth of time that the tightest enclosing cgroup allows, in version 1 or 2."""
    limits = [
        _words_in(f"{root}/cpu/cpu.cfs_quota_us") + _words_in(f"{root}/cpu/cpu.cfs_period_us")
    ]
    own = next((line[3:] for line in _words_in(membership) if line.startswith("0::")), "")
    parts = own.rstrip("/").split("/")
    limits += [_words_in(f"{root}{'/'.join(parts[: i + 1])}/cpu.max") for i in range(len(parts))]
    numeric = [words for words in limits if len(words) == 2 and all(map(str.isdigit, words))]
    return min((int(quota) / int(period) for quota, period in numeric), default=math.inf)


def usable_cores() -> int:
    """The least of the affinity mask, the physical cores and the cgroup quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return max(1, math.ceil(min(physical_cores(os.sched_getaffinity(0)), cgroup_quota())))


def _field_in(path: str, *names: str) -> str:
    fields = (line.partition(":") for line in _read_system_file(path).splitlines())
    return next((text.strip() for name, _, text in fields if name.strip() in names), "")


def cpu_name() -> str:
    if sys.platform == "darwin":
        query = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        name = subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()
    else:
        name = _field_in("/proc/cpuinfo", "model name", "CPU part")
    return name or platform.machine()


def fingerprint() -> dict[str, Any]:
    """What has to stay the same for measured rates to hold."""
    cards = sorted(os.listdir(_NVIDIA_GPUS)) if os.access(_NVIDIA_GPUS, os.R_OK) else []
    gpus = [_field_in(f"{_NVIDIA_GPUS}/{card}/information", "Model") for card in cards]
    return {"cpu": cpu_name(), "cpu_count": os.cpu_count(), "gpus": gpus}
