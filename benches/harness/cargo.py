"""Release builds of the workspace's programs."""

import json
import subprocess
import tomllib
from pathlib import Path

from .process import check_status

WORKSPACE = Path(__file__).resolve().parents[2]


def build_wd() -> Path:
    return _build("wd-cli", "wd")


def build_workload() -> Path:
    return _build("wd-benches", "wd-workload")


def locked_version(crate: str) -> str:
    packages = tomllib.loads((WORKSPACE / "Cargo.lock").read_text())["package"]
    return ", ".join(package["version"] for package in packages if package["name"] == crate)


def _build(package: str, binary: str) -> Path:
    """One package at a time, so that a benchmark's features never reach `wd`."""
    command = ["cargo", "build", "--release", "--package", package, "--bin", binary]
    command.append("--message-format=json-render-diagnostics")
    result = subprocess.run(command, cwd=WORKSPACE, stdout=subprocess.PIPE, text=True, check=False)
    check_status(command, result.returncode)
    messages = map(json.loads, result.stdout.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))
