"""Concurrent clients on a `ciod serve` that this script starts on loopback: errors and memory.

python benchmarks/server_load.py MODEL IMAGE [--clients 16] [--seconds 300]
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
from memory import format_memory, sample_memory, start_ciod

TIMEOUT_SECONDS = 300  # for the start of the server, and for each request


def wait_for_url(server: subprocess.Popen, log_path: Path) -> str:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if match := re.search(r" at (http://127\.0\.0\.1:\d+),", log_path.read_text()):
            return match[1]
        time.sleep(0.1)
    sys.exit(f"The server did not start:\n{log_path.read_text()}")


@contextmanager
def start_server(model_path: object) -> Iterator[tuple[subprocess.Popen, str]]:
    """Serve a model on a free loopback port, and yield the process and the URL of /detect."""
    os.environ.pop("CIOD_TOKEN", None)
    command = "serve", model_path, "--host", "127.0.0.1", "--port", 0
    with tempfile.NamedTemporaryFile() as log, start_ciod(*command, stderr=log) as server:
        yield server, f"{wait_for_url(server, Path(log.name))}/detect"


def run_client(
    url: str, image: bytes, expected: bytes, stop: threading.Event
) -> list[tuple[str, float]]:
    """Send one request at a time, and return the outcome and the seconds of each."""
    results = []
    with httpx.Client(timeout=TIMEOUT_SECONDS, trust_env=False) as client:
        while not stop.is_set():
            start_time = time.perf_counter()
            try:
                response = client.post(url, content=image)
                outcome = "ok" if response.content == expected else "different rows"
                if not response.is_success:
                    outcome = f"status {response.status_code}"
            except httpx.HTTPError as error:
                outcome = type(error).__name__
            results.append((outcome, time.perf_counter() - start_time))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("image", type=Path)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    if not (1 <= arguments.clients <= 32 and 1 <= arguments.seconds <= 3600):
        parser.error("--clients must be in 1..32, and --seconds in 1..3600")
    image, stop = arguments.image.read_bytes(), threading.Event()
    with start_server(arguments.model) as (server, url):
        response = httpx.post(url, content=image, timeout=TIMEOUT_SECONDS, trust_env=False)
        expected, start_time = response.raise_for_status().content, time.perf_counter()
        with ThreadPoolExecutor(arguments.clients) as pool:
            try:
                futures = [
                    pool.submit(run_client, url, image, expected, stop)
                    for _ in range(arguments.clients)
                ]
                samples = sample_memory(server, arguments.seconds)
            finally:
                stop.set()
        seconds = time.perf_counter() - start_time
    outcomes, latencies = zip(*(row for future in futures for row in future.result()), strict=True)
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    print(f"{dict(Counter(outcomes))} in {seconds:.0f} s: {len(outcomes) / seconds:.1f} requests/s")
    print(f"Latency: median {percentiles[49]:.3f} s, 99th percentile {percentiles[98]:.3f} s.")
    print(format_memory(samples))
    if set(outcomes) != {"ok"}:
        sys.exit("Some requests failed.")


if __name__ == "__main__":
    main()
