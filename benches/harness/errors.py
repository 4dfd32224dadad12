"""The one error that the harness reports without a traceback."""


class BenchError(Exception):
    """A figure cannot be measured, or cannot be trusted."""
