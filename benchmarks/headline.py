"""Print the tables of accuracy, speed and the fine-tuned peer. It takes hours on 2 cores.

python benchmarks/headline.py DATA_DIRECTORY PLOT.png
"""

import subprocess
import sys
from pathlib import Path


def main(data_directory: str, plot_path: str) -> None:
    for script, *arguments in (
        ("accuracy.py", data_directory),
        ("commands.py", data_directory),
        ("networks.py", f"{data_directory}/voc2007/JPEGImages"),
        ("peer.py", data_directory, plot_path),
    ):
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
