"""Every suite."""

from . import async_rate, files, idle, instructions, scheduler, streams

SUITES = (
    files.SUITE,
    streams.SUITE,
    instructions.SUITE,
    async_rate.SUITE,
    idle.SUITE,
    scheduler.SUITE,
)
