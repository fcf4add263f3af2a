"""Time whole commands, with their peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Measurement(NamedTuple):
    """Wall and CPU time, the peak memory of the command's largest process, and its output."""

    seconds: float
    gigabytes: float
    output: str
    cpu_seconds: float


def measure_command(*command: object, cwd: Path, **variables: str) -> Measurement:
    """Run a command of this Python environment, with additional environment `variables`."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=os.environ | variables | {"PATH": search_path},
            stdout=stdout,
            stderr=stderr,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{stderr.read()}")
        return Measurement(
            seconds, usage.ru_maxrss * 1024 / 1e9, stdout.read(), usage.ru_utime + usage.ru_stime
        )


def time_yolo(python_path: str, *arguments: object) -> float:
    """Return the seconds an image that yolo11n.py prints, in the environment of `python_path`."""
    script_path = Path(__file__).with_name("yolo11n.py")
    return float(measure_command(python_path, script_path, *arguments, cwd=Path()).output)


def commit_all(repository: Path) -> None:
    """Commit every file of a git repository."""
    for key, value in (("name", "Benchmark"), ("email", "benchmark@example.com")):
        measure_command("git", "config", f"user.{key}", value, cwd=repository)
    measure_command("git", "add", "--all", cwd=repository)
    measure_command("git", "commit", "--message", "Baseline", cwd=repository)
