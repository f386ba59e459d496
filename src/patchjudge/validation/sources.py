"""From the names in `--sources` to examples.

A source is a local folder, a data set on Hugging Face, or a SWE-bench submission. The last two are fetched once, into
a folder of the cache, and then read as a local folder is.
"""

import json
import re
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote

from patchjudge.llm import redact
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.task import Task
from patchjudge.records.text import one_line
from patchjudge.sandbox.cache import cached
from patchjudge.tasks import read_outcomes, read_predictions
from patchjudge.tasks.files import Row, read_rows
from patchjudge.validation.examples import Example

TRUSTED = ("official", "harness-logs")
"""Sources of outcomes in an index.json that are measured on by default. The others are noisier."""

BUCKET = "https://swe-bench-submissions.s3.amazonaws.com"
EXPERIMENTS = "https://raw.githubusercontent.com/SWE-bench/experiments/main"
PREDICTIONS, RESULTS = "all_preds.jsonl", "results.json"
_PREDICTION_FILES = (PREDICTIONS, "predictions.jsonl", "preds.jsonl", "preds.json", "predictions.json")

_SUBMISSION_PREFIX = "swebench:"

_SUBMISSION_NAME = re.compile(r"\w[\w.+-]{0,200}")
_VERIFIED = "tasks/verified.parquet"
_TIMEOUT = 60


@dataclass(frozen=True, slots=True)
class DataSet:
    """A data set of patches and outcomes on Hugging Face."""

    repo: str
    columns: tuple[str, str, str]
    """The columns that hold the task's id, the patch and the outcome."""
    instance_id: Callable[[Any], str] = str


DATA_SETS = {
    "coderforge": DataSet(
        "togethercomputer/CoderForge-Preview-32B-SWE-Bench-Verified-Evaluation-trajectories",
        ("ds", "output_patch", "reward"),
        lambda ds: (json.loads(ds) if isinstance(ds, str) else ds)["instance_id"],
    ),
    # Its column `success` says that the agent finished, not that the tests passed.
    "o1": DataSet(
        "AlexCuadron/SWE-Bench-Verified-O1-native-tool-calling-reasoning-high-results",
        ("issue_name", "patch", "resolved"),
    ),
}


@dataclass(frozen=True, slots=True)
class Source:
    """A folder that holds one agent's predictions and their outcomes."""

    name: str
    folder: Path
    trusted: bool = True


@dataclass(slots=True)
class Corpus:
    """All that was read from some sources."""

    examples: list[Example] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """How many predictions did not become examples, by reason."""


def check(names: Sequence[str]) -> None:
    """Refuse a mistyped source before anything is fetched."""
    for name in names:
        if name.startswith(_SUBMISSION_PREFIX):
            _check_submission(name.removeprefix(_SUBMISSION_PREFIX))
        elif name not in DATA_SETS:
            local(Path(name).expanduser())


def tasks_for(names: Sequence[str]) -> str | Path:
    """SWE-bench Verified: a copy in or just above a local source, or else the hub's."""
    folders = [Path(name).expanduser().resolve() for name in names if Path(name).expanduser().is_dir()]
    copies = (parent / _VERIFIED for folder in folders for parent in (folder, *folder.parents[:2]))
    return next((copy for copy in copies if copy.is_file()), "verified")


def locate(
    name: str, ids: Sequence[str], cache: Path, bucket: str | None = None, experiments: str | None = None
) -> list[Source]:
    """The sources that a name stands for, fetched if need be. `ids` are the tasks to seek in a submission's logs."""
    if name in DATA_SETS:
        return [Source(name, cached(cache / "sources" / name, partial(_fetch_data_set, name)))]
    if name.startswith(_SUBMISSION_PREFIX):
        submission = name.removeprefix(_SUBMISSION_PREFIX)
        fetch = partial(_fetch_submission, submission, ids, bucket or BUCKET, experiments or EXPERIMENTS)
        return [Source(submission, cached(cache / "sources" / f"swebench-{digest(ids)[:8]}" / submission, fetch))]
    return local(Path(name).expanduser())


def local(folder: Path) -> list[Source]:
    """The sources in one agent's folder, or in a folder of such folders."""
    if not folder.is_dir():
        known = ", ".join(DATA_SETS)
        raise InputError(f"{folder} is not a folder. A source is {known}, swebench:<submission> or a local folder.")
    if _predictions_in(folder):
        return [Source(folder.resolve().name, folder)]
    noisy = set(_noisy_agents(folder / "index.json"))
    runs = [each for each in sorted(folder.iterdir()) if _predictions_in(each)]
    if not runs:
        raise InputError(f"Neither {folder} nor a folder in it holds {PREDICTIONS} and {RESULTS}.")
    return [Source(run.name, run, trusted=run.name not in noisy) for run in runs]


def read(sources: Sequence[Source], tasks: Mapping[str, Task], *, noisy: bool = False) -> Corpus:
    """Unless `noisy`, an untrusted source's patches come without their outcomes. Ratings may still need them."""
    corpus = Corpus()
    for source in sources:
        results = source.folder / RESULTS
        outcomes = read_outcomes(results if results.exists() else source.folder)
        attempts: Counter[tuple[str, str]] = Counter()
        for prediction in read_predictions(_predictions_in(source.folder)[0], source.name):
            who = prediction.agent, prediction.instance_id
            attempts[who] += 1
            resolved = outcomes.get(*who, attempts[who])
            task, patch = tasks.get(prediction.instance_id), prediction.attempt.patch
            if not task or not patch or not patch.read():
                corpus.left_out["no patch" if task else "not among the tasks"] += 1
                continue
            if resolved is None:
                corpus.left_out["never graded"] += 1
            elif not (source.trusted or noisy):
                corpus.left_out["outcome from a noisy source"] += 1
                resolved = None
            agent = prediction.agent if outcomes.names_agents else source.name
            corpus.examples.append(Example(task, agent, patch.read(), resolved))
    return corpus


