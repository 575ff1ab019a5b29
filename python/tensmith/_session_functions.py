"""onnxruntime's module-level functions."""

import warnings

from ._native import __version__
from ._session_options import CPU_PROVIDER


def get_available_providers() -> list[str]:
    """The CPU, by onnxruntime's name for it."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """The CPU, by onnxruntime's name for it."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Always `"CPU"`."""
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """Does nothing: the library writes no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Does nothing: the library writes no log."""


def disable_telemetry_events() -> None:
    """Does nothing: Tensmith has no telemetry."""


def enable_telemetry_events() -> None:
    """Does nothing: Tensmith has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Does nothing: Tensmith needs no library of a GPU's."""


def get_version_string() -> str:
    """Tensmith's version."""
    return __version__


def get_build_info() -> str:
    """Tensmith's name and version."""
    return f"Tensmith {__version__}"


def set_seed(seed: int, /) -> None:
    """Warns that it has no effect."""
    warnings.warn(
        "Tensmith: set_seed is ignored; give each random operator a `seed` attribute", stacklevel=2
    )
