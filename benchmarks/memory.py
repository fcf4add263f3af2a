"""Sample the resident memory of a running command, to show whether it grows."""

import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

SAMPLE_SECONDS = 0.1
SHUTDOWN_SECONDS = 30


@contextmanager
def start_ciod(*arguments: object, **options: object) -> Iterator[subprocess.Popen]:
    """Start a ciod command with the `options` of `Popen`, and stop it when the block ends."""
    command = [sys.executable, "-m", "ciod", *map(str, arguments)]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(SHUTDOWN_SECONDS)
            process.kill()


def sample_memory(process: subprocess.Popen, max_seconds: float) -> list[float]:
    """Return samples of the resident megabytes, until the process exits or `max_seconds` pass."""
    deadline, samples = time.monotonic() + max_seconds, []
    while time.monotonic() < deadline and process.poll() is None:
        if resident_bytes := psutil.Process(process.pid).memory_info().rss:  # 0 once it has exited
            samples.append(resident_bytes / 1e6)
        time.sleep(SAMPLE_SECONDS)
    return samples


def format_memory(samples: list[float]) -> str:
    """Describe the median of each quarter of the run. The first includes the warm-up."""
    count = len(samples)
    if count < 4:
        return "The run was too short to sample its memory."
    quarters = (samples[count * index // 4 : count * (index + 1) // 4] for index in range(4))
    medians = ", ".join(f"{statistics.median(quarter):.0f}" for quarter in quarters)
    return f"Resident MB, median of each quarter: {medians}. Peak: {max(samples):.0f}."
