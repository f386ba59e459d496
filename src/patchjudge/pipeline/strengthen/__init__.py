"""`patchjudge strengthen`: a model writes tests once for each task, and those that prove sound are kept.

Start at `flow`, which takes one task from its issue to its tests.

    command     plans the work in a run folder, shares it among threads, and writes the file
    flow        one task: write, try, rule, try again
    writer      the model at work in the sandbox, on the built-in agent's loop
    selection   PatchJudge's own runs of each test, which decide what is kept
    ruling      a second conversation that says which tests are fair
"""

from patchjudge.pipeline.strengthen.command import Outcome, resume, strengthen

__all__ = ["Outcome", "resume", "strengthen"]
