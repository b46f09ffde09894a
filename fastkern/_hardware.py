"""Names this machine's processors, without starting a GPU's driver."""

import glob
import os
import platform
import subprocess
import sys
from typing import Any


def _field_in(path: str, *names: str) -> str:
    try:
        with open(path, errors="replace") as file:
            fields = (line.partition(":") for line in file)
            return next((text.strip() for name, _, text in fields if name.strip() in names), "")
    except OSError:
        return ""


def cpu_name() -> str:
    if sys.platform == "darwin":
        query = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        name = subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()
    else:
        name = _field_in("/proc/cpuinfo", "model name", "CPU part")
    return name or platform.machine()


def fingerprint() -> dict[str, Any]:
    """What has to stay the same for measured rates to hold."""
    cards = sorted(glob.glob("/proc/driver/nvidia/gpus/*/information"))
    gpus = [_field_in(card, "Model") for card in cards]
    return {"cpu": cpu_name(), "cpu_count": os.cpu_count(), "gpus": gpus}
