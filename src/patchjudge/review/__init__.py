"""`--review`: a model looks for wrong behaviour in a patch, and PatchJudge runs each script that it offers as proof."""

from patchjudge.review.reviewer import Reviewer

__all__ = ["Reviewer"]
