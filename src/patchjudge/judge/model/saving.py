"""A model judge for work outside a run folder. Its replies are kept, so that asking again pays for nothing."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from patchjudge.judge.model.judge import ModelJudge
from patchjudge.records.base import digest
from patchjudge.records.errors import Failure, Halted, Owner, StoreError
from patchjudge.records.evidence import Evidence
from patchjudge.records.model import ModelCall, Usage
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.store.blobs import Blobs
from patchjudge.store.disk import Disk
from patchjudge.store.journal import Journal

log = logging.getLogger("patchjudge")


def _warn(path: Path, problem: str) -> None:
    log.warning("A saved reply in %s is damaged, so the model is asked again: %s", path, problem)


class SavingJudge:
    def __init__(self, settings: Settings, cache: Path) -> None:
        self._stop = threading.Event()
        self._judge = ModelJudge(settings, stop=self._stop)
        self.name, self.version = self._judge.name, self._judge.version
        # One name can mean different models on different servers.
        self._folder = cache / "judgements" / digest(self.name, self._judge.client.endpoint.shown)
        self._blobs, self._disk = Blobs(self._folder / "blobs"), Disk(self._folder)
        self._pool = ThreadPoolExecutor(self._judge.threads)

    @property
    def spent(self) -> Usage:
        return self._judge.client.budget.spent

    def score_cases(self, cases: Mapping[str, Sequence[Evidence]]) -> Iterator[list[Score]]:
        """Each case's scores, in order. A case is one patch under several outcomes, and its key names its file."""
        return self._pool.map(self._score_case, cases, cases.values())

    def score_batch(self, batch: Iterable[Evidence]) -> list[Score]:
        keys = []
        cases = defaultdict(list)
        for evidence in batch:
            keys.append(digest(evidence.task.instance_id, evidence.patch))
            cases[keys[-1]].append(evidence)
        scores = dict(zip(cases, self.score_cases(cases), strict=True))
        return [scores[key].pop(0) for key in keys]

    def close(self) -> None:
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)

    def _score_case(self, key: str, case: Sequence[Evidence]) -> list[Score]:
        """The model never sees an outcome, so only the first score costs a call, and its failure stands for all."""
        calls = Journal(self._folder / f"{key}.jsonl", ModelCall, self._blobs, self._disk, _warn, check_blobs=True)
        first = self._score(case[0], calls)
        return [first, *(first if first.value is None else self._score(each, calls) for each in case[1:])]

    def _score(self, evidence: Evidence, calls: Journal[ModelCall]) -> Score:
        try:
            return self._judge.score(evidence, calls)
        except StoreError:
            raise
        except Exception as error:
            reason = "pending" if isinstance(error, Halted) else "grader_failed"
            return Score.unscored(self.name, reason, Failure.of(error, Owner.JUDGE))
