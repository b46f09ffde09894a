"""Facts about this machine: its usable cores and the names of its processors."""

import math
import os
import platform
import sys
from typing import Any

if sys.platform == "darwin":
    import subprocess
if sys.platform == "win32":
    import ctypes
    import winreg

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


if sys.platform == "win32":

    def _windows_cores() -> int:
        """The list has a record for each physical core, whose size is in its bytes 4 to 7."""
        list_cores, size = ctypes.windll.kernel32.GetLogicalProcessorInformationEx, ctypes.c_ulong()
        list_cores(0, None, ctypes.byref(size))
        records, count, offset = ctypes.create_string_buffer(size.value), 0, 0
        is_listed = list_cores(0, records, ctypes.byref(size))
        while is_listed and offset < size.value:
            count, offset = (
                count + 1,
                offset + ctypes.c_ulong.from_buffer(records, offset + 4).value,
            )
        return count


def usable_cores() -> int:
    """The least of the affinity mask, the physical cores and the cgroup quota."""
    if sys.platform == "win32":
        return _windows_cores() or 1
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
    elif sys.platform == "win32":
        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            name = str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    else:
        name = _field_in("/proc/cpuinfo", "model name", "CPU part")
    return name or platform.machine()


def fingerprint() -> dict[str, Any]:
    """What has to stay the same for measured rates to hold."""
    cards = sorted(os.listdir(_NVIDIA_GPUS)) if os.access(_NVIDIA_GPUS, os.R_OK) else []
    gpus = [_field_in(f"{_NVIDIA_GPUS}/{card}/information", "Model") for card in cards]
    return {"cpu": cpu_name(), "cpu_count": os.cpu_count(), "gpus": gpus}
