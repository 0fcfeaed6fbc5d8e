"""Whether the machine, or the container that the node runs in, is running out of memory."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final

import psutil

LEAST_FREE_SHARE: Final = 0.1

_CGROUPS: Final = Path("/sys/fs/cgroup")


def short_of_memory() -> bool:
    machine = psutil.virtual_memory()
    if machine.available < LEAST_FREE_SHARE * machine.total:
        return True
    for group, limit in _limits():
        with suppress(OSError):
            # The group's total counts file caches too, which the kernel gives up at need.
            used = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
            if int(used["anon"]) + int(used["shmem"]) > (1 - LEAST_FREE_SHARE) * limit:
                return True
    return False


@cache
def _limits() -> list[tuple[Path, int]]:
    """The control groups that cap this process's memory, as under Kubernetes or Slurm."""
    limits = []
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        for group in [own, *own.parents]:
            with suppress(OSError, ValueError):
                limit = int((_CGROUPS / group / "memory.max").read_text())
                limits.append((_CGROUPS / group, limit))
    return limits
