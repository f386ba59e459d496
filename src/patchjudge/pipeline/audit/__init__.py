"""`patchjudge audit`: finding the tasks that would mislead a comparison of agents.

command     shares the tasks among threads, and writes the filtered file
trial       runs one task: broken, flaky and weak
mutants     the wrong versions of a reference that its tests should reject
statement   reads the statement: unfair, vague and leaky. `mine` uses it too
attempts    reads agents' runs: unsolved, and wrong passes
"""

from patchjudge.pipeline.audit.command import DROPPED, Audited, Outcome, audit

__all__ = ["DROPPED", "Audited", "Outcome", "audit"]
