"""The cores and the memory that this process may really use, in a container too."""

import contextlib
import functools
import math
import os
from pathlib import Path

import psutil

_CONTROL_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """`JAXNEURO_WORKERS` if it is set; else the cores within the affinity and the CPU quota."""
    if setting := os.environ.get("JAXNEURO_WORKERS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"JAXNEURO_WORKERS must be a whole number from 1, not {setting!r}.")
        return int(setting)
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return math.ceil(min([cores, *_cpu_quotas()]))


def usable_memory() -> int:
    """The least of the machine's memory, the container's, and the address space that is left."""
    limits = [psutil.virtual_memory().total]
    for words in _settings("", "memory.max") + _settings("memory", "memory.limit_in_bytes"):
        limits += [int(words[0])] if words[0].isdecimal() else []
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append(space - process.memory_info().vms)
    return min(limits)


@functools.cache
def _cpu_quotas() -> list[float]:
    quotas, periods = (_settings("cpu", f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    pairs = _settings("", "cpu.max") + [a + b for a, b in zip(quotas, periods, strict=False)]
    return [int(quota) / int(period) for quota, period in pairs if quota.isdecimal()]


def _settings(controller: str, name: str) -> list[list[str]]:
    """A file's words in this process's control group and above. Version 2 has no controller."""
    found = []
    with contextlib.suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                files = (_CONTROL_GROUPS / controller / up / name for up in [own, *own.parents])
                found += [file.read_text().split() for file in files if file.is_file()]
    return found
