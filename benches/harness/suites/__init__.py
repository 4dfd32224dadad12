"""Every suite."""

from . import async_rate, files, idle, instructions, scheduler

SUITES = (files.SUITE, instructions.SUITE, async_rate.SUITE, idle.SUITE, scheduler.SUITE)