def _predictions_in(folder: Path) -> list[Path]:
    return [folder / name for name in _PREDICTION_FILES if (folder / name).is_file()]


def _noisy_agents(index: Path) -> Iterator[str]:
    for row in read_rows(index, by_id="outcome_source") if index.exists() else ():
        with row.reading("entry"):
            columns = row.columns()
            if columns["outcome_source"] not in TRUSTED:
                yield str(columns["agent"])


def _fetch_data_set(name: str, folder: Path) -> None:
    """Write it into `folder` as a local source."""
    source = DATA_SETS[name]
    identity, patch, outcome = source.columns
    predictions, results = [], []
    for row in _parquet_rows(_download(source.repo), source):
        with row.reading(f"row of {name}"):
            instance_id, resolved = source.instance_id(row.value[identity]), row.value[outcome]
            predictions.append({"instance_id": instance_id, "model_patch": row.value[patch]})
            results.append({"instance_id": instance_id, "resolved": _passed(resolved)})
    _write_jsonl(folder / PREDICTIONS, predictions)
    _write_jsonl(folder / RESULTS, results)


def _passed(value: object) -> bool | None:
    """A reward is 1 or 0, and some exports write a Boolean as a word."""
    if value is None or value != value:
        return None
    return value.strip().lower() in ("true", "1", "1.0") if isinstance(value, str) else value == 1


def _download(repo: str) -> list[Path]:
    from huggingface_hub import snapshot_download

    try:
        # The hub keeps a parquet copy of every public data set that is not parquet already.
        for revision in ("main", "refs/convert/parquet"):
            folder = snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns="*.parquet")
            if files := sorted(Path(folder).rglob("*.parquet")):
                break
    except Exception as error:  # The hub raises its HTTP library's errors as well as its own.
        raise _unreachable(f"{repo} on Hugging Face", error) from None
    return files


def _parquet_rows(files: list[Path], source: DataSet) -> Iterator[Row]:
    """Only three columns are read: the trajectories beside them are a thousand times the size."""
    from pyarrow import ArrowException, parquet

    try:
        fitting = [file for file in files if set(source.columns) <= set(parquet.read_schema(file).names)]
        tables = {file: parquet.ParquetFile(file).read(list(source.columns)) for file in fitting}
    except ArrowException as error:
        raise InputError(f"{source.repo} has a damaged parquet file: {error}") from None
    if not tables:
        raise InputError(f"{source.repo} has no parquet file with the columns {', '.join(source.columns)}.")
    for file, table in tables.items():
        for number, value in enumerate(table.to_pylist(), 1):
            yield Row(value, f"{source.repo}, {file.name}, row {number}")


def _check_submission(name: str) -> None:
    if not _SUBMISSION_NAME.fullmatch(name):
        raise InputError(f"{name!r} is not a submission's name. Write it like swebench:20240620_sweagent_gpt4o.")


def _fetch_submission(name: str, ids: Iterable[str], bucket: str, experiments: str, folder: Path) -> None:
    """Write it into `folder` as a local source. Where it lacks a file for the whole run, each task's logs serve."""
    base = f"{bucket.rstrip('/')}/verified/{quote(name)}"
    ids = list(ids)

    def logs(file: str) -> list[tuple[str, bytes]]:
        with ThreadPoolExecutor(16) as pool:
            found = list(pool.map(_get, (f"{base}/logs/{quote(each, safe='')}/{file}" for each in ids)))
        if not any(found):
            raise InputError(f"{redact(base)} has no {file} of these tasks. Check the submission's name.")
        return [(each, content) for each, content in zip(ids, found, strict=True) if content is not None]

    if (content := _get(f"{base}/{PREDICTIONS}")) is not None:
        (folder / PREDICTIONS).write_bytes(content)
    else:
        patches = ((each, patch.decode(errors="surrogateescape")) for each, patch in logs("patch.diff"))
        _write_jsonl(folder / PREDICTIONS, ({"instance_id": each, "model_patch": patch} for each, patch in patches))
    content = _get(f"{experiments.rstrip('/')}/evaluation/verified/{quote(name)}/results/{RESULTS}")
    if content is None:
        content = b"\n".join(b" ".join(report.splitlines()) for _, report in logs("report.json"))
    (folder / RESULTS).write_bytes(content)


def _get(url: str) -> bytes | None:
    """None if there is no such file."""
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as reply:
            return bytes(reply.read())
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return None
        raise _unreachable(url, error) from None
    except (OSError, HTTPException, ValueError) as error:
        raise _unreachable(url, error) from None


def _unreachable(what: str, error: Exception) -> InputError:
    cause = one_line(str(error))[:200]
    advice = f"Try again, or give a local folder with {PREDICTIONS} and {RESULTS} in --sources"
    return InputError(redact(f"{what} could not be fetched ({cause}). {advice}."))


def _write_jsonl(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="ascii")
