"""Scoring saved evidence.

`api` is the entry point from Python. `driver` scores batches with any judge that meets `protocol`: `builtin`, or
`model`. Both end in `aggregate`, which makes the MergeScore and the verdict.
"""

from patchjudge.judge.api import PatchJudge, quick_judge, score_batch

__all__ = ["PatchJudge", "quick_judge", "score_batch"]
