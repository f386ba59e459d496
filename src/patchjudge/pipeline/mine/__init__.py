"""`patchjudge mine`: making tasks from the changes that a repository has merged.

command     takes changes in order until there are enough tasks, and writes the file
history     finds the changes, and splits each into a reference and hidden tests
trial       runs those tests to find the lists, and keeps what holds three times
wording     writes the statement: from GitHub or the commit message, and then by a model
github      reads the pull request behind a commit, and the issues that it closes
"""

from patchjudge.pipeline.mine.command import Mined, Outcome, mine
from patchjudge.pipeline.mine.history import Cause, Rejection

__all__ = ["Cause", "Mined", "Outcome", "Rejection", "mine"]
