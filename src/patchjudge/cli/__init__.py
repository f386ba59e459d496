"""The command line: parse, call, print. Commands import what they need when they run, so that `--help` is quick."""

import gc
import logging
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated, cast

import typer

from patchjudge.cli.commands import demo, harbor, judge, maintenance, results, runs, strengthen, task_sets, validation

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo_command,
    "run": runs.run_command,
    "eval": runs.eval_command,
    "judge": judge.judge_command,
    "mine": task_sets.mine_command,
    "audit": task_sets.audit_command,
    "strengthen": strengthen.strengthen_command,
    "resume": runs.resume_command,
    "rescore": runs.rescore_command,
    "report": results.report_command,
    "export": results.export_command,
    "harbor": harbor.harbor_command,
    "select": results.select_command,
    "history": results.history_command,
    "override": maintenance.override_command,
    "clean": maintenance.clean_command,
    "validate": validation.validate_command,
    "fit": validation.fit_command,
    "doctor": maintenance.doctor_command,
}
"""In the order that `--help` lists them."""

app = typer.Typer(
    help="Would a maintainer merge this patch, and how sure is that?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name, command in COMMANDS.items():
    app.command(name)(command)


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


class _LogPrinter(logging.Handler):
    """Prints the library's log. An error there, such as a damaged run, lets the command go on but not succeed."""

    failed = False

    def emit(self, record: logging.LogRecord) -> None:
        from patchjudge.records.text import inert

        self.failed |= record.levelno >= logging.ERROR
        print(inert(record.getMessage()), file=sys.stderr)


def main() -> None:
    gc.set_threshold(50_000)  # Start-up and batches make many objects and few cycles.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    printer = _LogPrinter()
    logging.getLogger("patchjudge").addHandler(printer)
    logging.getLogger("patchjudge").setLevel(logging.INFO)
    try:
        app(prog_name="patchjudge")
    except SystemExit as ending:
        sys.exit(ending.code or (3 if printer.failed else 0))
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
