"""The command line: parse, call, print. Commands import what they need when they run, so that `--help` is quick."""

import gc
import importlib
import logging
import sys
from io import TextIOWrapper
from typing import Annotated, cast

import typer

COMMANDS = (
    *("demo", "run", "eval", "judge", "resume", "rescore", "report", "export", "select"),
    *("history", "override", "clean", "validate", "fit", "doctor"),
)

app = typer.Typer(
    help="Would a maintainer merge this patch, and how sure is that?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name in COMMANDS:
    app.command(name)(importlib.import_module(f"{__name__}.commands.{name}").command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("patchjudge"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class _Messages(logging.Handler):
    """Prints the library's log. An error there, such as a damaged run, lets the command go on but not succeed."""

    failed = False

    def emit(self, record: logging.LogRecord) -> None:
        from patchjudge.records.text import inert

        self.failed |= record.levelno >= logging.ERROR
        print(inert(record.getMessage()), file=sys.stderr)


def main() -> None:
    gc.set_threshold(50_000)  # Start-up and batches make many objects and few cycles.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    messages = _Messages()
    logging.getLogger("patchjudge").addHandler(messages)
    logging.getLogger("patchjudge").setLevel(logging.INFO)
    try:
        app(prog_name="patchjudge")
    except SystemExit as ending:
        sys.exit(ending.code or (3 if messages.failed else 0))
    except MemoryError:
        print("error: out of memory. Free some or lower --workers, then try again or resume the run.", file=sys.stderr)
        sys.exit(3)
    except Exception as error:
        from patchjudge.records.errors import InputError, PatchJudgeError
        from patchjudge.records.text import inert

        if not isinstance(error, PatchJudgeError | OSError):
            raise
        print(f"error: {inert(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | OSError) else 3)
