import array
import asyncio
import gzip
import mmap
import pickle
import random
import subprocess
import zlib

import numpy as np
import pytest
from conftest import FILE_FORMATS, sample

import wd


def tool(*command):
    return lambda data: subprocess.run(command, input=data, capture_output=True, check=True).stdout


STOCK = {
    "gzip": (gzip.compress, gzip.decompress),
    "bgzf": (tool("bgzip"), tool("bgzip", "-d")),
    "zlib": (zlib.compress, zlib.decompress),
    "deflate": (lambda data: zlib.compress(data, wbits=-15), lambda d: zlib.decompress(d, -15)),
    "zstd": (tool("zstd"), tool("zstd", "-d")),
    "lz4": (tool("lz4"), tool("lz4", "-d")),
}


@pytest.mark.parametrize("length", [0, 1, 4096, 300_000, 5 << 20])
@pytest.mark.parametrize("format", FILE_FORMATS)
def test_stock_tools_agree(format, length):
    data, (compress, decompress) = sample(length), STOCK[format]
    assert decompress(wd.compress(data, format=format)) == data
    assert wd.decompress(compress(data), format) == data
    if format != "deflate":
        assert wd.decompress(compress(data)) == data


def test_seeded_round_trips():
    rng = random.Random(7)
    for _ in range(200):
        codec = wd.Codec(rng.choice([*FILE_FORMATS, "lz4-block"]), rng.randint(1, 9))
        data = rng.randbytes(rng.randrange(300)) * rng.randrange(300)
        assert codec.decompress(codec.compress(data)) == data


def test_the_gzip_modules_calls_work():
    data = sample(50_000)
    fast = wd.compress(data, level=1)
    assert fast == wd.compress(data, 1) == wd.compress(data, compresslevel=1)
    assert fast == wd.compress(data, " GZip", 1) != wd.compress(data)
    assert wd.compress(data, -1) == wd.compress(data, level=6, mtime=0) == wd.compress(data)
    stamped = wd.compress(data, mtime=1234.5)
    assert stamped[4:8] == (1234).to_bytes(4, "little") and gzip.decompress(stamped) == data
    assert wd.decompress(fast + stamped + bytes(9)) == data * 2


def test_any_contiguous_buffer_is_taken():
    numbers = np.arange(6000, dtype=np.float32).reshape(20, 300)
    raw = numbers.tobytes()
    with mmap.mmap(-1, len(raw)) as mapping:
        mapping[:] = raw
        for data in [numbers, mapping, bytearray(raw), memoryview(raw), array.array("f", raw)]:
            assert gzip.decompress(wd.compress(data)) == raw
    with pytest.raises(ValueError, match="contiguous"):
        wd.compress(numbers.T)
    with pytest.raises(TypeError, match="bytes-like"):
        wd.compress("text")


PACKED = gzip.compress(sample(9000))


@pytest.mark.parametrize(
    ("data", "kinds"),
    [
        (b"", [wd.TruncatedError]),
        (PACKED[:-1], [wd.TruncatedError, EOFError]),
        (b"plain text", [wd.CorruptError, gzip.BadGzipFile, wd.BadGzipFile, OSError]),
        (PACKED[:-8] + bytes(4) + PACKED[-4:], [wd.ChecksumError]),
        (PACKED + b"more", [wd.TrailingDataError]),
    ],
    ids=["empty", "cut", "plain", "damaged", "trailing"],
)
def test_bad_data_raises_by_kind(data, kinds):
    with pytest.raises(wd.DataError) as caught:
        wd.decompress(data)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert all(isinstance(copy, kind) for kind in kinds) and str(copy) == str(caught.value)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: wd.compress(b"", "brotli"), "brotli.*gzip.*bgzf"),
        (lambda: wd.compress(b"", level=99), "level"),
        (lambda: wd.compress(b"", "zstd", mtime=1), "mtime"),
        (lambda: wd.compress(b"", mtime=-1), "mtime"),
        (lambda: wd.Codec(engine="gpu"), "gpu.*auto"),
        (lambda: wd.Codec("gzip", dictionary=b"abc"), "no dictionaries"),
        (lambda: wd.crc32(b"", 1 << 32), "32 bits"),
    ],
)
def test_bad_settings_name_their_cause(call, cause):
    with pytest.raises(wd.InvalidSettingError, match=cause):
        call()


