"""`ciod cache`: the disk space that stored features use."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from ciod.cli.options import JsonOption, print_json
lazy from ciod.project.paths import CROP_CACHE_DIRECTORY, STORE_DIRECTORY
lazy from ciod.reporting.tables import format_table
lazy from ciod.runtime.filesystem import get_directory_size, remove_path
lazy from ciod.store.artifact_store import ArtifactStore
lazy from ciod.store.cache import Cache

BYTES_PER_GB = 1e9

app = Typer(help="Show or free the space that stored features use.", no_args_is_help=True)


@app.command("info")
def print_cache_info(as_json: JsonOption = False) -> None:
    """Show the size of the cache, and of this directory's pipeline store if it has one."""
    sizes = _measure_store_sizes()
    if as_json:
        print_json({str(root): {"bytes": size} for root, size in sizes.items()})
    else:
        rows = [(root, f"{size / BYTES_PER_GB:.2f}") for root, size in sizes.items()]
        print(format_table(["directory", "GB"], rows))


@app.command("prune")
def prune_cache(
    kept_gigabytes: Annotated[
        float, Option("--keep", metavar="GB", min=0, max=1e9, help="Keep this much of the cache.")
    ] = 0,
) -> None:
    """Empty the cache, and drop what DVC no longer needs from this directory's pipeline store."""
    initial_size = sum(_measure_store_sizes().values())
    Cache.from_environment().trim(int(kept_gigabytes * BYTES_PER_GB))
    if STORE_DIRECTORY.is_dir():
        ArtifactStore(STORE_DIRECTORY).prune()
        remove_path(CROP_CACHE_DIRECTORY)
    freed_size = initial_size - sum(_measure_store_sizes().values())
    print(f"Freed {freed_size / BYTES_PER_GB:.2f} GB.")


def _measure_store_sizes() -> dict[Path, int]:
    """Return the size in bytes of each store, by its root directory."""
    stores: list[Cache | ArtifactStore] = [Cache.from_environment()]
    if STORE_DIRECTORY.is_dir():
        stores.append(ArtifactStore(STORE_DIRECTORY.resolve()))
    sizes = {store.root: sum(store.get_pack_sizes().values()) for store in stores}
    if CROP_CACHE_DIRECTORY.is_dir():
        sizes[CROP_CACHE_DIRECTORY.resolve()] = get_directory_size(CROP_CACHE_DIRECTORY)
    return sizes
