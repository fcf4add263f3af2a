"""The `ciod` command. Each subcommand parses its arguments, calls the library, and prints.

The library is imported lazily, so that `--help` starts quickly.
"""

from collections.abc import Callable
from typing import Annotated

import typer

from ciod import __version__
from ciod.cli import cache, datasets, inference, models, project, server, training
from ciod.runtime.process import configure_gc, handle_cli_errors

COMMANDS: dict[str, Callable[..., None]] = {
    "inspect": datasets.inspect_dataset,
    "convert": datasets.convert_labels,
    "learn": training.learn_group,
    "detect": inference.detect_objects,
    "prelabel": inference.prelabel_images,
    "evaluate": inference.evaluate_model,
    "calibrate": training.calibrate_thresholds,
    "merge": training.merge_models,
    "forget": training.forget_group_or_classes,
    "rename": training.rename_class,
    "configure": training.configure_model,
    "export": models.export_model,
    "serve": server.run_server,
    "info": models.print_model_info,
    "init": project.initialize_project,
    "upgrade": project.upgrade_pipeline,
}

app = typer.Typer(
    help="Teach an object detector new classes in one pass, without the old images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, function in COMMANDS.items():
    app.command(name)(function)
app.add_typer(cache.app, name="cache")


def print_version(is_requested: bool) -> None:
    """Print the version and exit, if `--version` was given."""
    if is_requested:
        print(f"ciod {__version__}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Declare the options that precede the subcommand."""


def main() -> None:
    """Run the subcommand in `sys.argv`, and exit with its status."""
    configure_gc()
    with handle_cli_errors():
        app(prog_name="ciod")