def test_max_output_bounds_the_result():
    packed = wd.compress(bytes(1 << 20), "zstd")
    assert len(wd.decompress(packed, max_output=1 << 20)) == 1 << 20
    with pytest.raises(wd.LimitError, match="max_output"):
        wd.decompress(packed, max_output=(1 << 20) - 1)


def test_a_pickled_codec_keeps_its_dictionary():
    words = sample(2000)
    codec = pickle.loads(pickle.dumps(wd.Codec("zlib", 9, dictionary=words)))
    packed = codec.compress(words)
    assert (codec.format, codec.level) == ("zlib", 9) and len(packed) < 100
    assert zlib.decompressobj(zdict=words).decompress(packed) == words
    with pytest.raises(wd.DictionaryError):
        wd.decompress(packed)


def test_results_can_go_into_the_callers_buffer():
    codec, data = wd.Codec("zstd"), np.arange(5000)
    room, back = bytearray(codec.bound(data.nbytes)), np.empty_like(data)
    packed = memoryview(room)[: codec.compress_into(data, room)]
    assert codec.decompress_into(packed, back) == data.nbytes and (back == data).all()
    with pytest.raises(wd.OutputFullError):
        codec.decompress_into(packed, back[1:])
    with pytest.raises(wd.InvalidSettingError, match="overlaps"):
        codec.decompress_into(packed, room)
    with pytest.raises(BufferError):
        codec.decompress_into(packed, bytes(data.nbytes))


@pytest.mark.parametrize("count", [0, 1, 300])
def test_a_batch_keeps_its_order(count):
    codec, data = wd.Codec(), sample(50_000)
    items = [data[number : number * 100] for number in range(count)]
    packed = codec.compress_batch(iter(items))
    assert list(map(gzip.decompress, packed)) == items == codec.decompress_batch(packed)


def test_a_batch_names_its_first_bad_item():
    items = [PACKED] * 200
    items[70], items[71] = PACKED[:-1], b"plain text"
    with pytest.raises(wd.TruncatedError, match="item 70"):
        wd.Codec().decompress_batch(items)


def test_calls_can_be_awaited():
    codec, items = wd.Codec("lz4"), [bytearray(sample(20_000, seed)) for seed in range(20)]

    async def round_trips():
        calls = [codec.compress_async(item) for item in items]
        with pytest.raises(BufferError):
            items[0].clear()
        with pytest.raises(wd.CorruptError):
            await codec.decompress_async(b"plain text")
        return await asyncio.gather(*map(codec.decompress_async, await asyncio.gather(*calls)))

    assert asyncio.run(round_trips()) == items


def test_checksums_match_their_standards():
    sums = {wd.crc32: 0xCBF43926, wd.crc32c: 0xE3069283, wd.crc64nvme: 0xAE8B14860A799888}
    for crc, expected in sums.items():
        assert crc(b"123456789") == crc(b"56789", crc(b"1234")) == expected
    long = random.Random(1).randbytes(1_000_003) * 70
    assert wd.crc32(long, 5) == zlib.crc32(long, 5)


def test_statistics_and_devices_are_plain_data():
    def bytes_in():
        return sum(context["bytes_in"] for context in wd.stats()["contexts"])

    before = bytes_in()
    wd.compress(bytes(1000))
    assert bytes_in() == before + 1000
    assert "wd_context_requests_total{" in wd.stats_prometheus()
    (cpu,) = [device for device in wd.devices() if device["driver"] == "cpu"]
    assert cpu["usable"] and {"compress", "decompress", "copy", "sum"} <= set(cpu["operations"])


def test_arrays_of_objects_are_refused():
    records = [[("a", "i4"), ("b", object)], [("a", "M8[s]"), ("b", object)], [("a:b", object)]]
    for dtype in [object, np.dtypes.StringDType(), *records]:
        with pytest.raises(TypeError, match="pointers"):
            wd.compress(np.zeros(2, dtype))
        with pytest.raises(TypeError, match="pointers"):
            wd.Codec().decompress_into(wd.compress(b"12345678"), np.zeros(2, dtype))
    for dtype in ["datetime64[s]", [("One", "i4")], [("a", "M8[s]"), ("b", "U3")]]:
        assert wd.decompress(wd.compress(np.ones(2, dtype))) == np.ones(2, dtype).tobytes()
