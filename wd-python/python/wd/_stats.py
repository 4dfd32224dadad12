"""Devices and statistics as plain data."""

import json
from typing import Any, TypedDict

from . import _native


class Device(TypedDict):
    """One entry of `devices()`. What is unknown or does not apply is None."""

    name: str | None
    driver: str | None
    node: int | None
    operations: list[str]
    usable: bool
    cause: str | None


def stats() -> dict[str, Any]:
    """What this process has run on each context, as in the scheduler's JSON."""
    result: dict[str, Any] = json.loads(_native.stats_json())
    return result


def devices() -> list[Device]:
    """The CPU, accelerators and plugins' devices, and why any of them cannot be used."""
    unusable = _native.find_devices()
    found: dict[tuple[str, str], Device] = {}
    for context in stats()["contexts"]:
        name, driver, node = context["device"], context["driver"], context["node"]
        new = Device(name=name, driver=driver, node=node, operations=[], usable=False, cause=None)
        device = found.setdefault((driver, name), new)
        device["usable"] |= context["up"]
        if context["operation"] not in device["operations"]:
            device["operations"].append(context["operation"])
    return list(found.values()) + [
        Device(name=name, driver=None, node=None, operations=[], usable=False, cause=cause)
        for name, cause in dict.fromkeys(unusable)
    ]
