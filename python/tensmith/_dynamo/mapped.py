"""Tells whether memory that is mapped from a file has been written, without reading it.

`from_pretrained` leaves weights in a private mapping of their file. Linux gives a process its own
copy of such a page when it first writes there, and `/proc/self/pagemap` says which pages are copies.
"""

import mmap
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Each page has a word in the page map, whose top bits are: present, swapped out, and the file's own.
ENTRY_BYTES = 8
STATE_SHIFT = 61
ABSENT, OF_THE_FILE = 0b000, 0b101


@dataclass(frozen=True)
class Mapping:
    """A private mapping of a file."""

    addresses: range
    path: str
    inode: int

    def stamp(self, contents: np.ndarray) -> tuple[int, ...] | None:
        """Something that is new after the file is written, or `None` if `contents` may have been."""
        start = contents.ctypes.data
        first, last = start // mmap.PAGESIZE, (start + contents.nbytes - 1) // mmap.PAGESIZE
        try:
            with open("/proc/self/pagemap", "rb", buffering=0) as pages:
                length = (last - first + 1) * ENTRY_BYTES
                entries = os.pread(pages.fileno(), length, first * ENTRY_BYTES)
            states = np.frombuffer(entries, np.uint64) >> np.uint64(STATE_SHIFT)
            if len(entries) < length or not ((states == ABSENT) | (states == OF_THE_FILE)).all():
                return None
            status = os.stat(self.path)
        except OSError:
            return None
        return (status.st_size, status.st_ctime_ns) if status.st_ino == self.inode else None


def private_mappings() -> list[Mapping]:
    """Those of this process."""
    mappings = []
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, inode, *path = os.fsdecode(line).split(maxsplit=5)
        if permissions.endswith("p") and int(inode) and path:
            start, end = (int(address, 16) for address in addresses.split("-"))
            mappings.append(Mapping(range(start, end), path[0], int(inode)))
    return mappings


def holding(mappings: list[Mapping], contents: np.ndarray) -> Mapping | None:
    """The one of `mappings` that `contents` lies in."""
    first = contents.ctypes.data
    ends = (first, first + contents.nbytes - 1)
    return next((x for x in mappings if all(end in x.addresses for end in ends)), None)
