"""Names this machine's processors, without starting a GPU's driver."""

import os
import platform
import sys
from typing import Any

from fastkern._cores import read_system_file

if sys.platform == "darwin":
    import subprocess

_NVIDIA_GPUS = "/proc/driver/nvidia/gpus"


def _field_in(path: str, *names: str) -> str:
    fields = (line.partition(":") for line in read_system_file(path).splitlines())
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
