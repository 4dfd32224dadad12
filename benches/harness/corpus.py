"""The input data."""

import os
from collections.abc import Iterator
from pathlib import Path

from .errors import BenchError

MB = 1_000_000


class Corpus:
    """The files in the folder that WD_CORPUS names, joined in the order of their names."""

    def __init__(self) -> None:
        folder = os.environ.get("WD_CORPUS")
        if not folder:
            raise BenchError("set WD_CORPUS to a folder of sample files")
        paths = sorted(Path(folder).iterdir())
        self.files = [path for path in paths if path.is_file() and path.name != "README.md"]
        self.data = b"".join(path.read_bytes() for path in self.files)
        if not self.data:
            raise BenchError(f"{folder} holds no data")

    def copies(self, megabytes: int) -> Iterator[bytes]:
        """Whole copies, about `megabytes` in all, so that every size has the same mix."""
        for _ in range(max(1, round(megabytes * MB / len(self.data)))):
            yield self.data

    def write(self, path: Path, megabytes: int) -> Path:
        with path.open("wb") as file:
            file.writelines(self.copies(megabytes))
            # Or its write-back would compete with the first runs.
            file.flush()
            os.fsync(file.fileno())
        return path

    def pages(self, count: int, size: int) -> list[bytes]:
        """Pieces taken at even steps through the data."""
        step = len(self.data) // count
        if step < size:
            raise BenchError(f"the corpus is smaller than {count} pages of {size} bytes")
        return [self.data[index * step :][:size] for index in range(count)]
