"""Opening Inspect's logs with its own library, which is an extra and slow to import."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from patchjudge.records.errors import InputError
from patchjudge.records.text import one_line

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample

    from patchjudge.interop.inspect.private_api import HeaderEntry


def is_log(path: str | Path) -> bool:
    """Whether it is in the `.eval` format, a zip archive, or claims to be."""
    path = Path(path)
    if not path.is_file():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return bool({"header.json", "_journal/start.json"} & set(archive.namelist()))
    except (OSError, zipfile.BadZipFile):
        return path.suffix == ".eval"


def read_log(path: Path) -> "EvalLog":
    with _reading(path):
        from inspect_ai.log import read_eval_log

        log = read_eval_log(path, format=format_of(path))
    if not log.samples:
        raise InputError(f"{path} holds no samples. Run the evaluation with log_samples on.")
    return log


def read_samples(path: Path) -> Iterator[tuple["EvalLog", "EvalSample"]]:
    """One at a time where the format allows it, each with the log's header."""
    if format_of(path) == "json":
        log = read_log(path)
        yield from ((log, sample) for sample in log.samples or ())
        return
    with _reading(path):
        from inspect_ai.log import read_eval_log, read_eval_log_sample, read_eval_log_sample_summaries

        header = read_eval_log(path, header_only=True, format="eval")
        for each in sorted(read_eval_log_sample_summaries(path, format="eval"), key=lambda each: each.epoch):
            yield header, read_eval_log_sample(path, each.id, each.epoch, resolve_attachments="core", format="eval")


def scorers_of(log: "EvalLog") -> dict[str, "HeaderEntry"]:
    """By the name that their scores go under. Inspect numbers a scorer that a task uses twice."""
    found: dict[str, HeaderEntry] = {}
    for each in log.eval.scorers or ():
        names = (f"{each.name.rpartition('/')[2]}{number or ''}" for number in count())
        found[each.score_name or next(name for name in names if name not in found)] = each
    return found


def format_of(path: Path) -> Literal["eval", "json"]:
    return "eval" if is_log(path) else "json"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not find_spec("inspect_ai"):
        raise InputError(f"Reading {path} as an Inspect log needs an extra: pip install 'patchjudge[inspect]'")
    try:
        yield
    except Exception as error:  # Inspect passes on whatever its zip, JSON and validation layers raise.
        raise InputError(f"{path} cannot be read as an Inspect log: {one_line(str(error))[:300]}") from None
