import errno
import gzip
import io
import os
import random
import tarfile
import zlib

import numpy as np
import pytest
from conftest import FILE_FORMATS, run_python, sample

import wd

DATA = sample(3 << 20)


@pytest.mark.parametrize("parallel", [True, False])
@pytest.mark.parametrize("format", FILE_FORMATS)
def test_pieces_of_any_size_round_trip(tmp_path, format, parallel):
    path, rng, rest = tmp_path / "file", random.Random(3), memoryview(DATA)
    with wd.open(path, "wb", format=format, parallel=parallel) as file:
        while rest:
            rest = rest[file.write(rest[: 1 << rng.randrange(22)]) :]
        assert file.tell() == len(DATA)
    assert wd.decompress(path.read_bytes(), format) == DATA
    with wd.open(path, format=format, parallel=parallel) as file:
        assert b"".join(iter(lambda: file.read(1 << rng.randrange(22)), b"")) == DATA


@pytest.mark.parametrize(
    ("name", "format"),
    [("a", "gzip"), ("a.ZST", "zstd"), ("a.lz4", "lz4"), ("a.zz", "zlib"), ("a.deflate", "deflate")],
)
def test_the_suffix_chooses_the_format(tmp_path, name, format):
    with wd.open(bytes(tmp_path / name), "x") as file:
        file.write(b"hello")
    assert wd.decompress((tmp_path / name).read_bytes(), format) == b"hello"
    with wd.open(str(tmp_path / name)) as file:
        assert file.read() == b"hello"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize(("writer", "reader"), [(wd, gzip), (gzip, wd)])
def test_text_is_as_in_the_gzip_module(tmp_path, writer, reader, encoding):
    with writer.open(tmp_path / "a.gz", "wt", 9, encoding, None, "\r\n") as file:
        file.write("één\n二\n")
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == "één\r\n二\r\n".encode(encoding)
    with reader.open(tmp_path / "a.gz", "rt", encoding=encoding) as file:
        assert list(file) == ["één\n", "二\n"]


def test_appending_adds_a_member(tmp_path):
    for piece in [b"one", b"", b"two"]:
        with wd.open(tmp_path / "a.gz", "ab") as file:
            file.write(piece)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == b"onetwo"


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "w", "level": 99},
        {"mode": "w", "format": "lz4-block"},
        {"mode": "a", "format": "zlib"},
        {"mode": "wbt"},
        {"mode": "w+"},
        {"mode": "w", "encoding": "utf-8"},
        {"mode": "wt", "encoding": "no such"},
        {"mode": "w", "format": wd.Codec(), "level": 1},
    ],
)
def test_a_bad_setting_leaves_the_file_alone(tmp_path, settings):
    (tmp_path / "a").write_bytes(b"precious")
    with pytest.raises((wd.InvalidSettingError, LookupError)):
        wd.open(tmp_path / "a", **settings)
    assert (tmp_path / "a").read_bytes() == b"precious"


def test_seeking_finds_the_same_bytes():
    inner = io.BytesIO(b"skip" + gzip.compress(DATA, 1))
    inner.seek(4)
    with wd.open(inner) as file:
        for offset, whence in [(2 << 20, 0), (5, 0), (300_000, 1), (-9, 2), (0, 0), (9 << 20, 0)]:
            at = file.seek(offset, whence)
            assert file.read(20) == DATA[at : at + 20]
        assert at == len(DATA)
    assert not inner.closed


def test_tarfile_and_numpy_work_on_it(tmp_path):
    numbers = np.arange(100_000)
    with wd.open(tmp_path / "a.npy.zst", "wb") as file:
        np.save(file, numbers)
    with wd.open(tmp_path / "a.npy.zst") as file:
        assert (np.load(file) == numbers).all()
    with wd.open(tmp_path / "a.tgz", "wb") as file, tarfile.open(fileobj=file, mode="w") as tar:
        tar.add(__file__, "me")
    with tarfile.open(tmp_path / "a.tgz", "r:gz") as tar:
        assert tar.getnames() == ["me"]


def test_a_flushed_line_crosses_a_pipe():
    ends = os.pipe()
    with (
        open(ends[0], "rb") as source,
        open(ends[1], "wb") as sink,
        wd.open(source) as reader,
        wd.open(sink, "wb") as writer,
    ):
        for line in [b"first\n", b"second\n"]:
            writer.write(line)
            writer.flush()
            assert reader.readline() == line


@pytest.mark.parametrize("parallel", [True, False])
def test_a_cut_file_never_reads_as_whole(parallel):
    with wd.open(io.BytesIO(wd.compress(DATA)[:-3]), parallel=parallel) as file:
        for _ in range(2):
            with pytest.raises(wd.TruncatedError):
                file.read()


def test_max_output_bounds_a_file():
    with wd.open(io.BytesIO(wd.compress(DATA)), max_output=1000) as f, pytest.raises(wd.LimitError):
        f.read()


class Trickle(io.RawIOBase):
    """Takes a few bytes at a time, and fails once when it has `room` of them."""

    def __init__(self, room=None):
        self.taken, self.room = bytearray(), room

    def write(self, data):
        if self.room is not None and len(self.taken) >= self.room:
            self.room = None
            raise OSError(errno.ENOSPC, "full")
        self.taken += data[:1000]
        return min(len(data), 1000)


def test_short_writes_lose_nothing():
    with wd.open(sink := Trickle(), "wb") as file:
        file.write(DATA)
    assert gzip.decompress(sink.taken) == DATA


def test_after_a_failed_write_the_file_stays_cut():
    file = wd.open(sink := Trickle(5000), "wb", parallel=False)
    with pytest.raises(OSError, match="full"):
        file.write(DATA)
    with pytest.raises(wd.IoError, match="earlier write"):
        file.close()
    assert file.closed and len(sink.taken) == 5000
    assert DATA.startswith(zlib.decompressobj(31).decompress(sink.taken))


def test_a_full_disk_is_reported_at_close():
    with pytest.raises(OSError, match="No space"), wd.open("/dev/full", "wb") as file:
        file.write(b"hello")


def test_the_inner_files_exception_comes_through():
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 100:
                raise KeyError("mine")
            return super().read(min(size, 50))

    with wd.open(Failing(wd.compress(DATA))) as file, pytest.raises(KeyError, match="mine"):
        file.read()


@pytest.mark.parametrize("ending", ["del holder, file; gc.collect(); os._exit(0)", "pass"])
@pytest.mark.parametrize(("mode", "content"), [("wt", "'hello'"), ("wb", "b'hello'")])
def test_a_forgotten_file_is_finished(tmp_path, mode, content, ending):
    script = f"""
        import gc, os, sys, wd
        file = wd.open(sys.argv[1], '{mode}')
        file.write({content})
        holder = [file]
        holder.append(holder)
        {ending}
    """
    run_python(script, tmp_path / "a.gz")
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == b"hello"


def test_a_detached_file_is_finished_too(tmp_path):
    wd.open(tmp_path / "a.gz", "wt", encoding="utf-8").detach().write(b"hello")
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == b"hello"
