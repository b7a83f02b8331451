"""What ONNX Runtime says of itself, and its switches for the whole process."""

from __future__ import annotations

from micrort.model import Model, checked_seed

CPU = "CPUExecutionProvider"

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Set the seed of the random numbers, for all the sessions that are made from now on."""
    global _seed
    _seed = checked_seed(seed)


def seeded(model: Model) -> Model:
    if _seed is not None:
        model.seed(_seed)
    return model


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Do nothing, since micrort has no telemetry."""


def enable_telemetry_events() -> None:
    """Do nothing, since micrort has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """Do nothing, since micrort keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Do nothing, since micrort keeps no log."""
