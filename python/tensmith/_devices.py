"""The machine's GPUs."""

import json
import operator
from dataclasses import dataclass
from typing import TypeAlias

from . import _native


@dataclass(frozen=True)
class Device:
    """Something that runs the models for the target `"vulkan"`."""

    number: int
    """Its position among `devices()`."""
    name: str
    kind: str
    """`"discrete"`, `"integrated"`, `"other"`, or `"software"` for a driver that uses the CPU."""
    driver: str
    memory_bytes: int
    lacks: tuple[str, ...]
    """What every model needs and it lacks. It is usable if there is nothing."""


Choice: TypeAlias = Device | int | str


def devices() -> list[Device]:
    """Every device that the system's Vulkan library knows. There may be none."""
    rows = json.loads(_native.devices())
    return [Device(**row | {"lacks": tuple(row["lacks"])}) for row in rows]


def numbered(number: int | None) -> Device | None:
    return None if number is None else devices()[number]


def wish(device: Choice) -> str:
    """A device, its number or a part of its name, as the runtime takes it."""
    if isinstance(device, str):
        return device
    return str(device.number if isinstance(device, Device) else operator.index(device))
