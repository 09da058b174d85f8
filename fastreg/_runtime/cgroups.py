"""The memory limits of Linux control groups, which containers, Slurm and systemd set.

A process is in one group of a tree, and the limit of every group above it applies too. Version 1
mounts a tree for memory alone, and version 2 one for all resources. psutil and joblib read neither.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class _Version(NamedTuple):
    controller: str  # as named in `MEMBERSHIP`, and the tree's folder in `MOUNT`
    limit: str  # the file that holds a group's limit
    anonymous: str  # the line of memory.stat for what the kernel cannot free by dropping files


_VERSIONS = (
    _Version("memory", "memory.limit_in_bytes", "total_rss"),
    _Version("", "memory.max", "anon"),
)


def memory_left(own: int) -> float:
    """The bytes left under the tightest limit, for a process that holds `own` of them already."""
    left = float("inf")
    for version, folder in _groups():
        # A group may be hidden from a container, or have "max" for no limit.
        with suppress(OSError, ValueError):
            limit = int((folder / version.limit).read_text())
            left = min(left, limit - max(own, _in_use(version, folder)))
    return left


def _groups() -> Iterator[tuple[_Version, Path]]:
    """The folder of this process's group and of each one above it."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    paths = {
        controller: Path(path.lstrip("/"))
        for _, controllers, path in (line.split(":", 2) for line in lines)
        for controller in controllers.split(",")
    }
    for version in _VERSIONS:
        path = paths.get(version.controller, Path())
        for group in (path, *path.parents):
            yield version, MOUNT / version.controller / group


def _in_use(version: _Version, folder: Path) -> int:
    """What all the processes of a group hold, or zero if it does not say."""
    with suppress(OSError, KeyError):
        lines = (folder / "memory.stat").read_text().splitlines()
        return int(dict(line.split() for line in lines)[version.anonymous])
    return 0
