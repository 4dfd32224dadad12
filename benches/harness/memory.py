"""Peak memory, from GNU time. A direct child would inherit Python's own peak."""

from pathlib import Path

from .process import Command, require


class MemoryMeter:
    def __init__(self, scratch: Path) -> None:
        self._report = scratch / "peak-memory"

    def watching(self, command: Command) -> Command:
        return [require("time"), "--format=%M", f"--output={self._report}", *command]

    def peak_mib(self) -> float:
        """The peak resident size of the last command watched."""
        return int(self._report.read_text()) / 1024
