"""The ``hingebox`` command. A subcommand's module is imported only when it runs."""

import logging
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from hingebox.cli import console, interrupt
from hingebox.errors import HingeboxError, HingeboxWarning

_COMMANDS = {
    "demo": "Train and try a detector on built-in scenes.",
    "check": "Show what a dataset holds and what is wrong with it.",
    "train": "Train a detector on labelled images.",
    "detect": "Find objects in images and videos.",
    "eval": "Measure a detector on labelled images.",
    "show": "Draw what a detector has learned.",
    "convert": "Write labels in another format.",
    "export": "Write a detector as one ONNX file.",
    "completion": "Set up completion in bash, zsh or fish.",
}


class _Commands(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """The process's entry point; ``main`` alone leaves the process as it is."""
        interrupt.watch()
        # It logs what our own message about a damaged file says better.
        logging.getLogger("tifffile").disabled = True
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a Windows pipe cannot show every name
                stream.reconfigure(errors="backslashreplace")
        try:
            # `detect` expands its own patterns, and `--classes` has none.
            return self.main(*args, windows_expand_args=False, **options)
        except SystemExit as stop:
            if stop.code == interrupt.STATUS:
                interrupt.leave()
            raise

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(import_module(f"hingebox.cli.{cmd_name}"), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", HingeboxWarning)
            warnings.showwarning = lambda message, *_, **__: console.warn(str(message))
            try:
                return super().invoke(ctx)
            except KeyboardInterrupt:
                console.note("Interrupted.")
                ctx.exit(interrupt.STATUS)
            except BrokenPipeError:
                raise  # Click ends quietly, as `| head` expects
            except (HingeboxError, OSError) as error:
                console.error(str(error))
            except MemoryError:
                console.error("out of memory; try fewer --threads, or smaller images")
        raise click.exceptions.Exit(1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="hingebox", prog_name="hingebox")
def main() -> None:
    """Train, run and measure object detectors on an ordinary CPU."""
