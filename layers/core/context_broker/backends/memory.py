"""The memory of a process that serves: how much it has, its allocator and its collector."""

import gc
import os
import platform
import resource
from contextlib import suppress
from pathlib import Path

# glibc gives each thread an arena, which keeps whatever that thread once needed.
_M_ARENA_MAX, ARENAS = -8, 2
# One request makes thousands of objects, and frees nearly all of them by itself.
OBJECTS_BETWEEN_COLLECTIONS = 20_000
_CONTAINERS_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def most_bytes() -> int:
    """The least of the machine's, the container's and the process's limits."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    sizes += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTAINERS_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(size for size in sizes if size > 0)


def share_arenas() -> None:
    """Before any thread starts."""
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, ARENAS)


def collect_seldom() -> None:
    """What is loaded by now stays for good."""
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
