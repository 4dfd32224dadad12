"""Every suite."""

from . import (
    async_rate,
    capi,
    checking,
    checksums,
    copy,
    deflate,
    encryption,
    files,
    idle,
    instructions,
    plugin,
    reading,
    rpc,
    scheduler,
    streams,
    zlib,
)

SUITES = (
    files.SUITE,
    deflate.SUITE,
    plugin.SUITE,
    checking.SUITE,
    reading.SUITE,
    streams.SUITE,
    instructions.SUITE,
    async_rate.SUITE,
    idle.SUITE,
    scheduler.SUITE,
    checksums.SUITE,
    copy.SUITE,
    encryption.SUITE,
    rpc.SUITE,
    capi.SUITE,
    zlib.SUITE,
)
