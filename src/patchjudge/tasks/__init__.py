"""Reading tasks, predictions and published outcomes."""

from patchjudge.tasks.extra_tests import with_extra_tests
from patchjudge.tasks.loading import complete, load_tasks
from patchjudge.tasks.outcomes import Outcomes, read_outcomes
from patchjudge.tasks.predictions import read_predictions

__all__ = ["Outcomes", "complete", "load_tasks", "read_outcomes", "read_predictions", "with_extra_tests"]
