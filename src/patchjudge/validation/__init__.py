"""Measuring a judge against published outcomes, ratings and patches that are known to be bad."""

from patchjudge.validation.examples import Example
from patchjudge.validation.results import Validation
from patchjudge.validation.study import Study, validate

__all__ = ["Example", "Study", "Validation", "validate"]
